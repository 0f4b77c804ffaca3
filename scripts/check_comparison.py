"""Print the figures of docs/comparing.md.

    python scripts/check_comparison.py RIDB DEEPDRID CHASE_DB1 WORK_DIRECTORY

RIDB has photographs named like eye01_1.JPG. DEEPDRID has images/12_l1.jpg, and quality.csv and
split.csv, which give each `image` its `overall` grade and its `part`. CHASE_DB1 is that data
set's directory. Results are kept in WORK_DIRECTORY, so a repeated call only prints.
"""

import argparse
import csv
import resource
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree
from tabulate import tabulate

import vasculum
from vasculum.comparison.registration import MAX_REGISTRATION_ERROR, VesselTree, register_trees
from vasculum.comparison.vessel_points import VesselPoints, to_xy
from vasculum.io.av_labels import ARTERY, decode_av_colors, select_vessel_class
from vasculum.io.masks import read_mask
from vasculum.io.readers import read_rgb
from vasculum.io.tabular import encode_csv
from vasculum.morphometry.segments import compute_median_width, extract_segments

DEEPDRID_PAIR_COUNT = 25
NARROWING = 0.05
CHASE_DIAMETER = 920  # of the field of view, in pixels
# Each matched change, and the columns of measurements.csv whose difference it replaces.
UNMATCHED_COLUMNS = {
    "artery_caliber": ("crae_b_px", "artery_width_px"),
    "vein_caliber": ("crve_b_px", "vein_width_px"),
    "avr": ("avr_b",),
}


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["image"]: row for row in csv.DictReader(file)}


def measure_images(paths, directory):
    """Return the rows of measurements.csv, measuring only if some of `paths` have none."""
    table_path = directory / "measurements.csv"
    if (
        not table_path.is_file()
        or not {path.name for path in paths} <= read_rows(table_path).keys()
    ):
        vasculum.measure(paths, output=directory, workers=1)
    return read_rows(table_path)


def compare_pairs(directory, pairs):
    """Return the rows of changes.csv, and print the CPU time if any pair had to be compared."""
    path = directory / "pairs.csv"
    columns = ("baseline", "follow_up")
    path.write_bytes(encode_csv(columns, (dict(zip(columns, p, strict=True)) for p in pairs)))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    rows = vasculum.compare(directory, pairs=path, workers=1).rows
    if seconds := sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:
        print(f"{directory.name}: {seconds:.0f} s of CPU in the worker, for {len(pairs)} pairs")
    return rows


def get_values(rows, column):
    return np.array([np.nan if row[column] in (None, "") else row[column] for row in rows], float)


def print_registration(title, rows):
    registered = [row for row in rows if "not_registered" not in row["reason_codes"]]
    errors = get_values(registered or rows, "registration_error_percent")
    errors = errors[np.isfinite(errors)]
    quantiles = np.quantile(errors, [0, 0.5, 1]).round(3) if len(errors) else "none"
    print(f"{title}: {len(registered)} of {len(rows)} register; error min, median, max {quantiles}")


def print_repeatability(title, rows, measurements):
    """Print root mean squares, which are standard deviations about the true change of zero."""
    table, corrections = [], np.log1p(get_values(rows, "focus_correction_percent") / 100)
    for name, columns in UNMATCHED_COLUMNS.items():
        change, low, high = (
            get_values(rows, f"{name}_change_{x}") for x in ("percent", "low", "high")
        )
        matched = np.log1p(change / 100)
        uncorrected = matched - (0 if name == "avr" else corrections)
        coverage = np.mean((low * high <= 0)[np.isfinite(change)])
        for column in columns:
            before, after = (
                get_values([measurements[row[key]] for row in rows], column)
                for key in ("baseline", "follow_up")
            )
            unmatched = np.log(after / before)
            is_known = np.isfinite(unmatched + matched)
            spreads = [
                100 * np.sqrt(np.mean(x[is_known] ** 2)) for x in (unmatched, uncorrected, matched)
            ]
            extras = [spreads[2] / spreads[0], coverage, np.nanmedian(high - low) / 2]
            table.append([name, column, is_known.sum(), *spreads, *extras])
    headers = [title, "against", "pairs", "unmatched %", "no focus correction %", "matched %"]
    print(tabulate(table, [*headers, "ratio", "coverage", "margin %"], floatfmt=".2f"))


def draw_narrowing(rgb, arteries, fov_diameter):
    """Return `rgb` with each artery's cross-section compressed by `NARROWING`."""
    segments = [s for s in extract_segments(arteries, fov_diameter) if np.isfinite(s.widths).any()]
    points = VesselPoints.from_segments(segments)
    widths = np.array([compute_median_width(s.widths) for s in segments])[points.segment_indices]
    y, x = np.indices(arteries.shape)
    pixels = (x + 1j * y).ravel()
    distances, nearest = KDTree(to_xy(points.positions)).query(
        to_xy(pixels), distance_upper_bound=2 * widths.max()
    )
    is_near = np.isfinite(distances)
    nearest = nearest[is_near]
    offsets = points[nearest].compute_offsets(pixels[is_near])
    # The full compression reaches past the blurred edge, and fades out in the background.
    strengths = np.interp(distances[is_near] / widths[nearest], [0.8, 2], [1, 0])
    pixels[is_near] += (
        1j * points.tangents[nearest] * offsets * strengths * (1 / (1 - NARROWING) - 1)
    )
    coordinates = to_xy(pixels).reshape(*arteries.shape, 2).astype(np.float32)
    return cv2.remap(rgb, coordinates, None, cv2.INTER_LANCZOS4)


def write_altered_images(paths, directory, measurements, output_directory):
    """Write a narrowed and a mirrored copy of each of `paths`, and return both lists."""
    output_directory.mkdir(parents=True, exist_ok=True)
    narrowed = [output_directory / f"narrowed_{path.stem}.png" for path in paths]
    mirrored = [output_directory / f"mirrored_{path.stem}.png" for path in paths]
    for path, narrowed_path, mirrored_path in zip(paths, narrowed, mirrored, strict=True):
        if not mirrored_path.is_file():
            labels = decode_av_colors(read_rgb(directory / "arteries-veins" / f"{path.stem}.png"))
            bgr = np.ascontiguousarray(read_rgb(path)[..., ::-1])
            diameter = float(measurements[path.name]["field_diameter_px"])
            arteries = select_vessel_class(labels, ARTERY)
            cv2.imwrite(narrowed_path, draw_narrowing(bgr, arteries, diameter))
            cv2.imwrite(mirrored_path, bgr[:, ::-1])
    return narrowed, mirrored


def check_ridb(source_directory, directory):
    paths = sorted(source_directory.glob("eye*"))
    measurements = measure_images(paths, directory)
    originals = [path for path in paths if path.stem.endswith("_2")]
    narrowed, mirrored = write_altered_images(
        originals, directory, measurements, directory.with_name("altered")
    )
    measure_images([*narrowed, *mirrored], directory)
    groups = {
        "same eye": [
            (a.name, b.name) for a, b in combinations(paths, 2) if a.stem[:-1] == b.stem[:-1]
        ],
        "narrowed": [(a.name, b.name) for a, b in zip(originals, narrowed, strict=True)],
        "different eyes": [(a.name, b.name) for a, b in combinations(originals, 2)],
        # Consecutive numbers are a right and a left eye; a mirrored eye is also tried on itself.
        "mirrored": [
            (originals[other].name, path.name)
            for index, path in enumerate(mirrored)
            for other in (index, index ^ 1)
        ],
    }
    all_rows = iter(compare_pairs(directory, [pair for group in groups.values() for pair in group]))
    rows = {title: [next(all_rows) for _ in group] for title, group in groups.items()}
    for title, group in rows.items():
        print_registration(f"RIDB, {title}", group)
    print_repeatability("RIDB", rows["same eye"], measurements)
    for name in UNMATCHED_COLUMNS:
        values = get_values(rows["narrowed"], f"{name}_change_percent")
        print(f"Arteries narrowed by {NARROWING:.0%}: {name} {values.mean():.2f}%, of {values}")
    with (directory / "comparison/vessels.csv").open(newline="") as file:
        vessels = [row for row in csv.DictReader(file) if "narrowed" in row["follow_up"]]
    arteries = [row for row in vessels if row["vessels"] == "artery"]
    before, after = (
        get_values(arteries, "length_px") @ get_values(arteries, f"{key}_width_px")
        for key in ("baseline", "follow_up")
    )
    print(f"In the masks alone: {after / before - 1:.1%}")


def check_deepdrid(source_directory, directory):
    grades, parts = (read_rows(source_directory / f"{x}.csv") for x in ("quality", "split"))
    usable = {x for x in grades if grades[x]["overall"] == "1" and parts[x]["part"] == "test"}
    pairs = [(x, x.replace("1.jpg", "2.jpg")) for x in sorted(usable) if x.endswith("1.jpg")]
    pairs = [pair for pair in pairs if pair[1] in usable][:DEEPDRID_PAIR_COUNT]
    paths = [source_directory / "images" / name for pair in pairs for name in pair]
    measurements = measure_images(paths, directory)
    unrelated = [
        (a[0], b[1]) for step in range(1, 4) for a, b in zip(pairs, pairs[step:], strict=False)
    ]
    rows = compare_pairs(directory, pairs + unrelated)
    print_registration("DeepDRiD, same eye", rows[: len(pairs)])
    print_registration("DeepDRiD, different eyes", rows[len(pairs) :])
    print_repeatability("DeepDRiD", rows[: len(pairs)], measurements)


def check_fellow_eyes(directory):
    """Register the first observer's label of each left eye on the right eye's, mirrored."""
    errors = []
    for path in sorted(directory.rglob("*L_1stHO.png")):
        fellow_mask = read_mask(path.with_name(path.name.replace("L_", "R_")))[:, ::-1].copy()
        trees = [
            VesselTree(
                mask,
                VesselPoints.from_segments(extract_segments(mask, CHASE_DIAMETER)),
                CHASE_DIAMETER,
            )
            for mask in (read_mask(path), fellow_mask)
        ]
        registration = register_trees(*trees)
        errors.append(registration.error if registration else np.inf)
    count = sum(error < MAX_REGISTRATION_ERROR for error in errors)
    print(
        f"CHASE_DB1, mirrored fellow eyes: {count} of {len(errors)} register; min {min(errors):.3%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("ridb", "deepdrid", "chase_db1", "work_directory"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    check_ridb(arguments.ridb, arguments.work_directory / "ridb")
    check_deepdrid(arguments.deepdrid, arguments.work_directory / "deepdrid")
    check_fellow_eyes(arguments.chase_db1)


if __name__ == "__main__":
    main()
