"""Time `measure` and `report` beside the baseline, and measuring from masks beside PVBM.

For the last, run `pip install --no-deps pvbm==3.0.1.8` first, and set VASCULUM_DATA.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from common import COMMAND, SIZES, describe_machine, run_process, time_baseline, write_images
from skimage.morphology import skeletonize

import vasculum
from vasculum.datasets.loading import load_datasets


def measure_with_pvbm(result: vasculum.Measurement) -> None:
    """Geometry, equivalent and fractal dimension of each class, with PVBM's quickest settings."""
    from PVBM.CentralRetinalAnalysis import CREVBMs
    from PVBM.FractalAnalysis import MultifractalVBMs
    from PVBM.GeometryAnalysis import GeometricalVBMs

    sys.setrecursionlimit(100_000)
    x, y, diameter = (round(result[name]) for name in ("disc_x", "disc_y", "disc_diameter_px"))
    rows, columns = np.ogrid[: result.mask.shape[0], : result.mask.shape[1]]
    distance = np.hypot(columns - x, rows - y) / (diameter / 2)
    for channel in (0, 2):
        vessels = result.arteries_veins[..., [channel, 1]].any(axis=2)
        mask, skeleton = vessels.astype(float), skeletonize(vessels).astype(float)
        outside, zone_b = distance > 1, (distance > 2) & (distance < 3)
        GeometricalVBMs().compute_geomVBMs(mask * outside, skeleton * outside, x, y, diameter // 2)
        CREVBMs().compute_central_retinal_equivalents(
            mask * zone_b, skeleton * zone_b, x, y, diameter // 2, artery=channel == 0
        )
        MultifractalVBMs(n_rotations=1, optimize=False).compute_multifractals(mask)


def time_mask_measurement(data: Path, name: str) -> tuple[float, float]:
    """Return our seconds and PVBM's for one labelled test image, whose masks are in memory."""
    example = load_datasets([data / name], ["test"])[0].examples[0]
    label = example.labels["arteries-veins"]
    labels = {"vessels": label, "arteries-veins": label}
    first = vasculum.measure(example.image_path, masks=labels)
    masks = {"vessels": first.mask, "arteries-veins": first.arteries_veins, "disc": first.disc}
    start_time = time.perf_counter()
    vasculum.measure(first.photograph, masks=masks)
    middle_time = time.perf_counter()
    measure_with_pvbm(first)
    return middle_time - start_time, time.perf_counter() - middle_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=40, help="photographs in a directory")
    options = parser.parse_args()

    baseline = time_baseline()
    print(f"{describe_machine()}; baseline {baseline:.3f} s\n")
    print("| Job | Seconds an image | Baselines |\n|---|---|---|")

    def print_row(job: str, seconds: float) -> None:
        print(f"| {job} | {seconds:.3f} | {seconds / baseline:.2f} |", flush=True)

    for name in ("DRIVE", "HRF"):
        with tempfile.TemporaryDirectory() as directory:
            photos = write_images(Path(directory) / "photos", SIZES[name], options.count)
            files, size = sorted(photos.iterdir()), "{} × {}".format(*SIZES[name])
            single_directory, output_directory = Path(directory) / "one", Path(directory) / "out"
            print_row(
                f"One image, {size}, cold start",
                run_process(COMMAND, "measure", files[0], "-o", single_directory).seconds,
            )
            for job in (("measure", photos, "-o", output_directory), ("report", output_directory)):
                print_row(
                    f"`{job[0]}`, {options.count} images, {size}",
                    run_process(COMMAND, *job).seconds / options.count,
                )
            times = []
            for file in files[:4]:
                start_time = time.perf_counter()
                vasculum.measure(file)
                times.append(time.perf_counter() - start_time)
            print_row(f"`vasculum.measure(path)`, {size}", statistics.median(times))

    if find_spec("PVBM") and (data := os.environ.get("VASCULUM_DATA")):
        print("\n| Masks of | vasculum, s | PVBM, s | Ratio |\n|---|---|---|---|")
        for name in ("RITE", "HRF-AV"):
            seconds, pvbm_seconds = time_mask_measurement(Path(data), name)
            print(
                f"| {name} | {seconds:.2f} | {pvbm_seconds:.1f} | {pvbm_seconds / seconds:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
