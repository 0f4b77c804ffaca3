"""Plans 8-bit arithmetic for an exported network's convolutions.

The float16 weights stay as they are, for PyTorch and for fine-tuning, and the graph says how to
round them. Three steps keep the outputs close to those of float32:

1. Equalization: each input channel of a convolution is divided by a scale that its kernel is
   multiplied by, so that channels with a small range keep their resolution (Xiao et al. 2023).
2. Error compensation: each weight's rounding error is offset by the weights of correlated inputs
   (Frantar et al. 2023). The graph stores the difference from rounding to the nearest level.
3. Mixed precision: the convolutions with the largest measured error per multiplication stay in
   float32.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import openvino
from onnx import helper, numpy_helper
from scipy import linalg, special

from vasculum.networks.quantized_graph import ActivationGrid, ConvolutionPlan, insert_quantization

type Inputs = list[np.ndarray]  # (1, c, h, w) float32, in the order of the graph's inputs

_WEIGHT_LEVELS = 63  # 7 bits: with 8, sums saturate on an x86 CPU that lacks VNNI
_ACTIVATION_LEVELS = 255
_OUTLIER_FRACTION = 5e-5  # of a channel's values in one input, at each end of its range
_EQUALIZATION_EXPONENT = 0.7  # 1 equalizes the activations' ranges, 0 those of the weights
_MAX_COMPENSATED_SIZE = 150_000  # weights per kernel; larger kernels gain little for 1 byte each
_PATCH_COUNT = 2048  # sampled per convolution and input
_DAMPING = 0.01  # added to the Gram matrix's diagonal, relative to its mean
_SENSITIVITY_INPUT_COUNT = 2


@dataclass
class _Convolution:
    """A `Conv` node's tensors, and the statistics of its input."""

    input_name: str
    kernel: np.ndarray
    attributes: dict[str, Any]
    minima: list[np.ndarray] = field(default_factory=list)
    maxima: list[np.ndarray] = field(default_factory=list)
    gram_matrix: np.ndarray | None = None
    multiplication_count: float = 0


def quantize_network(
    exported: bytes, frames: Iterable[Sequence[np.ndarray]], float_fraction: float = 0.06
) -> bytes:
    """Return an ONNX network with `QuantizeLinear` and `DequantizeLinear` nodes.

    Args:
        exported: The float32 network, with logits as its first output. A kernel is an initializer
            or a `Cast` of one. Grouped convolutions stay in float32.
        frames: The network's (h, w, c) float32 inputs for each calibration image. Use about eight,
            from different cameras. The first two also measure each convolution's error.
        float_fraction: The largest fraction of the multiplications that may stay in float32.
    """
    inputs = [[values.transpose(2, 0, 1)[None] for values in frame] for frame in frames]
    convolutions = _find_convolutions(onnx.load_from_string(exported).graph)
    if not convolutions:
        return exported
    _collect_statistics(exported, list(convolutions.values()), inputs)
    plans = {}
    for name, convolution in convolutions.items():
        consumers = [c for c in convolutions.values() if c.input_name == convolution.input_name]
        plans[name] = _plan_convolution(convolution, _fit_activation_grid(consumers))

    costs = {name: convolution.multiplication_count for name, convolution in convolutions.items()}
    budget = float_fraction * sum(costs.values())
    candidates = {name: plan for name, plan in plans.items() if costs[name] <= budget}
    errors = _measure_errors(exported, candidates, inputs[:_SENSITIVITY_INPUT_COUNT])
    for name in sorted(errors, key=lambda name: errors[name] / costs[name], reverse=True):
        if costs[name] <= budget:
            budget -= costs[name]
            del plans[name]
    return insert_quantization(exported, plans)


def _find_convolutions(graph: onnx.GraphProto) -> dict[str, _Convolution]:
    """Return the ungrouped 2D convolutions with constant kernels, by the name of their output."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    convolutions = {}
    for node in graph.node:
        if node.op_type == "Cast" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        elif node.op_type == "Conv" and node.input[1] in constants:
            kernel = numpy_helper.to_array(constants[node.input[1]]).astype(np.float32)
            attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            if kernel.ndim == 4 and attributes.get("group", 1) == 1:
                convolutions[node.output[0]] = _Convolution(node.input[0], kernel, attributes)
    return convolutions


def _compile_model(exported: bytes, output_names: Iterable[str] = ()) -> openvino.CompiledModel:
    core = openvino.Core()
    model = core.read_model(exported)
    model.add_outputs(list(output_names))
    return core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def _collect_statistics(
    exported: bytes, convolutions: Sequence[_Convolution], inputs: Sequence[Inputs]
) -> None:
    """Record each convolution's channel ranges, Gram matrix and multiplication count."""
    generator = np.random.default_rng(0)
    compiled = _compile_model(exported, sorted({c.input_name for c in convolutions}))
    for values in inputs:
        activations = compiled(values, share_outputs=True)
        for convolution in convolutions:
            activation = activations[convolution.input_name][0]
            ordered = np.sort(activation.reshape(len(activation), -1), axis=1)
            outlier_count = int(_OUTLIER_FRACTION * ordered.shape[1])
            convolution.minima.append(ordered[:, outlier_count].copy())
            convolution.maxima.append(ordered[:, -1 - outlier_count].copy())
            position_count = ordered.shape[1] / np.prod(convolution.attributes.get("strides", 1))
            convolution.multiplication_count += position_count * convolution.kernel.size
            if convolution.kernel.size <= _MAX_COMPENSATED_SIZE:
                patches = _sample_patches(activation, convolution, generator)
                previous = 0 if convolution.gram_matrix is None else convolution.gram_matrix
                convolution.gram_matrix = previous + patches @ patches.T


def _sample_patches(
    activation: np.ndarray, convolution: _Convolution, generator: np.random.Generator
) -> np.ndarray:
    """Return random patches of a (c, h, w) activation as columns, in the kernel's order."""
    dilations = convolution.attributes.get("dilations", (1, 1))
    rows, columns = (
        (generator.integers(side, size=_PATCH_COUNT) + dilation * np.arange(size)[:, None]) % side
        for side, size, dilation in zip(
            activation.shape[1:], convolution.kernel.shape[2:], dilations, strict=True
        )
    )
    return activation[:, rows[:, None], columns[None]].reshape(-1, _PATCH_COUNT)


def _fit_activation_grid(consumers: Sequence[_Convolution]) -> ActivationGrid:
    """Return the grid of the tensor that all of `consumers` read. Its range includes 0."""
    minima = np.min(consumers[0].minima, axis=0).clip(max=0)
    maxima = np.max(consumers[0].maxima, axis=0).clip(min=1e-6)
    ranges = np.maximum(-minima, maxima)
    ranges = (ranges / ranges.max()).clip(min=0.02)  # a channel may be inactive only in calibration
    magnitudes = [np.abs(consumer.kernel).max(axis=(2, 3)) for consumer in consumers]
    filters = np.concatenate(magnitudes)
    weight_ranges = (filters / filters.max(axis=1, keepdims=True).clip(min=1e-8)).max(axis=0)
    scales = ranges**_EQUALIZATION_EXPONENT
    scales /= weight_ranges.clip(min=0.02) ** (1 - _EQUALIZATION_EXPONENT)
    low, high = (minima / scales).min(), (maxima / scales).max()
    step = np.array((high - low) / _ACTIVATION_LEVELS, np.float32)
    return ActivationGrid(scales[:, None, None], step, np.array(np.rint(-low / step), np.uint8))


def _plan_convolution(convolution: _Convolution, grid: ActivationGrid) -> ConvolutionPlan:
    weights = (convolution.kernel * grid.scales).reshape(len(convolution.kernel), -1)
    steps = np.abs(weights).max(axis=1).clip(min=1e-8) / _WEIGHT_LEVELS
    if convolution.gram_matrix is None:
        return ConvolutionPlan(grid, steps, None)
    scales = np.broadcast_to(grid.scales, convolution.kernel.shape[1:]).ravel()
    levels = weights / steps[:, None]
    rounded = _round_with_compensation(levels, convolution.gram_matrix / np.outer(scales, scales))
    offsets = (rounded - np.rint(levels)).astype(np.int8)
    return ConvolutionPlan(grid, steps, offsets.reshape(convolution.kernel.shape))


def _round_with_compensation(levels: np.ndarray, gram_matrix: np.ndarray) -> np.ndarray:
    """Round (filters, inputs) weights, passing each input's error on to the unrounded inputs."""
    order = np.argsort(-gram_matrix.diagonal(), kind="stable")
    damped = gram_matrix[np.ix_(order, order)].astype(np.float64)
    damped += (_DAMPING * damped.diagonal().mean() + 1e-12) * np.eye(len(order))
    factor = linalg.cholesky(linalg.inv(damped))
    remaining = levels.T[order].astype(np.float64)
    errors, rounded = np.zeros_like(remaining), np.empty_like(levels)
    for index, column in enumerate(order):
        values = remaining[index] - factor[:index, index] @ errors[:index]
        rounded[:, column] = np.rint(values).clip(-_WEIGHT_LEVELS, _WEIGHT_LEVELS)
        errors[index] = (values - rounded[:, column]) / factor[index, index]
    return rounded


def _measure_errors(
    exported: bytes, plans: Mapping[str, ConvolutionPlan], inputs: Sequence[Inputs]
) -> dict[str, float]:
    """Return the squared error in the first output's probabilities that each plan causes alone."""

    def predict_probabilities(network: bytes) -> np.ndarray:
        compiled = _compile_model(network)
        return special.expit(np.concatenate([compiled(v)[0].ravel() for v in inputs]))

    expected = predict_probabilities(exported)
    errors = {}
    for name, plan in plans.items():
        actual = predict_probabilities(insert_quantization(exported, {name: plan}))
        errors[name] = float(np.square(actual - expected).sum())
    return errors
