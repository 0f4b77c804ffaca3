"""The baseline for every timing, inputs of any size, and timing a whole process."""

import os
import platform
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import psutil
import skimage.data

from vasculum.utils.system import get_core_count

COMMAND = str(Path(sys.executable).parent / "vasculum")
SIZES = {"DRIVE": (565, 584), "HRF": (3504, 2336), "12 megapixels": (4288, 2848)}
_DISTINCT_COUNT = 10  # photographs; further files are hard links to these


def describe_machine() -> str:
    return f"{get_core_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def time_baseline() -> float:
    """Time one pass of MAF-Net on 592 x 592: eager PyTorch, float32, default layout, all cores."""
    import torch

    import vasculum

    network, image = vasculum.create_network("maf-net").eval(), torch.rand(1, 3, 592, 592)
    times = []
    with torch.no_grad():
        for _ in range(9):
            start_time = time.perf_counter()
            network(image)
            times.append(time.perf_counter() - start_time)
    return statistics.median(times[2:])


def render_image(size: tuple[int, int], seed: int) -> np.ndarray:
    """Return scikit-image's fundus photograph, rotated, at `size`, with a sensor's noise."""
    (width, height), rng = size, np.random.default_rng(seed)
    rotation = cv2.getRotationMatrix2D((705, 705), rng.uniform(0, 360), 0.93 * width / 1411)
    rotation[:, 2] += (width / 2 - 705, height / 2 - 705)
    pixels = cv2.warpAffine(skimage.data.retina(), rotation, size)
    noise = 2 * rng.standard_normal((height, width, 1), np.float32)
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def write_images(directory: Path, size: tuple[int, int], count: int) -> Path:
    """Write JPEG photographs into a new directory."""
    directory.mkdir(parents=True)
    for index in range(count):
        path = directory / f"{index:06}.jpg"
        if index < _DISTINCT_COUNT:
            path.write_bytes(
                cv2.imencode(".jpg", render_image(size, index)[..., ::-1])[1].tobytes()
            )
        else:
            os.link(directory / f"{index % _DISTINCT_COUNT:06}.jpg", path)
    return directory


@dataclass(frozen=True)
class ProcessCost:
    seconds: float
    megabytes: float  # the process's peak resident memory, sampled ten times a second
    worker_megabytes: float  # that of the largest process that it started


def run_process(*arguments: object) -> ProcessCost:
    """Run a program to its end."""
    start_time, peak_bytes, worker_peak_bytes = time.perf_counter(), 0, 0
    process = psutil.Popen(
        [str(argument) for argument in arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    poll_count = 0
    while process.poll() is None:
        if (poll_count := poll_count + 1) % 10 == 0:
            try:
                peak_bytes = max(peak_bytes, process.memory_info().rss)
                worker_peak_bytes = max(
                    [worker_peak_bytes, *(child.memory_info().rss for child in process.children())]
                )
            except psutil.Error:  # it has just ended
                pass
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{arguments} ended with status {process.returncode}")
    return ProcessCost(time.perf_counter() - start_time, peak_bytes / 1e6, worker_peak_bytes / 1e6)
