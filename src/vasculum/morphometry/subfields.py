"""The rows of `regions.csv`: four quadrants around the disc, and the ETDRS grid on the fovea."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from vasculum.morphometry.disc_shape import classify_quadrants
from vasculum.morphometry.records import ImageFeatures, drop_missing_values
from vasculum.morphometry.schema import QUADRANTS, REGION_MEASURES, qualify_name
from vasculum.morphometry.vessel_features import VesselSet, add_region_features
from vasculum.morphometry.zones import Annulus, Region, create_fov_region, create_zone_region

_ETDRS_RINGS = {"center": (0, 500), "inner": (500, 1500), "outer": (1500, 3000)}  # radii in µm
_TYPICAL_DISC_MICRONS = 1800


class _MaskRegion(Region):
    """A region of any shape."""

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        rows = np.rint(points.imag).astype(int) - self.window[0].start
        columns = np.rint(points.real).astype(int) - self.window[1].start
        height, width = self.mask.shape
        is_inside: np.ndarray = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        is_inside[is_inside] = self.mask[rows[is_inside], columns[is_inside]]
        return is_inside


def add_subfields(
    features: ImageFeatures,
    vessel_sets: Sequence[VesselSet],
    fov_mask: np.ndarray,
    microns_per_pixel: float | None,
) -> None:
    """Fill `features.regions`, if `features` has a disc and a fovea.

    Args:
        features: With the landmarks and the field's diameter.
        vessel_sets: Each gets a row for every region.
        fov_mask: (H, W) booleans.
        microns_per_pixel: Sizes the ETDRS grid. Without it, the disc counts as 1800 µm across.
    """
    disc_center, fovea = features.get_point("disc"), features.get_point("fovea")
    if disc_center is None or fovea is None or fovea == disc_center:
        return
    fov_diameter, disc_diameter = map(features.get_number, ("field_diameter", "disc_diameter"))
    grid_scale = microns_per_pixel or _TYPICAL_DISC_MICRONS / disc_diameter
    for name, region, full_area in _iter_regions(fov_mask, disc_center, fovea, grid_scale):
        for vessels in vessel_sets:
            measured = ImageFeatures()
            if region.area:
                add_region_features(
                    measured, vessels._replace(bifurcations=None), "", region, fov_diameter
                )
            values = {
                measure: measured.values.get(qualify_name(measure, vessels.vessel_class, ""))
                for measure in REGION_MEASURES
            }
            code = "too_few_vessels" if region.area else "zone_outside"
            row = {
                "region": name,
                "vessels": vessels.vessel_class or "all",
                "reason_codes": code if None in values.values() else "",
                "visible": full_area and min(1.0, region.area / full_area),
                "grid_microns_per_pixel": full_area and grid_scale,
            }
            features.regions.append(drop_missing_values(row | values))


def _iter_regions(
    fov_mask: np.ndarray, disc_center: complex, fovea: complex, microns_per_pixel: float
) -> Iterator[tuple[str, Region, float | None]]:
    """Yield each region's name, its visible part, and for the grid its whole area in pixels."""
    axis = fovea - disc_center
    for quadrant, region in _split_into_quadrants(create_fov_region(fov_mask), disc_center, axis):
        yield quadrant, region, None
    for ring, radii in _ETDRS_RINGS.items():
        inner, outer = (radius / microns_per_pixel for radius in radii)
        whole = create_zone_region(fov_mask, Annulus(fovea, inner, outer))
        area = np.pi * (outer**2 - inner**2)
        if not inner:
            yield f"etdrs_{ring}", _crop_region(whole, whole.mask), area
            continue
        for quadrant, region in _split_into_quadrants(whole, fovea, axis):
            yield f"etdrs_{ring}_{quadrant}", region, area / len(QUADRANTS)


def _split_into_quadrants(
    region: Region, center: complex, temporal_direction: complex
) -> Iterator[tuple[str, Region]]:
    rows, columns = (np.arange(span.start, span.stop, dtype="f4") for span in region.window)
    indices = classify_quadrants(columns + (1j * rows[:, None] - center), temporal_direction)
    for index, name in enumerate(QUADRANTS):
        yield name, _crop_region(region, region.mask & (indices == index))


def _crop_region(parent: Region, mask: np.ndarray) -> Region:
    """Return the pixels `mask` of `parent`'s window, as a region with the smallest window."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8)) if mask.size else (0, 0, 0, 0)
    top, left = parent.window[0].start + y, parent.window[1].start + x
    window = slice(top, top + height), slice(left, left + width)
    return _MaskRegion(window, mask[y : y + height, x : x + width], (left, top, max(width, height)))
