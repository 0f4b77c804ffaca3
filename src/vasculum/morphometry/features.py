"""Computes all features of one image, in its own pixels, from masks and landmarks."""

from typing import NamedTuple

import cv2
import numpy as np

from vasculum.io.av_labels import ARTERY, VEIN, select_vessel_class
from vasculum.morphometry import DEFAULT_WIDTH_METHOD
from vasculum.morphometry.angles import compute_temporal_angle, find_bifurcations
from vasculum.morphometry.density import FINE_LEVELS, compute_density_and_dimension
from vasculum.morphometry.disc_geometry import (
    MAX_HIDDEN_FRACTION,
    TRUNCATED_FRACTION,
    DiscGeometry,
)
from vasculum.morphometry.equivalent_features import PROTOCOLS, add_equivalents
from vasculum.morphometry.profile_widths import fit_profile_widths
from vasculum.morphometry.records import ImageFeatures
from vasculum.morphometry.segments import Segment, extract_segments
from vasculum.morphometry.subfields import add_subfields
from vasculum.morphometry.vessel_features import (
    VesselSet,
    add_region_features,
    build_segment_rows,
)
from vasculum.morphometry.vessels import omit_vessels, trace_vessels
from vasculum.morphometry.zones import ZONES, Annulus, create_fov_region, create_zone_region
from vasculum.reasons import Reason
from vasculum.transforms.fov import FieldOfView
from vasculum.transforms.image import FundusImage

_MIN_POSTERIOR_VISIBLE_FRACTION = 0.9
_MAX_CENTERING_OFFSET = 0.2  # between a central landmark and the field of view's centroid
# Seen from the disc, the fovea lies 7.8° ± 3.6° below the horizontal (Jonas et al. 2015, PLoS ONE
# 10(11):e0141771). This is 3.5 standard deviations above that, which allows for a tilted head.
_MAX_FOVEA_ELEVATION_DEGREES = 5.0


class Landmarks(NamedTuple):
    """The disc, the fovea as x + iy, and the laterality (`left` or `right`); None where unknown."""

    disc: DiscGeometry | None
    fovea: complex | None = None
    laterality: str | None = None


def compute_features(
    image: FundusImage,
    vessels: np.ndarray,
    segments: list[Segment],
    av_labels: np.ndarray,
    landmarks: Landmarks,
    with_segments: bool,
    width_method: str = DEFAULT_WIDTH_METHOD,
    quality: float = 1.0,
    omitted_points: tuple[complex, ...] = (),
    with_regions: bool = False,
    microns_per_pixel: float | None = None,
) -> ImageFeatures:
    """Measure all vessels, the arteries and the veins, in the field of view and in each zone.

    Args:
        image: Its pixels are read only for `width_method="image"`.
        vessels: (H, W) booleans.
        segments: The segments of `vessels`.
        av_labels: (H, W) uint8 class codes of the pixels of `vessels`.
        landmarks: Without a disc there are no zones.
        with_segments: Whether to add a row for each segment.
        width_method: One of `WIDTH_METHODS`.
        quality: The photograph's, from 0 to 1, for the standard errors.
        omitted_points: A point on each vessel to leave out of the equivalents.
        with_regions: Whether to add a row for each quadrant and ETDRS subfield.
        microns_per_pixel: The scale of the ETDRS grid, if it is known.
    """
    features, fov_diameter = ImageFeatures(), image.fov.diameter
    features.add_values(field_diameter=float(fov_diameter), width_method=width_method)
    disc, fovea = _add_landmarks(features, image.fov, landmarks)
    disc_center = disc.center if disc else None
    regions = {"": create_fov_region(image.fov_mask)}
    if disc:
        for zone, radii in ZONES.items():
            annulus = Annulus(disc.center, *(radius * disc.diameter / 2 for radius in radii))
            regions[zone] = create_zone_region(image.fov_mask, annulus)
            features.add_values(**{f"zone_{zone}_visible": regions[zone].visible_fraction})

    def build_vessel_set(vessel_class: str, mask: np.ndarray, parts: list[Segment]) -> VesselSet:
        if width_method == "image":
            parts = fit_profile_widths(parts, image.rgb, fov_diameter)
        # Without classes, a crossing cannot be told from a bifurcation.
        nodes = find_bifurcations(parts, disc_center, fov_diameter) if vessel_class else None
        return VesselSet(vessel_class, mask, parts, trace_vessels(parts, fov_diameter), nodes)

    all_vessels, class_sets = build_vessel_set("", vessels, segments), []
    for vessel_class, code in [("artery", ARTERY), ("vein", VEIN)]:
        mask = select_vessel_class(av_labels, code)
        class_sets.append(
            build_vessel_set(vessel_class, mask, extract_segments(mask, fov_diameter))
        )
    if segments and not any(each.segments for each in class_sets):
        features.notes.append(
            Reason("no_vessel_classes", "no vessel is known to be an artery or a vein")
        )
        class_sets = []
    else:
        bifurcations = [node for each in class_sets for node in each.bifurcations or []]
        all_vessels = all_vessels._replace(bifurcations=bifurcations)

    vessel_sets = [all_vessels, *class_sets]
    for vessel_set in vessel_sets:
        for zone, region in regions.items():
            add_region_features(features, vessel_set, zone, region, fov_diameter)
        if with_segments:
            features.segments += build_segment_rows(vessel_set, disc_center, fov_diameter)
        if (vessel_class := vessel_set.vessel_class) and disc and fovea is not None:
            angle = compute_temporal_angle(vessel_set.segments, disc.center, fovea)
            features.add_values(**{f"{vessel_class}_temporal_angle": angle})
            if np.isnan(angle):
                features.notes.append(
                    Reason(
                        f"no_temporal_{vessel_class}",
                        f"no upper and lower temporal {vessel_class} was found",
                    )
                )
    if disc and class_sets:
        by_class = {each.vessel_class: each.whole_vessels for each in class_sets}
        by_class = omit_vessels(by_class, omitted_points, fov_diameter)
        for zone in PROTOCOLS:
            add_equivalents(features, by_class, disc, zone, image.fov_mask, quality)
    if disc and fovea is not None:
        _add_posterior_pole(
            features, vessels, image.fov_mask, Annulus(fovea, 0, abs(fovea - disc.center))
        )
    if with_regions:
        add_subfields(features, vessel_sets, image.fov_mask, microns_per_pixel)
    return features


def _add_posterior_pole(
    features: ImageFeatures, vessels: np.ndarray, fov_mask: np.ndarray, circle: Annulus
) -> None:
    """Add the density and the dimension in a region that does not move with the framing."""
    region = create_zone_region(fov_mask, circle)
    if region.visible_fraction < _MIN_POSTERIOR_VISIBLE_FRACTION:
        features.notes.append(
            Reason("posterior_truncated", "too little of the posterior pole is in view")
        )
        return
    density, dimension = compute_density_and_dimension(vessels, region, FINE_LEVELS)
    features.add_values(vessel_density_posterior=density, fractal_dimension_posterior=dimension)


def _compute_fovea_elevation(disc_center: complex, fovea: complex) -> float:
    """Return the degrees by which `fovea` lies above the horizontal through `disc_center`."""
    offset = fovea - disc_center
    return float(np.degrees(np.arctan2(-offset.imag, abs(offset.real))))


def _add_landmarks(
    features: ImageFeatures, fov: FieldOfView, landmarks: Landmarks
) -> tuple[DiscGeometry | None, complex | None]:
    """Add the landmarks to `features`; return the disc and the fovea if they are usable."""
    disc, fovea, laterality = landmarks
    if fovea is not None:
        features.add_values(fovea_x=fovea.real, fovea_y=fovea.imag)
    if disc is None or disc.hidden_fraction > MAX_HIDDEN_FRACTION:
        cause = (
            "the field's edge hides most of the optic disc" if disc else "no optic disc was found"
        )
        features.notes.append(
            Reason(
                "disc_hidden" if disc else "no_disc",
                f"{cause}, so there are no zones or disc diameters",
            )
        )
        return None, None
    _add_disc(features, disc)

    moments = cv2.moments(fov.contour.astype(np.float32))
    centroid = complex(moments["m10"], moments["m01"]) / moments["m00"]
    offsets = {"disc": abs(disc.center - centroid), "other": _MAX_CENTERING_OFFSET * fov.diameter}
    if fovea is None:
        features.notes.append(
            Reason(
                "no_fovea",
                "no fovea was found" if laterality else "no fovea was found, nor its side",
            )
        )
    else:
        features.add_values(disc_fovea_distance=abs(fovea - disc.center))
        offsets["macula"] = abs(fovea - centroid)
        elevation = _compute_fovea_elevation(disc.center, fovea)
        if elevation > _MAX_FOVEA_ELEVATION_DEGREES:
            features.warnings.append(
                Reason(
                    "image_rotated",
                    f"the fovea lies {elevation:.0f}° above the optic disc, so the image may be "
                    "upside down or rotated",
                )
            )
            laterality = None  # a rotation by 180° swaps the sides
    features.add_values(eye=laterality)
    if (centering := min(offsets, key=offsets.__getitem__)) == "disc" or fovea is not None:
        features.add_values(centring=centering)
    return disc, fovea


def _add_disc(features: ImageFeatures, disc: DiscGeometry) -> None:
    features.add_values(
        disc_x=disc.center.real, disc_y=disc.center.imag, disc_diameter=disc.diameter
    )
    if disc.is_ragged:
        features.warnings.append(
            Reason(
                "disc_ragged",
                "the optic disc's outline is ragged; look at its mask, and correct it",
            )
        )
    if disc.hidden_fraction > TRUNCATED_FRACTION:
        features.notes.append(
            Reason(
                "disc_truncated",
                "the field's edge cuts the optic disc, which is taken to be a circle",
            )
        )
    else:
        features.add_values(disc_width=disc.width, disc_height=disc.height)
