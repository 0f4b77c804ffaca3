"""Runs an ONNX network on the CPU, without PyTorch."""

import threading
from collections.abc import Sequence

import numpy as np
import openvino

from vasculum.errors import VasculumError


class OpenVinoBackend:
    """Computes only the outputs `names`. Calls from several threads are serialized.

    A graph with one output serves any name; a graph with several names each of them.
    """

    def __init__(self, weights: bytes, names: Sequence[str], thread_count: int) -> None:
        core = openvino.Core()
        settings = {
            # By default OpenVINO lowers the precision on some CPUs, so masks would depend on them.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": thread_count,
            # Several processes would all pin themselves to the first cores.
            "ENABLE_CPU_PINNING": False,
        }
        try:
            # Read from bytes, so that the file cannot refer to other files.
            model = core.read_model(weights)
            if len(model.outputs) > 1:
                model = openvino.Model([model.output(n) for n in names], model.get_parameters())
            processor = openvino.preprocess.PrePostProcessor(model)
            for index in range(len(model.inputs)):
                processor.input(index).tensor().set_layout(openvino.Layout("NHWC"))
                processor.input(index).model().set_layout(openvino.Layout("NCHW"))
            compiled = core.compile_model(processor.build(), "CPU", settings)
        except RuntimeError as error:
            raise VasculumError(f"OpenVINO cannot run this model: {error}") from error
        self._names, self._request = names, compiled.create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, inputs: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        with self._lock:
            results = self._request.infer([values[None] for values in inputs], share_inputs=True)
        return {name: results[index][0] for index, name in enumerate(self._names)}
