"""CRAE, CRVE and AVR, with their standard errors and the vessels that they were computed from."""

from typing import Any, NamedTuple

import numpy as np

from vasculum.morphometry.caliber import (
    BRANCHING_COEFFICIENTS,
    compute_equivalent,
    compute_standard_error,
)
from vasculum.morphometry.disc_geometry import DiscGeometry
from vasculum.morphometry.records import ImageFeatures
from vasculum.morphometry.trunks import Trunk, find_trunks
from vasculum.morphometry.vessels import Vessel
from vasculum.morphometry.zones import ZONES, compute_circle_visibility
from vasculum.reasons import Reason

_EQUIVALENT_NAMES = {"artery": "crae", "vein": "crve"}
_PLURALS = {"artery": "arteries", "vein": "veins"}
_ROW_POINT_COUNT = 12


class Protocol(NamedTuple):
    """Which vessels an equivalent combines.

    Attributes:
        radii: The annulus, in disc radii.
        vessel_count: How many of the widest vessels are used.
        min_visible_area: The fraction of the annulus that must be in view, because missing vessels
            bias the equivalent low.
        min_visible_circles: Likewise for circles: a radius in disc radii, and a fraction.
    """

    radii: tuple[float, float]
    vessel_count: int
    min_visible_area: float = 0
    min_visible_circles: tuple[tuple[float, float], ...] = ()


PROTOCOLS = {
    # The nasal trunks leave the disc about 60° from the horizontal, so a third of the inner circle
    # may be out of view. The second circle rejects a tight crop, whose stretches are too short.
    "top4": Protocol((1.5, 4), 4, min_visible_circles=((1.5, 2 / 3), (3, 1 / 3))),
    "b": Protocol(ZONES["b"], 6, min_visible_area=0.8),
    "c": Protocol(ZONES["c"], 6, min_visible_area=0.65),
}


def add_equivalents(
    features: ImageFeatures,
    vessels: dict[str, list[Vessel]],
    disc: DiscGeometry,
    zone: str,
    fov_mask: np.ndarray,
    quality: float,
) -> None:
    """Add one zone's equivalents, their ratio, and a row of `vessel_widths` for each vessel.

    Args:
        features: Receives the values, in pixels. It holds the zone's visible fraction already.
        vessels: By class, `artery` and `vein`.
        disc: The center and the unit of the zone.
        zone: A key of `PROTOCOLS`.
        fov_mask: (H, W) booleans.
        quality: The photograph's, from 0 to 1; a lower one raises the standard errors.
    """
    radii, required_count, min_area, min_circles = PROTOCOLS[zone]
    has_few_columns = zone in ZONES
    is_visible = float(features.values.get(f"zone_{zone}_visible") or 0) >= min_area and all(
        compute_circle_visibility(fov_mask, disc.center, radius * disc.diameter / 2) >= fraction
        for radius, fraction in min_circles
    )
    if not is_visible:
        text = f"too little of the zone is in view for crae_{zone} and crve_{zone}"
        features.notes.append(
            Reason("zone_truncated" if has_few_columns else "top4_truncated", text)
        )
    equivalents, is_complete = [], True
    for vessel_class, class_vessels in vessels.items():
        trunks = find_trunks(class_vessels, disc.center, disc.diameter / 2, radii, fov_mask)
        name, has_enough = (
            f"{_EQUIVALENT_NAMES[vessel_class]}_{zone}",
            len(trunks) >= required_count,
        )
        used = trunks[:required_count] if is_visible and (has_enough or has_few_columns) else []
        coefficient = BRANCHING_COEFFICIENTS[vessel_class]
        equivalents.append(compute_equivalent([trunk.width for trunk in used], coefficient))
        if used and has_enough:
            error = compute_standard_error(used, coefficient, quality)
            features.add_values(**{name: equivalents[-1], f"{name}_se": error})
        elif is_visible:
            features.add_values(**{f"{name}_few": equivalents[-1]})
            features.notes.append(_describe_shortage(vessel_class, zone, len(trunks)))
        if has_few_columns:
            features.add_values(**{f"{vessel_class}_count_{zone}": len(trunks)})
        is_complete &= has_enough
        features.vessel_widths += [
            {"vessel_class": vessel_class, "zone": zone, "rank": rank, "used": rank <= len(used)}
            | _describe_trunk(trunk)
            for rank, trunk in enumerate(trunks, 1)
        ]
    name = f"avr_{zone}" if is_complete else f"avr_{zone}_few"
    features.add_values(**{name: equivalents[0] / equivalents[1]})


def _describe_shortage(vessel_class: str, zone: str, count: int) -> Reason:
    name, plural = f"{_EQUIVALENT_NAMES[vessel_class]}_{zone}", _PLURALS[vessel_class]
    if zone not in ZONES:
        return Reason(f"no_top4_{vessel_class}", f"{name} needs four {plural}, and has {count}")
    text = f"{name} needs six {plural} across zone {zone.upper()}, and has {count}"
    return Reason(f"few_{plural}_{zone}", text)


def _describe_trunk(trunk: Trunk) -> dict[str, Any]:
    midpoint = complex(trunk.points[len(trunk.points) // 2])
    indices = np.unique(np.linspace(0, len(trunk.points) - 1, _ROW_POINT_COUNT).round().astype(int))
    points = [
        [round(point.real, 1), round(point.imag, 1)] for point in trunk.points[indices].tolist()
    ]
    return {"width": trunk.width, "x": midpoint.real, "y": midpoint.imag, "points": points}
