"""Test scale adaptation on disc crops, wide fields and red-free copies of labelled photographs.

    python scripts/other_angles.py fast --data DATA

A crop is a square around the disc. A wide field is a part of the photograph, mirrored outward
to twice its diameter: that has the right scale, but not the appearance of a real periphery. Each
copy's disc diameter and AVR are compared with those of the whole color photograph.
"""

import argparse
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

import vasculum
from vasculum.datasets.loading import load_datasets
from vasculum.inference.model import Model
from vasculum.transforms.image import FundusImage
from vasculum.utils.system import subsample_evenly

DATASETS, IMAGE_COUNT = ("DRIVE", "STARE", "CHASE_DB1"), 5
DISC_TOLERANCE, AVR_TOLERANCE = 0.03, 0.05


def create_copies(
    image: FundusImage, label: np.ndarray, reference: vasculum.Measurement
) -> dict[str, np.ndarray]:
    """Return each copy as four channels: RGB, and the vessel label."""
    stacked = np.dstack([image.rgb, label.view(np.uint8)])
    x, y = round(reference["disc_x"]), round(reference["disc_y"])
    radius = round(1.75 * reference["disc_diameter_px"])
    crop, tight_crop = (
        stacked[max(y - half, 0) : y + half, max(x - half, 0) : x + half]
        for half in (radius, round(reference["disc_diameter_px"]))
    )
    # The band of rows around the disc, as far as all of them lie inside the field of view.
    rows = np.s_[max(y - round(0.7 * radius), 0) : y + round(0.7 * radius)]
    band = stacked[rows][:, image.fov_mask[rows].all(axis=0)]
    side = round(np.sqrt(2) * image.fov.diameter)  # without a rim, the diameter is the diagonal
    padding = [((side - length) // 2,) * 2 for length in band.shape[:2]]
    return {
        "Crop of 3.5 disc diameters": crop,
        "Crop of 2 disc diameters": tight_crop,
        "Wide field": np.pad(band, [*padding, (0, 0)], "reflect"),
        "Red-free": stacked[..., [1, 1, 1, 3]],
    }


def compute_dice(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Dice coefficient of two boolean masks."""
    return 2 * np.count_nonzero(first & second) / (first.sum() + second.sum())


def classify_result(
    result: vasculum.Measurement, column: str, expected: float | None, tolerance: float
) -> str:
    """Return whether `column` is `within` `tolerance`, `withheld` (empty or flagged) or `off`."""
    if result[column] is None or expected is None or result.status != "ok":
        return "withheld"
    return "within" if abs(result[column] - expected) <= tolerance else "off"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--part", choices=["train", "test"], default="test")
    parser.add_argument("--data", type=Path, default=os.environ.get("VASCULUM_DATA", "."))
    options = parser.parse_args()

    model = vasculum.load_model(options.model)
    fixed = Model(replace(model.bundle, card=model.card.model_copy(update={"vessel_widths": []})))
    records = defaultdict(list)
    for dataset in load_datasets([options.data / name for name in DATASETS], [options.part]):
        for example in subsample_evenly(dataset.examples, IMAGE_COUNT):
            image = example.load_image()
            reference = vasculum.measure(image.rgb, model=model)
            if not (diameter := reference["disc_diameter_px"]):
                print(f"{example.name} is skipped: it has no disc.")
                continue
            label = example.read_label("vessels", image.fov.shape)
            for name, stacked in create_copies(image, label, reference).items():
                rgb, expected = stacked[..., :3], stacked[..., 3] > 0
                result = vasculum.measure(rgb, model=model)
                record = (
                    compute_dice(fixed.segment(rgb).mask, expected),
                    compute_dice(result.mask, expected),
                    classify_result(
                        result, "disc_diameter_px", diameter, DISC_TOLERANCE * diameter
                    ),
                    classify_result(result, "avr_b", reference["avr_b"], AVR_TOLERANCE),
                )
                records[name].append(record)
                print(example.name, name, *record[2:], result.message, sep="; ", flush=True)
    rows = []
    for name, values in records.items():
        fixed_dice, adapted_dice, *outcomes = zip(*values, strict=True)
        counts = [[each.count(key) for key in ("within", "withheld", "off")] for each in outcomes]
        cells = (" / ".join(map(str, each)) for each in counts)
        rows.append([name, np.mean(fixed_dice), np.mean(adapted_dice), *cells])
    headers = ["Copy", "Dice, no zoom", "Dice", "Disc: within / withheld / off", "AVR: likewise"]
    print(tabulate(rows, headers, "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
