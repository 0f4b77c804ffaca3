"""Drawn eyes with known widths, which can be photographed from any direction."""

import cv2
import numpy as np

from vasculum.comparison.registration import VesselTree
from vasculum.comparison.vessel_points import VesselPoints
from vasculum.io.av_labels import ARTERY, VEIN
from vasculum.morphometry.segments import extract_segments

SIZE, FOV_DIAMETER = 512, 496
CENTER = complex(SIZE / 2, SIZE / 2)
_SUPERSAMPLING, _SHIFT_BITS = 4, 4


def create_vessels(seed):
    """Return the class, complex centerline and width of each vessel of a branching tree."""
    rng, vessels = np.random.default_rng(seed), []

    def add_branch(vessel_class, start, angle, width, depth):
        angles = angle + np.convolve(rng.normal(0, 0.1, 45).cumsum(), np.ones(6) / 6, "valid")
        points = start + np.r_[0, (rng.uniform(1.7, 2.6) * np.exp(1j * angles)).cumsum()]
        vessels.append((vessel_class, points, width))
        for turn in (-0.55, 0.55) if depth else ():
            add_branch(vessel_class, points[-1], angles[-1] + turn, 0.8 * width, depth - 1)

    for index in range(6):
        angle = index * np.pi / 3 + rng.normal(0, 0.15)
        add_branch((ARTERY, VEIN)[index % 2], CENTER + 20 * np.exp(1j * angle), angle, 7.5, 2)
    return vessels


def draw_eye(seed, factor=1 + 0j, shift=0j, artery_scale=1.0, blur=0.8):
    """Return a photograph and its artery/vein codes.

    Args:
        seed: Identifies the eye.
        factor: The magnification and rotation about the center, as a complex number.
        shift: The translation that follows it.
        artery_scale: Multiplies the arteries' widths.
        blur: The photograph's Gaussian blur in pixels, before the magnification.
    """
    coverage = {}
    for vessel_class, scale in ((ARTERY, artery_scale), (VEIN, 1.0)):
        canvas = np.zeros((SIZE * _SUPERSAMPLING,) * 2, np.uint8)
        for _, points, width in (v for v in create_vessels(seed) if v[0] == vessel_class):
            tangents = np.gradient(points)
            normals = 0.5j * scale * width * tangents / np.abs(tangents)
            outline = np.r_[points + normals, (points - normals)[::-1]]
            outline = ((outline - CENTER) * factor + CENTER + shift) * _SUPERSAMPLING
            corners = (np.c_[outline.real, outline.imag] * 2**_SHIFT_BITS).round().astype(np.int32)
            cv2.fillPoly(canvas, [corners], 255, shift=_SHIFT_BITS)
        coverage[vessel_class] = (
            cv2.resize(canvas, (SIZE, SIZE), interpolation=cv2.INTER_AREA) / 255
        )
    y, x = np.indices((SIZE, SIZE))
    fov = np.abs(x + 1j * y - CENTER) < FOV_DIAMETER / 2
    labels = np.where(coverage[ARTERY] > 0.5, ARTERY, VEIN * (coverage[VEIN] > 0.5)) * fov
    shadow = cv2.GaussianBlur(np.maximum(*coverage.values()), (0, 0), blur * abs(factor))
    rgb = np.array([200, 110, 50]) * (1 - shadow[..., None] * [0.1, 0.3, 0.2]) * fov[..., None]
    return rgb.round().astype(np.uint8), labels.astype(np.uint8)


def create_tree(mask):
    points = VesselPoints.from_segments(extract_segments(mask, FOV_DIAMETER))
    return VesselTree(mask, points, FOV_DIAMETER)
