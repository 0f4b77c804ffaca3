"""Exports a network as one ONNX file for inference and fine-tuning.

The file holds the weights as float16, under its name in PyTorch's `state_dict`.
"""

import copy
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from vasculum.transforms.preprocessing import BACKGROUND_STRIDE

_OPSET = 18
_FLOAT16_SUFFIX = ".float16"  # of a stored weight, whose Cast node restores the name


def create_example_inputs(network: nn.Module, height: int, width: int) -> tuple[Tensor, ...]:
    """Return zeros of the shapes that `network` reads for one frame of `height` x `width`."""
    image = torch.zeros(1, 3, height, width)
    if not getattr(network, "reads_background", False):
        return (image,)
    return image, torch.zeros(1, 4, height // BACKGROUND_STRIDE, width // BACKGROUND_STRIDE)


def export_network(network: nn.Module, multiple: int = 16) -> bytes:
    """Return `network` as ONNX, for one frame whose height and width `multiple` divides.

    A network that returns a dict gets a graph output for each key.
    """
    network = copy.deepcopy(network).cpu().eval().to(memory_format=torch.contiguous_format)
    inputs = create_example_inputs(network, 6 * multiple, 10 * multiple)
    height, width = (torch.export.Dim(side, min=4, max=1024) for side in "hw")
    strides = [multiple, multiple // BACKGROUND_STRIDE][: len(inputs)]
    with torch.no_grad():
        logits = network(*inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is missing
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            inputs,
            dynamic_shapes=tuple({2: stride * height, 3: stride * width} for stride in strides),
            input_names=["image", "background"][: len(inputs)],
            output_names=list(logits) if isinstance(logits, dict) else ["logits"],
            opset_version=_OPSET,
            optimize=False,  # it would fold the batch norms into the convolutions
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _strip_metadata(model)
    weights = network.state_dict()
    # The exporter drops the weights that only training uses, but fine-tuning needs these.
    auxiliary_prefixes = getattr(network, "auxiliary_prefixes", ())
    model.graph.initializer.extend(
        numpy_helper.from_array(value.numpy(), name)
        for name, value in weights.items()
        if name.startswith(auxiliary_prefixes)
        and all(name != tensor.name for tensor in model.graph.initializer)
    )
    _convert_to_float16(model.graph, set(weights))
    return model.SerializeToString()


def read_weights(content: bytes) -> dict[str, Tensor]:
    """Return the initializers of an exported network by their PyTorch names."""
    return {
        tensor.name.removesuffix(_FLOAT16_SUFFIX): torch.tensor(numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(content).graph.initializer
        if tensor.data_location != onnx.TensorProto.EXTERNAL
    }


def _strip_metadata(model: onnx.ModelProto) -> None:
    """Remove the exporter's annotations, whose stack traces contain local paths."""
    graph = model.graph
    del graph.value_info[:]
    function_nodes = [node for function in model.functions for node in function.node]
    values = [*graph.input, *graph.output, *graph.initializer]
    items: list[Any] = [model, graph, *model.functions, *graph.node, *function_nodes, *values]
    for item in items:
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


def _convert_to_float16(graph: onnx.GraphProto, weights: set[str]) -> None:
    for tensor in graph.initializer:
        if tensor.name not in weights or tensor.data_type != onnx.TensorProto.FLOAT:
            continue
        name, values = tensor.name, numpy_helper.to_array(tensor)
        if np.abs(values).max(initial=0) <= np.finfo(np.float16).max:  # a variance may be larger
            tensor.CopyFrom(numpy_helper.from_array(values.astype("f2"), name + _FLOAT16_SUFFIX))
            cast = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)
