"""Refines the changes in width with the two photographs' cross-sections.

Masks alone have two biases: they show about two thirds of a change, and they widen with blur. A box
convolved with a Gaussian, fitted to the photograph with one blur for all vessels, has neither but
is noisier. So a vessel's change is the mean of the two, less what the blur adds to the masks.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from vasculum.comparison.matching import MatchedVessel
from vasculum.comparison.registration import Registration
from vasculum.comparison.vessel_points import VesselPoints
from vasculum.morphometry.profile_widths import locate_maxima, sample_blurred_box

# Lengths are fractions of the baseline's field diameter.
# The rise of that mean with the blur: a regression on RIDB's repeated photographs.
WIDTH_GAIN_PER_BLUR = 56.0
_SAMPLE_SPACING, _MAX_RADIUS_SAMPLES = 0.0005, 40
_OFFSETS = _SAMPLE_SPACING * np.arange(-_MAX_RADIUS_SAMPLES, _MAX_RADIUS_SAMPLES + 1)
_TEMPLATE_WIDTHS = np.geomspace(0.001, 0.025, 80)
_TEMPLATE_BLURS = np.geomspace(0.0005, 0.005, 28)
_RADIUS_PER_WIDTH, _RADIUS_MARGIN = 0.85, 0.004  # how much of a cross-section is fitted
_BLACK_LEVEL = 4  # keeps the logarithm of dark pixels from amplifying their noise
_ABSORBANCES = -np.log(np.arange(256, dtype=np.float32) + _BLACK_LEVEL)  # by gray level


class ProfileFit(NamedTuple):
    """A photograph's blur, as a standard deviation, and (V,) widths, over the field's diameter."""

    blur: float
    widths: np.ndarray


def refine_changes(
    baseline_rgb: np.ndarray,
    follow_up_rgb: np.ndarray,
    vessels: Sequence[MatchedVessel],
    registration: Registration,
) -> tuple[list[MatchedVessel], float]:
    """Return `vessels` with a new `log_change`, and the follow-up's blur minus the baseline's."""
    diameter, magnification = registration.transform.unit, registration.magnification
    widths = [(each.baseline_width + each.follow_up_width) / 2 / diameter for each in vessels]
    before = fit_profiles(baseline_rgb, [v.baseline for v in vessels], widths, diameter)
    after = fit_profiles(
        follow_up_rgb, [v.follow_up for v in vessels], widths, diameter * magnification
    )
    blur_change, refined = after.blur - before.blur, []
    for vessel, ratio in zip(vessels, after.widths / before.widths, strict=True):
        local_magnification = vessel.follow_up.widths.mean() / vessel.follow_up_width
        mean = (vessel.log_change + np.log(ratio * magnification / local_magnification)) / 2
        refined.append(vessel._replace(log_change=float(mean - WIDTH_GAIN_PER_BLUR * blur_change)))
    return refined, blur_change


def fit_profiles(
    rgb: np.ndarray, stretches: Sequence[VesselPoints], widths: Sequence[float], diameter: float
) -> ProfileFit:
    """Fit one blur to all `stretches` of a photograph, and a width to each.

    Args:
        rgb: (H, W, 3) uint8.
        stretches: At least one. Each gives one cross-section: the mean along it.
        widths: The approximate width of each, as a fraction of `diameter`.
        diameter: In pixels.
    """
    absorbance = cv2.LUT(cv2.extractChannel(rgb, 1), _ABSORBANCES)
    scores = []
    for points, width in zip(stretches, widths, strict=True):
        radius = round((_RADIUS_PER_WIDTH * width + _RADIUS_MARGIN) / _SAMPLE_SPACING)
        offsets, templates = _create_templates(min(radius, _MAX_RADIUS_SAMPLES))
        samples = points.positions[:, None] + 1j * diameter * points.tangents[:, None] * offsets
        x, y = samples.real.astype(np.float32), samples.imag.astype(np.float32)
        profile = cv2.remap(absorbance, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        profile = profile.mean(axis=0)
        # Folding removes the background's slope, and the direction in which a vessel was traced.
        scores.append(templates @ _standardize_profiles(profile + profile[::-1]))
    correlations = np.array(scores, float)  # (stretches, widths, blurs)
    residuals = np.sqrt(1.0001 - correlations.max(axis=1) ** 2)
    blur_scores = -np.dot(list(map(len, stretches)), residuals)
    blur = locate_maxima(blur_scores[:, None], _TEMPLATE_BLURS)[0].item()
    log_widths = [np.log(locate_maxima(each, _TEMPLATE_WIDTHS)[0]) for each in correlations]
    fitted = [np.interp(np.log(blur), np.log(_TEMPLATE_BLURS), row) for row in log_widths]
    return ProfileFit(blur, np.exp(fitted))


@cache
def _create_templates(radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets within `radius` samples, and (widths, blurs, offsets) profiles."""
    offsets = _OFFSETS[_MAX_RADIUS_SAMPLES - radius : _MAX_RADIUS_SAMPLES + radius + 1]
    profiles = sample_blurred_box(
        offsets, _TEMPLATE_WIDTHS[:, None, None], _TEMPLATE_BLURS[:, None]
    )
    return offsets, _standardize_profiles(profiles).astype(np.float32)


def _standardize_profiles(profiles: np.ndarray) -> np.ndarray:
    """Return `profiles` with a mean of 0 and a norm of 1 along the last axis; 0 if flat."""
    centered = profiles - profiles.mean(axis=-1, keepdims=True)
    return np.asarray(centered / np.linalg.norm(centered, axis=-1, keepdims=True).clip(1e-6))
