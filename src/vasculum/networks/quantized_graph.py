"""Inserts `QuantizeLinear` and `DequantizeLinear` nodes into an ONNX graph, by a plan."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper


class ActivationGrid(NamedTuple):
    """Channel `c` has the values `(level - zero_point) * step * scales[c]`."""

    scales: np.ndarray
    step: np.ndarray
    zero_point: np.ndarray


class ConvolutionPlan(NamedTuple):
    """How to quantize one convolution. `offsets` are in units of `weight_steps`."""

    grid: ActivationGrid
    weight_steps: np.ndarray
    offsets: np.ndarray | None


class _GraphWriter:
    """Collects a graph's nodes in topological order, and adds initializers to the graph."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.nodes: list[onnx.NodeProto] = []

    def add_constant(self, name: str, values: np.ndarray) -> str:
        self.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def add_node(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_rounding(self, name: str, step: np.ndarray, zero_point: np.ndarray) -> str:
        grid = [
            self.add_constant(f"{name}.step", step),
            self.add_constant(f"{name}.zero_point", zero_point),
        ]
        levels = self.add_node("QuantizeLinear", [name, *grid], f"{name}.int8", axis=0)
        return self.add_node("DequantizeLinear", [levels, *grid], f"{name}.rounded", axis=0)

    def add_activation(self, name: str, grid: ActivationGrid) -> str:
        inverse = self.add_constant(f"{name}.inverse_scales", 1 / grid.scales[None])
        equalized = self.add_node("Mul", [name, inverse], f"{name}.equalized")
        return self.add_rounding(equalized, grid.step, grid.zero_point)

    def add_kernel(self, name: str, prefix: str, plan: ConvolutionPlan) -> str:
        scales = self.add_constant(f"{prefix}.scales", plan.grid.scales[None])
        kernel = self.add_node("Mul", [name, scales], f"{prefix}.equalized")
        if plan.offsets is not None:
            offsets = self.add_constant(f"{prefix}.offsets", plan.offsets)
            offsets = self.add_node("Cast", [offsets], f"{offsets}.cast", to=onnx.TensorProto.FLOAT)
            steps = self.add_constant(f"{prefix}.steps", plan.weight_steps[:, None, None, None])
            correction = self.add_node("Mul", [offsets, steps], f"{prefix}.correction")
            kernel = self.add_node("Add", [kernel, correction], f"{prefix}.compensated")
        zero_points = np.zeros(len(plan.weight_steps), np.int8)
        return self.add_rounding(kernel, plan.weight_steps, zero_points)


def insert_quantization(exported: bytes, plans: Mapping[str, ConvolutionPlan]) -> bytes:
    """Return the network with the convolutions in `plans`, by output name, quantized."""
    model = onnx.load_from_string(exported)
    writer = _GraphWriter(model.graph)
    rounded: dict[str, str] = {}
    for node in model.graph.node:
        if plan := plans.get(node.output[0]):
            source = node.input[0]
            if source not in rounded:
                rounded[source] = writer.add_activation(source, plan.grid)
            node.input[0] = rounded[source]
            node.input[1] = writer.add_kernel(node.input[1], f"{node.output[0]}.kernel", plan)
        writer.nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(writer.nodes)
    return model.SerializeToString()
