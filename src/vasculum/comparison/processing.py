"""One pair's job, as a worker runs it."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from vasculum.comparison.changes import estimate_change, summarize_changes
from vasculum.comparison.flicker import draw_flicker
from vasculum.comparison.matching import MatchedVessel, match_vessels
from vasculum.comparison.profiles import WIDTH_GAIN_PER_BLUR, refine_changes
from vasculum.comparison.records import ImageFiles, PairResult, Row
from vasculum.comparison.registration import Registration, VesselTree, register_trees
from vasculum.comparison.vessel_points import VesselPoints
from vasculum.errors import ImageError, error_context
from vasculum.io.av_labels import ARTERY, VEIN, select_vessel_class
from vasculum.io.masks import check_label_coverage, check_same_size, read_array
from vasculum.io.readers import read_image
from vasculum.morphometry.segments import extract_segments
from vasculum.outputs.registry import get_mask_output
from vasculum.postprocessing.artery_vein import transfer_av_labels
from vasculum.transforms.image import FundusImage

_MAX_BLUR_CHANGE = 0.00075  # of the field's diameter; it widens a mask's vessels by a tenth


def compare_pair(files: tuple[ImageFiles, ImageFiles]) -> tuple[PairResult, bytes]:
    """Return the result of a baseline and a follow-up, and their picture or no bytes."""
    try:
        with error_context("the baseline"):
            baseline, baseline_labels = _load_tree(files[0])
        with error_context("the follow-up"):
            follow_up, follow_up_labels = _load_tree(files[1])
    except ImageError as error:
        return PairResult(reason_codes=["invalid_mask"], detail=str(error)), b""
    registration = register_trees(baseline, follow_up)
    if not registration or not registration.is_accepted:
        result = PairResult(reason_codes=["not_registered"])
        if registration:
            result.values["registration_error_percent"] = round(100 * registration.error, 3)
        return result, b""

    arteries, veins = (
        match_vessels(
            _extract_points(select_vessel_class(baseline_labels, code), baseline.fov_diameter),
            _extract_points(select_vessel_class(follow_up_labels, code), follow_up.fov_diameter),
            registration,
        )
        for code in (ARTERY, VEIN)
    )
    first, second = _load_photograph(files[0], baseline), _load_photograph(files[1], follow_up)
    blur_change = None
    if first and second and (arteries or veins):
        refined, blur_change = refine_changes(first.rgb, second.rgb, arteries + veins, registration)
        arteries, veins = refined[: len(arteries)], refined[len(arteries) :]
    result = _summarize_vessels(arteries, veins, blur_change)
    result.values |= _describe_registration(registration)

    if not (first and second):
        result.reason_codes.append("photograph_unreachable")
    elif first.may_contain_text or second.may_contain_text:
        result.reason_codes.append("may_contain_text")
    else:
        result.has_picture = True
        return result, draw_flicker(first, second, registration.transform)
    return result, b""


def _summarize_vessels(
    arteries: Sequence[MatchedVessel], veins: Sequence[MatchedVessel], blur_change: float | None
) -> PairResult:
    """Return the changes in caliber. `blur_change` is None if only the masks were measured."""
    artery_change, vein_change = estimate_change(arteries), estimate_change(veins)
    conditions = {
        "few_arteries": not artery_change,
        "few_veins": not vein_change,
        "focus_differs": abs(blur_change or 0) > _MAX_BLUR_CHANGE,
    }
    result = PairResult(reason_codes=[code for code, applies in conditions.items() if applies])
    result.values |= summarize_changes(artery_change, vein_change, blur_change is not None)
    if blur_change is not None:
        correction = math.expm1(-WIDTH_GAIN_PER_BLUR * blur_change)
        result.values["focus_correction_percent"] = round(100 * correction, 2)
    for name, vessels in (("artery", arteries), ("vein", veins)):
        result.vessels += [_describe_vessel(name, vessel) for vessel in vessels]
        result.values[f"{name}_count"] = len(vessels)
    return result


def _load_tree(files: ImageFiles) -> tuple[VesselTree, np.ndarray]:
    """Return a photograph's vessels, and their (H, W) artery/vein codes.

    Raises:
        ImageError: If a mask is missing, damaged or implausible.
    """
    masks = {}
    for name, path in files.mask_paths.items():
        with error_context(f"the {name} mask"):
            masks[name] = get_mask_output(name).decode(read_array(path))
            check_same_size(masks[name].shape[::-1], masks["vessels"].shape[::-1])
    vessels, diameter = masks["vessels"], files.fov_diameter
    coverage = np.count_nonzero(vessels) / min(vessels.size, np.pi / 4 * diameter**2)
    check_label_coverage("the vessels mask", coverage, get_mask_output("vessels").max_coverage)
    # Either mask may have been edited, so the labels are fitted to the vessels, as `measure` does.
    labels = transfer_av_labels(masks["arteries-veins"], vessels, diameter)
    return VesselTree(vessels, _extract_points(vessels, diameter), diameter), labels


def _extract_points(mask: np.ndarray, fov_diameter: float) -> VesselPoints:
    return VesselPoints.from_segments(extract_segments(mask, fov_diameter))


def _load_photograph(files: ImageFiles, tree: VesselTree) -> FundusImage | None:
    with suppress(ImageError):
        if files.source_path:
            decoded = read_image(files.source_path)
            if decoded.sha256 == files.sha256 and decoded.rgb.shape[:2] == tree.mask.shape:
                return FundusImage(decoded.rgb, decoded.metadata)
    return None


def _describe_registration(registration: Registration) -> Row:
    return {
        "registration_error_percent": round(100 * registration.error, 3),
        "shared_area_percent": round(100 * registration.shared_fraction, 1),
        "magnification": round(registration.magnification, 4),
        "rotation_degrees": round(registration.rotation_degrees, 2),
    }


def _describe_vessel(vessel_class: str, vessel: MatchedVessel) -> Row:
    middle = len(vessel.baseline) // 2
    before, after = (
        complex(points.positions[middle]) for points in (vessel.baseline, vessel.follow_up)
    )
    return {
        "vessels": vessel_class,
        "baseline_x": round(before.real, 1),
        "baseline_y": round(before.imag, 1),
        "follow_up_x": round(after.real, 1),
        "follow_up_y": round(after.imag, 1),
        "length_px": round(vessel.length, 1),
        "baseline_width_px": round(vessel.baseline_width, 3),
        "follow_up_width_px": round(vessel.follow_up_width, 3),
        "width_change_percent": round(100 * math.expm1(vessel.log_change), 2),
    }
