"""The features of one class of vessels: in a region, and segment by segment."""

from typing import NamedTuple

import numpy as np

from vasculum.morphometry.angles import Bifurcation
from vasculum.morphometry.density import compute_density_and_dimension
from vasculum.morphometry.polylines import compute_length
from vasculum.morphometry.records import ImageFeatures, drop_missing_values
from vasculum.morphometry.schema import CellValue, qualify_name
from vasculum.morphometry.segments import Segment, compute_median_width
from vasculum.morphometry.tortuosity import (
    MIN_CURVE_LENGTH,
    compute_mean_tortuosity,
    compute_tortuosities,
)
from vasculum.morphometry.vessels import Vessel
from vasculum.morphometry.zones import Region, clip_curves
from vasculum.reasons import Reason

_TORTUOSITY_NAMES = ("tortuosity_arc_chord", "tortuosity_hart", "tortuosity_grisan")
_PLURALS = {"": "vessels", "artery": "arteries", "vein": "veins"}
_REGION_NAMES = {"": "the field", "b": "zone B", "c": "zone C"}


class VesselSet(NamedTuple):
    """The arteries, the veins, or all vessels.

    Attributes:
        vessel_class: `artery`, `vein`, or empty for all vessels.
        mask: (H, W) booleans.
        whole_vessels: `segments`, linked.
        bifurcations: None if they cannot be told from crossings.
    """

    vessel_class: str
    mask: np.ndarray
    segments: list[Segment]
    whole_vessels: list[Vessel]
    bifurcations: list[Bifurcation] | None


def add_region_features(
    features: ImageFeatures, vessels: VesselSet, zone: str, region: Region, fov_diameter: float
) -> None:
    """Add the columns of `vessels` in `region`, whose `zone` is `b`, `c` or empty."""
    if region.area:
        _add_statistics(features, vessels, zone, region, fov_diameter)
    elif not vessels.vessel_class:
        features.notes.append(
            Reason("zone_outside", f"{_REGION_NAMES[zone]} lies outside the field of view")
        )


def build_segment_rows(
    vessels: VesselSet, disc_center: complex | None, fov_diameter: float
) -> list[dict[str, CellValue]]:
    """Return the values of `SEGMENT_QUANTITIES`, in pixels, for each segment of `vessels`."""
    curves, rows = [each.points[each.outside_junction] for each in vessels.segments], []
    tortuosities = compute_tortuosities(curves, fov_diameter)
    for segment, (length, *measures) in zip(vessels.segments, tortuosities, strict=True):
        start, midpoint, end = segment.points[[0, len(segment.points) // 2, -1]].tolist()
        row: dict[str, CellValue] = {
            "vessels": vessels.vessel_class or "all",
            "start_x": start.real,
            "start_y": start.imag,
            "end_x": end.real,
            "end_y": end.imag,
            "length": segment.length,
            "width": compute_median_width(segment.widths),
            "disc_distance": None if disc_center is None else abs(midpoint - disc_center),
        }
        if length >= MIN_CURVE_LENGTH * fov_diameter:
            row |= zip(_TORTUOSITY_NAMES, measures, strict=True)
        rows.append(drop_missing_values(row))
    return rows


def _compute_mean_width(segments: list[Segment], region: Region) -> float:
    """Return the mean of the segments' medians, weighted by length outside junctions, or NaN."""
    weighted_sum = total_length = 0.0
    for index, span in clip_curves([segment.points for segment in segments], region):
        segment = segments[index]
        points = segment.points[span][segment.outside_junction[span]]
        if len(points) > 2 and (width := compute_median_width(segment.widths[span])) > 0:
            length = compute_length(points)
            weighted_sum, total_length = weighted_sum + length * width, total_length + length
    return weighted_sum / total_length if total_length else np.nan


def _add_statistics(
    features: ImageFeatures, vessels: VesselSet, zone: str, region: Region, fov_diameter: float
) -> None:
    curves = [vessel.points for vessel in vessels.whole_vessels]
    curves = [curves[index][span] for index, span in clip_curves(curves, region)]
    _, *means = compute_mean_tortuosity(curves, fov_diameter)
    values = dict(zip(_TORTUOSITY_NAMES, means, strict=True))
    values["width"] = _compute_mean_width(vessels.segments, region)
    values["density"], values["fractal_dimension"] = compute_density_and_dimension(
        vessels.mask, region
    )
    plural, region_name = _PLURALS[vessels.vessel_class], _REGION_NAMES[zone]
    if np.isnan(list(values.values())).any():
        features.add_region_note(
            Reason("too_few_vessels", f"too few {plural} to measure"), region_name
        )
    if vessels.bifurcations is not None:
        positions = np.array([node.position for node in vessels.bifurcations], complex)
        angles = np.array([node.degrees for node in vessels.bifurcations])
        angles = angles[region.contains_points(positions)]
        values["bifurcations"] = len(angles)
        if len(angles):
            values["bifurcation_angle"] = angles.mean()
        elif not np.isnan(means).any():
            features.add_region_note(
                Reason("no_bifurcation", f"no fork of the {plural}"), region_name
            )
    features.add_values(
        **{qualify_name(name, vessels.vessel_class, zone): value for name, value in values.items()}
    )
