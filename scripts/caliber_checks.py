"""The checks of check_measurements.py on repeat photographs, other views and rendered vessels."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from render_vessels import VesselRenderer
from scipy.stats import linregress

import vasculum
from vasculum.morphometry.options import WIDTH_METHODS

type Table = Iterator[tuple[object, ...]]  # rows of cells, headers included

TOP4_COLUMNS = ("crae_top4_px", "crve_top4_px", "avr_top4")
_REPEAT_COLUMNS = (
    *TOP4_COLUMNS,
    *("crae_b_px", "crve_b_px", "avr_b", "tortuosity_arc_chord", "tortuosity_hart_per_px"),
    *("vessel_density_posterior", "fractal_dimension_posterior"),
    *("vessel_density", "fractal_dimension"),
)


def analyze_variance(values: np.ndarray, eyes: np.ndarray) -> tuple[float, float]:
    """Return the variances within and between eyes, by one-way analysis of unbalanced groups."""
    groups = [values[(eyes == eye) & np.isfinite(values)] for eye in np.unique(eyes)]
    groups = [group for group in groups if len(group) > 1]
    sizes, means = np.array([(len(group), group.mean()) for group in groups]).T
    within = sum(group.var() * len(group) for group in groups) / (sizes - 1).sum()
    between = sizes @ (means - np.average(means, weights=sizes)) ** 2 / (len(groups) - 1)
    effective_size = (sizes.sum() - sizes @ sizes / sizes.sum()) / (len(groups) - 1)
    return within, max(0, (between - within) / effective_size)


def _describe_repeats(values: np.ndarray, eyes: np.ndarray, origin: float) -> tuple[object, ...]:
    within, between = analyze_variance(values, eyes)
    spreads = np.sqrt([within, between]) / (np.nanmean(values) - origin)
    icc = between / (between + within)
    return np.isfinite(values).sum(), f"{icc:.2f}", *(f"{spread:.1%}" for spread in spreads)


def check_repeats(data_directory: Path) -> Table:
    """Yield the repeatability between gradable photographs of one eye, for each data set."""
    for name in ("RIDB", "MEXICO-DME"):
        paths = sorted((data_directory / "repeats" / name).iterdir())
        rows = {path: vasculum.measure(path).row for path in paths}
        rows = {path: row for path, row in rows.items() if row["gradable"]}
        eyes = np.array([path.stem.rpartition("_")[0] for path in rows])
        names = (*_REPEAT_COLUMNS, *(f"{each}_se_px" for each in _list_equivalents()))
        table = {each: np.array([row[each] for row in rows.values()], float) for each in names}
        title = f"{name}, {len(rows)} of {len(paths)} gradable"
        yield title, "Filled", "ICC", "Within an eye", "Between eyes"
        for column in _REPEAT_COLUMNS:
            origin = 1 if column == "tortuosity_arc_chord" else 0
            yield f"`{column}`", *_describe_repeats(table[column], eyes, origin)
        fitted = [vasculum.measure(path, width_method="image").row for path in rows]
        for column in TOP4_COLUMNS:
            values = np.array([row[column] for row in fitted], float)
            yield f"`{column}`, image widths", *_describe_repeats(values, eyes, 0)
        yield from _compare_standard_errors(table, eyes)
        yield from _regress_six_on_four(table)


def _list_equivalents() -> list[str]:
    return [f"{name}_{zone}" for zone in ("top4", "b") for name in ("crae", "crve")]


def _compare_standard_errors(table: dict[str, np.ndarray], eyes: np.ndarray) -> Table:
    yield "Standard error", "Pairs", "RMS of z", "Within 1.96"
    first, second = np.nonzero(np.triu(eyes[:, None] == eyes, 1))
    for name in _list_equivalents():
        values, errors = table[f"{name}_px"], table[f"{name}_se_px"]
        z = np.abs(values[first] - values[second]) / np.hypot(errors[first], errors[second])
        z = z[np.isfinite(z)]
        yield f"`{name}_se_px`", len(z), f"{np.mean(z**2) ** 0.5:.2f}", f"{np.mean(z < 1.96):.0%}"


def _regress_six_on_four(table: dict[str, np.ndarray]) -> Table:
    yield "Regression", "Photographs", "r"
    for four in TOP4_COLUMNS:
        pairs = np.array([table[four], table[six := four.replace("top4", "b")]])
        fit = linregress(*(pairs := pairs[:, np.isfinite(pairs).all(axis=0)]))
        equation = f"`{six}` = {fit.slope:.2f} × `{four}` {fit.intercept:+.2f}"
        yield equation, pairs.shape[1], f"{fit.rvalue:.2f}"


def _list_one_photograph_per_eye(data_directory: Path) -> list[Path]:
    return sorted((data_directory / "repeats" / "RIDB").glob("*_5.*"))


def check_rendered(data_directory: Path) -> Table:
    """Yield the error of both width methods, and what they read of a 10% narrowing.

    The reference is the measurement of the rendered vessels' true masks.
    """
    errors: dict[tuple[str, float], list[np.ndarray]] = {}
    for path in _list_one_photograph_per_eye(data_directory)[::2]:
        original = vasculum.measure(path)
        renderer = VesselRenderer(original)
        for blur in (0.7, 2):
            ratios = []
            for factor in (1, 0.9):
                rgb, masks = renderer.render_image(factor, blur)
                disc = {"disc": original.disc}
                results = [vasculum.measure(rgb, masks=masks | disc)]
                results += [
                    vasculum.measure(rgb, masks=disc, width_method=m) for m in WIDTH_METHODS
                ]
                values = np.array([[each[c] for c in TOP4_COLUMNS[:2]] for each in results], float)
                ratios.append(values[1:] / values[0])
            for method, full, narrowed in zip(WIDTH_METHODS, *ratios, strict=True):
                row = np.append(full - 1, 1 - 0.9 * narrowed / full)
                errors.setdefault((method, blur), []).append(row)
    yield "Widths", "Blur", "CRAE's error", "CRVE's error", "CRAE narrows by", "CRVE narrows by"
    for (method, blur), rows in sorted(errors.items()):
        yield f"`{method}`", blur, *(f"{value:.1%}" for value in np.median(rows, axis=0))


def _create_views(measurement: vasculum.Measurement) -> Iterator[tuple[str, np.ndarray]]:
    rgb, row = measurement.photograph, measurement.row
    x, y, radius = row["disc_x"], row["disc_y"], row["disc_diameter_px"] / 2
    for extent in (2.5, 4):
        left, top = (max(0, round(center - extent * radius)) for center in (x, y))
        right, bottom = (round(center + extent * radius) for center in (x, y))
        yield f"Cropped at {extent} disc radii", rgb[top:bottom, left:right].copy()
    yield "Red-free", cv2.merge([cv2.extractChannel(rgb, 1)] * 3)
    # A field twice as wide, in which the retina's mean color surrounds the photograph.
    height, width = rgb.shape[:2]
    size = 2 * round(row["field_diameter_px"])
    padding = [((size - side) // 2,) * 2 for side in (height, width)]
    inside = np.pad(measurement.field_of_view, padding).astype(np.float32)
    weights = cv2.blur(cv2.erode(inside, np.ones((25, 25))), (21, 21))[..., None]
    wide = weights * np.pad(rgb, [*padding, (0, 0)])
    wide += (1 - weights) * rgb[measurement.field_of_view].mean(axis=0)
    field = cv2.circle(np.zeros(inside.shape, np.uint8), (size // 2,) * 2, size // 2 - 9, (1,), -1)
    yield "In a field twice as wide", wide.astype(np.uint8) * field[..., None]


def check_views(data_directory: Path) -> Table:
    """Yield how far `avr_top4` moves between a photograph and other views of it."""
    changes: dict[str, list[float]] = {}
    for path in _list_one_photograph_per_eye(data_directory):
        original = vasculum.measure(path)
        for name, rgb in _create_views(original):
            result = vasculum.measure(rgb)
            is_usable = result.status == "ok" and result["avr_top4"] is not None
            change = abs(result["avr_top4"] - original["avr_top4"]) if is_usable else np.nan
            changes.setdefault(name, []).append(change)
    yield "View", "Empty or flagged", "Within 0.05", "Beyond 0.05", "Largest change"
    for name, values in zip(changes, np.array(list(changes.values())), strict=True):
        counts = np.isnan(values).sum(), (values <= 0.05).sum(), (values > 0.05).sum()
        yield name, *counts, f"{np.fmax.reduce(values):.3f}"
