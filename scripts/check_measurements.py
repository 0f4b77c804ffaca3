"""Print the tables of docs/validation.md.

python scripts/check_measurements.py repeats agreement rendered --data DATA
"""

import argparse
import csv
import os
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from caliber_checks import TOP4_COLUMNS, Table, check_rendered, check_repeats, check_views
from scipy.interpolate import CubicSpline
from scipy.io import loadmat
from scipy.stats import spearmanr

import vasculum
from vasculum.datasets.loading import load_datasets
from vasculum.datasets.records import Example, Part
from vasculum.io.masks import read_mask
from vasculum.morphometry.polylines import Polylines, resample_and_smooth
from vasculum.morphometry.tortuosity import compute_mean_tortuosity, compute_tortuosities
from vasculum.transforms.geometry import fit_circle
from vasculum.utils.system import subsample_evenly

MAIN_COLUMNS = (
    *("vessel_density", "fractal_dimension", "width_px", "tortuosity_arc_chord"),
    *TOP4_COLUMNS,
)
RET_TORT_DIAMETER = 1200  # pixels; its images were 1100 x 1300


def load_examples(directory: Path, part: Part = "test") -> list[Example]:
    return list(load_datasets([directory], [part])[0].examples)


def check_tortuosity(data_directory: Path) -> Table:
    """Yield Spearman's correlation of each measure with a retina specialist's ranking."""
    directory = data_directory / "RET-TORT"
    tracings = loadmat(directory / "ManualData.mat", squeeze_me=True, struct_as_record=False)
    with (directory / "clinical_ordering.csv").open() as file:
        ranks = {row["imagename"]: int(row["rank"]) for row in csv.DictReader(file)}
    yield "Vessels", "Arc/chord of a segment", "Arc/chord of the turns", "Hart's τ4", "Grisan"
    for title, vessels in [("Arteries", tracings["seg_art"]), ("Veins", tracings["seg_vei"])]:
        curves = []
        for vessel in vessels:
            points = vessel.x.astype(float) + 1j * vessel.y.astype(float)
            points = points[np.append(True, np.diff(points) != 0)]
            arc_lengths = Polylines.from_lines([points]).arc_lengths
            curves.append(CubicSpline(arc_lengths, points)(np.arange(0, arc_lengths[-1], 0.5)))
        lines, _ = resample_and_smooth(Polylines.from_lines(curves), RET_TORT_DIAMETER)
        curves = lines.split_values(lines.points)
        table = np.array([compute_mean_tortuosity([each], RET_TORT_DIAMETER) for each in curves])
        table[:, 0] = [each.arc_chord for each in compute_tortuosities(curves, RET_TORT_DIAMETER)]
        expected = [ranks[vessel.imagename] for vessel in vessels]
        yield title, *(f"{spearmanr(expected, values)[0]:.2f}" for values in table.T)


def compute_icc(pairs: np.ndarray) -> float:
    """Return ICC(2,1), for absolute agreement, of (N, 2) `pairs`."""
    count, total_squares = len(pairs), ((pairs - pairs.mean()) ** 2).sum()
    # The mean squares of a two-way analysis of variance.
    subjects = 2 * pairs.mean(axis=1).var(ddof=1)
    raters = count * pairs.mean(axis=0).var(ddof=1)
    residual = (total_squares - (count - 1) * subjects - raters) / (count - 1)
    return (subjects - residual) / (subjects + residual + 2 * (raters - residual) / count)


def check_agreement(data_directory: Path) -> Table:
    """Compare predicted masks with HRF-AV's test labels. The disc is the model's in both."""
    examples, av_examples = (load_examples(data_directory / name) for name in ("HRF", "HRF-AV"))
    results = []
    for example, av_example in zip(examples, av_examples, strict=True):
        predicted = vasculum.measure(example.image_path)
        masks = {
            "vessels": example.labels["vessels"],
            "arteries-veins": av_example.labels["arteries-veins"],
            "disc": predicted.disc,
        }
        labelled = vasculum.measure(predicted.photograph, masks=masks)
        results.append([(predicted[column], labelled[column]) for column in MAIN_COLUMNS])
    pairs_by_column = dict(zip(MAIN_COLUMNS, np.array(results, float).swapaxes(0, 1), strict=True))
    yield "Column", "Images", "The labels' mean", "ICC", "Bias", "95% limits"
    for column, pairs in pairs_by_column.items():
        pairs = pairs[~np.isnan(pairs).any(axis=1)]
        errors = pairs[:, 0] - pairs[:, 1]
        low, high = errors.mean() + 1.96 * errors.std(ddof=1) * np.array([-1, 1])
        cells = f"{pairs[:, 1].mean():.4g}", f"{compute_icc(pairs):.2f}", f"{errors.mean():+.2g}"
        yield f"`{column}`", len(pairs), *cells, f"{low:+.2g} to {high:+.2g}"
    groups = np.array([example.name.partition("_")[2] for example in examples])
    yield "Group", "Predicted `width_px`", "The labels'"
    for group in sorted(set(groups)):
        predicted_width, labelled_width = pairs_by_column["width_px"][groups == group].mean(axis=0)
        yield group, f"{predicted_width:.1f}", f"{labelled_width:.1f}"


def rotate_image(rgb: np.ndarray) -> np.ndarray:
    padded = np.pad(rgb, ((len(rgb) // 6,) * 2,) * 2 + ((0, 0),))
    size = padded.shape[1::-1]
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 7, 1)
    return cv2.warpAffine(padded, matrix, size, flags=cv2.INTER_CUBIC)


def compress_jpeg(rgb: np.ndarray) -> np.ndarray:
    jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR)


# Each with the factor by which it scales lengths.
PERTURBATIONS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "Shifted": (lambda rgb: np.pad(rgb, ((13, 0), (37, 0), (0, 0))), 1),
    "Rotated 7°": (rotate_image, 1),
    "Scaled × 0.7": (
        lambda rgb: cv2.resize(rgb, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA),
        0.7,
    ),
    "Dimmed × 0.7": (lambda rgb: cv2.convertScaleAbs(rgb, alpha=0.7), 1),
    "Blurred, sigma 1/2000 of the width": (
        lambda rgb: cv2.GaussianBlur(rgb, (0, 0), rgb.shape[1] / 2000),
        1,
    ),
    "JPEG, quality 75": (compress_jpeg, 1),
}


def measure_main_columns(rgb: np.ndarray, scale: float = 1) -> np.ndarray:
    """Return the values of `MAIN_COLUMNS`, with lengths divided by `scale`."""
    result = vasculum.measure(rgb)
    values = np.array([result[column] for column in MAIN_COLUMNS], float)
    return values / [scale if column.endswith("_px") else 1 for column in MAIN_COLUMNS]


def check_repeatability(data_directory: Path) -> Table:
    """Yield the median and the maximum change of each column when a test image is perturbed."""
    changes: dict[str, list[np.ndarray]] = {name: [] for name in PERTURBATIONS}
    for dataset in ("HRF", "CHASE_DB1"):
        for example in subsample_evenly(load_examples(data_directory / dataset), 4):
            rgb = example.load_image().rgb
            baseline = measure_main_columns(rgb)
            # The fractal dimension's change is absolute; arc/chord's is relative to its excess.
            denominators = baseline.copy()
            denominators[MAIN_COLUMNS.index("fractal_dimension")] = 1
            denominators[MAIN_COLUMNS.index("tortuosity_arc_chord")] -= 1
            for name, (perturb_image, scale) in PERTURBATIONS.items():
                values = measure_main_columns(perturb_image(rgb), scale)
                changes[name].append(np.abs(values - baseline) / denominators)
    yield "Change", *(f"`{column}`" for column in MAIN_COLUMNS)
    formats = [".3f" if column == "fractal_dimension" else ".1%" for column in MAIN_COLUMNS]
    for name, table in changes.items():
        cells = zip(np.nanmedian(table, axis=0), np.nanmax(table, axis=0), formats, strict=True)
        yield name, *(f"{median:{spec}} ({maximum:{spec}})" for median, maximum, spec in cells)


def fit_ring_center(path: Path) -> complex:
    """Fit a circle to the inner edge of a ring mask, since the image's border clips many."""
    ring = read_mask(path)
    center = np.argwhere(ring).mean(axis=0)
    edge = np.argwhere(ring & ~cv2.erode(ring.view(np.uint8), np.ones((3, 3))).view(bool))
    for _ in range(10):  # the inner radius is 80, and the outer 119
        center = fit_circle(edge[np.hypot(*(edge - center).T) < 100])[0]
    return complex(center[1], center[0])


def check_landmarks(data_directory: Path) -> Table:
    """Count the landmarks; compare discs with DRIVE's rings, laterality with CHASE_DB1's names."""
    yield "Photographs", "Count", "Disc measured", "Fovea found", "Laterality", "Check"
    names = ("DRIVE", "HRF", "CHASE_DB1")
    datasets = {name: load_examples(data_directory / name) for name in names}
    datasets["CHASE_DB1"] += load_examples(data_directory / "CHASE_DB1", "train")
    for name, examples in datasets.items():
        rows, summary = [vasculum.measure(example.image_path).row for example in examples], ""
        if name == "DRIVE":
            paths = [data_directory / "DRIVE-ZoneB" / f"{each.name}_B.png" for each in examples]
            centers = np.array([(row["disc_x"], row["disc_y"]) for row in rows], float) @ (1, 1j)
            errors = np.abs(centers - [fit_ring_center(path) for path in paths])
            summary = (
                f"{(errors < 20).sum()} discs within 20 pixels, median {np.nanmedian(errors):.1f}"
            )
        if name == "CHASE_DB1":
            expected = ["left" if example.name[-1] == "L" else "right" for example in examples]
            correct_count = sum(row["eye"] == eye for row, eye in zip(rows, expected, strict=True))
            summary = f"{correct_count} with the correct laterality"
        counts = (
            sum(row[column] is not None for row in rows)
            for column in ("disc_diameter_px", "fovea_x", "eye")
        )
        yield name, len(rows), *counts, summary


CHECKS = {
    "repeats": check_repeats,
    "rendered": check_rendered,
    "views": check_views,
    "tortuosity": check_tortuosity,
    "agreement": check_agreement,
    "repeatability": check_repeatability,
    "landmarks": check_landmarks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    parser.add_argument("--data", type=Path, default=os.environ.get("VASCULUM_DATA", "."))
    options = parser.parse_args()
    for name in options.checks:
        for cells in CHECKS[name](options.data):
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        print()


if __name__ == "__main__":
    main()
