"""Compare `cup_disc_ratio_vertical` with the labels of a dataset's test part.

python scripts/cup_disc_agreement.py DATA/reduced/PAPILA --split DATA/reduced/PAPILA/split.csv
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from vasculum.datasets.loading import load_datasets
from vasculum.inference.predictor import Predictor
from vasculum.models.repository import DEFAULT_MODEL, open_bundle
from vasculum.morphometry.disc_geometry import keep_largest_component


def compute_vertical_ratio(disc: np.ndarray, cup: np.ndarray) -> float:
    """Return the cup's height over the disc's, or NaN if either mask is empty."""
    disc = keep_largest_component(disc)
    disc_height, cup_height = (
        cv2.boundingRect(mask.view(np.uint8))[3]
        for mask in (disc, keep_largest_component(cup & disc))
    )
    return cup_height / disc_height if cup_height else np.nan


def main() -> None:
    """Print the agreement."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    (dataset,) = load_datasets([arguments.dataset], ["test"], arguments.split)
    predictor = Predictor.from_bundle(open_bundle(arguments.model), ["disc", "cup"])
    pairs = []
    for example in dataset.examples:
        prediction = predictor.predict(example.load_image())
        labels = (
            example.read_label(name, prediction.image.fov_mask.shape) for name in ("disc", "cup")
        )
        pairs.append(
            [
                compute_vertical_ratio(prediction["disc"], prediction["cup"]),
                compute_vertical_ratio(*labels),
            ]
        )
    predicted, labelled = np.array([pair for pair in pairs if np.isfinite(pair).all()]).T
    errors = predicted - labelled
    print(
        f"{len(errors)} of {len(pairs)} photographs have both ratios. Mean absolute difference "
        f"{np.abs(errors).mean():.3f}, bias {errors.mean():+.3f}, correlation "
        f"{np.corrcoef(predicted, labelled)[0, 1]:.2f}; the labels' standard deviation is "
        f"{labelled.std():.3f}."
    )


if __name__ == "__main__":
    main()
