"""Synthetic images, the installed command, and other utilities that many tests share."""

import csv
import gc
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from vasculum.transforms.image import FundusImage

MAX_GARBAGE_BYTES = 100_000  # of one array; a mask of the test photograph has 360,000
BIN = Path(sys.executable).parent
COMMAND = str(BIN / "vasculum")
ROOT = Path(__file__).parent.parent

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# Trains in a few seconds, and suffices for the synthetic images.
QUICK_RECIPE = {
    "network": "half-unet-8",
    "steps": 60,
    "batch": 4,
    "patch": 64,
    "frame": {"size": 128},
    "optimiser": {"rate": 0.01},
}


def mark_full(*values, condition, marks=()):
    """Return a test's parameters, which only `make test-full` runs if `condition` is true."""
    return pytest.param(*values, marks=[*marks, pytest.mark.full] if condition else marks)


def run_command(*arguments, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )


@contextmanager
def assert_no_image_in_cycles():
    """Fail if the block leaves an image's arrays to the garbage collector."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield
        gc.collect()
        referents = gc.get_referents(*gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not [each for each in referents if isinstance(each, FundusImage)]
    sizes = [each.nbytes for each in referents if isinstance(each, np.ndarray)]
    assert max(sizes, default=0) < MAX_GARBAGE_BYTES


def build_environment(**changes):
    return {k: v for k, v in (os.environ | changes).items() if v is not None}


def compute_dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8) * 255
    Image.fromarray(pixels).save(path, **options)
    return path


def load_image(path):
    with Image.open(path) as image:
        return np.array(image)


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_results(directory):
    rows = read_csv_rows(directory / "results.csv")
    by_image = {row["image"]: row for row in rows}
    assert len(by_image) == len(rows)
    return by_image


def make_synthetic_image(seed, side=160):
    """Return an orange disc crossed by dark curves, and those curves as its label."""
    rng = np.random.default_rng(seed)
    field = cv2.circle(np.zeros((side, side), np.uint8), (side // 2,) * 2, side // 2 - 6, 1, -1)
    label, t = np.zeros_like(field), np.linspace(0, 1, 40)[:, None]
    for _ in range(6):
        a, b, c = rng.uniform(0, side, (3, 2))
        curve = (1 - t) ** 2 * a + 2 * t * (1 - t) * b + t**2 * c
        cv2.polylines(label, [curve.astype(np.int32)], False, 1, int(rng.integers(1, 4)))
    label &= field
    photograph = np.array([200, 110, 50]) * (1 - label[..., None] * np.array([0.1, 0.3, 0.2]))
    photograph = (photograph + rng.normal(0, 3, photograph.shape)) * field[..., None]
    return photograph.clip(0, 255).astype(np.uint8), label.astype(bool)


def make_synthetic_dataset(directory, seeds):
    for seed in seeds:
        photograph, label = make_synthetic_image(seed)
        save_image(directory / "images" / f"eye{seed:02}.png", photograph)
        save_image(directory / "vessels" / f"eye{seed:02}.png", label)
    return directory


def copy_model(source, directory, **changes):
    """Copy a model directory, with changes to its card."""
    shutil.copytree(source, directory)
    card = json.loads((directory / "model.json").read_text())
    (directory / "model.json").write_text(json.dumps(card | changes))
    return directory
