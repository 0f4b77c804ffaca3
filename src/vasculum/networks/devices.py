"""Selects and describes PyTorch devices."""

import torch

from vasculum.errors import UsageError, format_count
from vasculum.utils.system import validate_device


def resolve_device(name: str) -> torch.device:
    """Return the device `name`, or raise `UsageError`. `auto` prefers CUDA to the CPU."""
    validate_device(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    if (device.index or 0) >= counts.get(device.type, 0):
        raise UsageError(f"PyTorch finds no device {name!r} on this machine. Use --device cpu.")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` computes in bfloat16 natively; emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def describe_device(device: torch.device) -> str:
    """Return the name of the hardware behind `device`, for a run's record."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu = torch.cpu.get_capabilities()["cpu_name"]
    thread_count = torch.get_num_threads()
    threads = format_count(thread_count, "thread")
    return f"{cpu}, {threads if device.type == 'cpu' else 'MPS'}"
