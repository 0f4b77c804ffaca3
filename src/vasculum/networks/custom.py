"""A researcher's own network, from `file.py:Class` or as a module."""

import copy
import importlib.util
import sys

import onnx
import torch
from torch import nn

from vasculum.errors import UsageError
from vasculum.networks.onnx_export import export_network
from vasculum.utils.filesystem import expand_path, hash_bytes

_CONTRACT = (
    "It must map (N, 3, H, W) to one logit a pixel, (N, 1, H, W), or to a dict of (N, C, h, w) "
    "logits by output name, at any H and W that 128 divides."
)


def build_from_file(reference: str) -> nn.Module:
    """Import the file of a `file.py:Name` reference, and call `Name` without arguments.

    Raises:
        UsageError: If the file is missing, raises, or does not give a `torch.nn.Module`.
    """
    file, _, name = reference.rpartition(":")
    path = expand_path(file)
    spec = importlib.util.spec_from_file_location(f"vasculum_custom_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UsageError(f"There is no Python file {file}. Give the network as file.py:Class.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # it may import sibling modules
    try:
        spec.loader.exec_module(module)
        network = getattr(module, name)()
    except Exception as error:
        raise UsageError(f"{reference} cannot be built without arguments: {error!r}") from error
    if not isinstance(network, nn.Module):
        raise UsageError(f"{reference} is not a torch.nn.Module.")
    return network


def validate_network(network: nn.Module) -> tuple[int, str]:
    """Return the multiple that `network` needs of an input's sides, and a checksum of its layers.

    Raises:
        UsageError: If it does not run, gives logits of another shape, or cannot be exported.
    """
    network_copy, failure = copy.deepcopy(network).cpu().train(), ""
    for multiple in (16, 32, 64, 128):
        shape = (5 * multiple, 7 * multiple)
        try:
            with torch.no_grad():
                output = network_copy(torch.zeros(2, 3, *shape))
        except Exception as error:
            failure = f"raised {error!r}"
            continue
        if isinstance(output, dict) and all(getattr(x, "ndim", 0) == 4 for x in output.values()):
            break
        if getattr(output, "shape", None) == (2, 1, *shape):
            break
        failure = f"gave {getattr(output, 'shape', type(output))} for {(2, 3, *shape)}"
    else:
        raise UsageError(f"The network {failure}. {_CONTRACT}")
    try:
        graph = onnx.load_from_string(export_network(network_copy, multiple)).graph
    except torch.onnx.OnnxExporterError as error:
        raise UsageError(f"The network cannot be exported to ONNX. {_CONTRACT}\n{error}") from error
    layers = [(node.op_type, list(node.attribute)) for node in graph.node]
    return multiple, hash_bytes(repr([layers, [t.dims for t in graph.initializer]]).encode())[:16]
