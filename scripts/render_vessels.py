"""Replaces a photograph's vessels with rendered ones of known width, for check_measurements.py."""

import cv2
import numpy as np

import vasculum
from vasculum.morphometry.segments import compute_median_width, extract_segments

_SUPERSAMPLING, _SHIFT_BITS = 4, 4
# Of red, green and blue, in an artery and in a vein; keyed by the channel of the class's color.
_ABSORBANCES = {0: (0.08, 0.24, 0.12), 2: (0.24, 0.36, 0.16)}
_REFLEX_WIDTH, _REFLEX_DEPTH = 0.25, 0.15  # as fractions of the width and of the absorbance
_NOISE_SIGMA, _JPEG_QUALITY = 1.5, 90


class VesselRenderer:
    """Renders the vessels of `measurement` into its background, at a multiple of their width."""

    def __init__(self, measurement: vasculum.Measurement) -> None:
        hidden = cv2.dilate(measurement.mask.view(np.uint8), np.ones((7, 7), np.uint8))
        self._background = cv2.inpaint(measurement.photograph, hidden, 3, cv2.INPAINT_TELEA)
        colors, diameter = measurement.arteries_veins > 0, measurement["field_diameter_px"]
        is_crossing = colors[..., 1] & ~colors[..., 0]
        self._segments = {
            channel: extract_segments(
                colors[..., channel] & ~colors[..., 1] | is_crossing, diameter
            )
            for channel in _ABSORBANCES
        }

    def render_image(self, factor: float, blur: float) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the RGB image blurred by the sigma `blur`, and its true masks by output name."""
        coverages = {channel: self._draw_class(channel, factor) for channel in _ABSORBANCES}
        absorbance = sum(
            (coverage - _REFLEX_DEPTH * self._draw_class(channel, factor * _REFLEX_WIDTH))[
                ..., None
            ]
            * np.float32(_ABSORBANCES[channel])
            for channel, coverage in coverages.items()
        )
        rgb = self._background * cv2.GaussianBlur(np.exp(-absorbance), (0, 0), blur)
        rgb += np.random.default_rng(0).normal(0, _NOISE_SIGMA, (*rgb.shape[:2], 1))
        bgr = rgb[..., ::-1].round().clip(0, 255).astype(np.uint8)
        jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        arteries, veins = (coverage > 0.5 for coverage in coverages.values())
        colors = np.dstack([arteries & ~veins, arteries & veins, veins & ~arteries])
        masks = {"vessels": arteries | veins, "arteries-veins": colors.astype(np.uint8) * 255}
        return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), masks

    def _draw_class(self, channel: int, factor: float) -> np.ndarray:
        """Return the (H, W) fraction of each pixel that the vessels of one class cover."""
        height, width = self._background.shape[:2]
        canvas = np.zeros((height * _SUPERSAMPLING, width * _SUPERSAMPLING), np.uint8)
        scale = _SUPERSAMPLING << _SHIFT_BITS
        for segment in self._segments[channel]:
            radius = np.nan_to_num(compute_median_width(segment.widths), nan=4) * factor / 2
            for point in segment.points * scale:
                center = round(point.real), round(point.imag)
                size = max(0, round(radius * scale))
                cv2.circle(canvas, center, size, (255,), cv2.FILLED, cv2.LINE_AA, _SHIFT_BITS)
        return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA) / np.float32(255)
