"""Maps an image into a network's frame and back. Training and inference share these functions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from vasculum.transforms.decomposition import BACKGROUND_STRIDE, normalize_frame
from vasculum.transforms.fov import FieldOfView
from vasculum.transforms.geometry import Box, fill_contour, get_box_size, get_box_slices
from vasculum.transforms.input_spec import InputSpec

_BACKGROUND_SIGMA = 1 / 40  # of the frame's size: several times the widest vessel
_DARK_OFFSET = 10.0  # gray levels added to the denominator, to limit noise in a dark channel
_MAX_CONTRAST = 8.0  # in units of the mean contrast; only lesions and the disc reach it


@dataclass(frozen=True)
class ResizeTransform:
    """The mapping of the box `source` of an image onto the box `target` of a frame.

    Attributes:
        fov: The image's field of view.
        shape: The frame's height and width.
        zoom: The field of view's diameter in the frame, over `InputSpec.size`.
    """

    fov: FieldOfView
    source: Box
    target: Box
    shape: tuple[int, int]
    zoom: float = 1.0

    def forward(self, values: np.ndarray, nearest: bool = False) -> np.ndarray:
        """Map (H, W) or (H, W, C) `values` into the frame, bilinearly unless `nearest`."""
        frame = np.zeros(self.shape + values.shape[2:], values.dtype)
        crop = values[get_box_slices(self.source)]
        frame[get_box_slices(self.target)] = _resample_to_box(crop, self.target, nearest)
        return frame

    def inverse_transform(self, values: np.ndarray) -> np.ndarray:
        """Map the frame's (h, w) `values` to (H, W), with zeros outside `source`."""
        restored = np.zeros(self.fov.shape, values.dtype)
        crop = values[get_box_slices(self.target)]
        restored[get_box_slices(self.source)] = _resample_to_box(crop, self.source)
        return restored

    def inverse_threshold(self, values: np.ndarray, threshold: float) -> np.ndarray:
        """Return `inverse_transform(values) >= threshold`, without allocating (H, W) floats."""
        mask = np.zeros(self.fov.shape, bool)
        resampled = _resample_to_box(values[get_box_slices(self.target)], self.source)
        np.greater_equal(resampled, threshold, out=mask[get_box_slices(self.source)])
        return mask

    def resize_source(self, factor: float) -> ResizeTransform:
        """Return the transform of a copy of the image whose size is multiplied by `factor`."""
        height, width = (max(1, round(side * factor)) for side in self.fov.shape)
        scale = np.divide((width, height), self.fov.shape[::-1])
        fov = replace(
            self.fov,
            contour=self.fov.contour * scale,
            diameter=self.fov.diameter * factor,
            shape=(height, width),
            edge_points=self.fov.edge_points * scale,
        )
        left, top, right, bottom = np.rint(np.tile(scale, 2) * self.source).astype(int).tolist()
        source = (
            min(left, width - 1),
            min(top, height - 1),
            max(right, left + 1),
            max(bottom, top + 1),
        )
        return replace(self, fov=fov, source=source)

    def forward_point(self, point: complex) -> complex:
        """Map the image's `point` x + iy into the frame."""
        return _map_point(point, self.source, self.target)

    def inverse_point(self, point: complex) -> complex:
        """Map the frame's `point` x + iy into the image."""
        return _map_point(point, self.target, self.source)

    def render_fov_mask(self) -> np.ndarray:
        """Return the field of view in the frame, as (h, w) uint8 0 and 1."""
        scale = np.divide(get_box_size(self.target), get_box_size(self.source))
        contour = (self.fov.contour - self.source[:2]) * scale + self.target[:2]
        mask, window = np.zeros(self.shape, np.uint8), get_box_slices(self.target)
        mask[window] = fill_contour(contour, self.shape)[window]
        return mask


class _LazyField[T]:
    """A dataclass field that is computed when first read, unless the constructor was given it."""

    def __init__(self, compute_value: Callable[[Any], T]) -> None:
        self._compute_value = compute_value

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return None  # type: ignore[return-value]  # the field's default
        if vars(instance)[self._name] is None:
            vars(instance)[self._name] = self._compute_value(instance)
        value: T = vars(instance)[self._name]
        return value

    def __set__(self, instance: object, value: T | None) -> None:
        vars(instance)[self._name] = value


def _compute_background(image: PreprocessedImage) -> np.ndarray:
    height, width = image.fov_mask.shape
    size = (width // BACKGROUND_STRIDE, height // BACKGROUND_STRIDE)
    sigma = _BACKGROUND_SIGMA * max(size) / image.zoom

    def blur_values(values: np.ndarray) -> np.ndarray:
        small = cv2.resize(values, size, interpolation=cv2.INTER_AREA).astype(np.float32)
        return cv2.GaussianBlur(small, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)

    # Dividing by the blurred mask keeps the outside from darkening the result at the boundary.
    coverage = blur_values(image.fov_mask * np.uint8(255))[..., None] / 255
    color = blur_values(cv2.copyTo(image.pixels, image.fov_mask))
    background: np.ndarray = color / np.maximum(coverage, 1e-3)
    return background


def _compute_contrast(image: PreprocessedImage) -> float:
    height, width = image.fov_mask.shape
    green = cv2.resize(image.background[..., 1], (width // 2, height // 2))
    ratios = np.abs(image.pixels[::2, ::2, 1] - green) / (green + _DARK_OFFSET)
    mask = np.ascontiguousarray(image.fov_mask[::2, ::2])
    return max(cv2.mean(np.minimum(ratios, 0.25), mask=mask)[0], 0.005)


@dataclass(frozen=True, eq=False)
class PreprocessedImage:
    """An image in a frame, with the statistics that normalize it.

    Attributes:
        pixels: (h, w, 3) uint8 RGB.
        fov_mask: (h, w) uint8, 1 inside the field of view.
        background: (h / 8, w / 8, 3) float32 blurred color; computed on demand if omitted.
        contrast: The mean absolute relative difference of green from `background`; likewise.
        zoom: `ResizeTransform.zoom`, which scales the blur of a computed `background`.
    """

    pixels: np.ndarray
    fov_mask: np.ndarray
    background: _LazyField[np.ndarray] = _LazyField(_compute_background)
    contrast: _LazyField[float] = _LazyField(_compute_contrast)
    zoom: float = 1.0

    @property
    def is_gray(self) -> bool:
        """Whether the field of view has no color, as in a red-free image."""
        grid = (slice(None, None, BACKGROUND_STRIDE),) * 2
        channel_ranges = np.ptp(self.pixels[grid][self.fov_mask[grid] > 0], axis=1)
        return bool(channel_ranges.sum() < 3 * len(channel_ranges))

    def find_flat_regions(self) -> np.ndarray:
        """Return (h, w) booleans: where green is constant over an area far wider than a vessel."""
        green, kernel = np.ascontiguousarray(self.pixels[::2, ::2, 1]), np.ones((21, 21), np.uint8)
        centers = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, kernel) == 0
        flat = cv2.dilate(centers.view(np.uint8) * self.fov_mask[::2, ::2], kernel)
        size = self.fov_mask.shape[::-1]
        return cv2.resize(flat, size, interpolation=cv2.INTER_NEAREST).view(bool)


def compute_transform(spec: InputSpec, fov: FieldOfView, zoom: float = 1.0) -> ResizeTransform:
    """Return the mapping of an image with `fov` into the frame of `spec`, scaled by `zoom`."""
    source: Box = (0, 0, fov.shape[1], fov.shape[0])
    if spec.kind == "field":
        source, size = fov.box, round(spec.size * zoom)
        width, height = (max(1, round(side * size / fov.diameter)) for side in get_box_size(source))
        # Rounding the box outward must not add another `spec.multiple` of padding.
        width, height = min(width, size), min(height, size)
    else:
        width, height = (spec.size, spec.size) if spec.kind == "resize" else get_box_size(source)
    min_size = spec.size if spec.kind == "pad" else 4 * spec.multiple
    frame_width, frame_height = (
        max(side, min_size) + -max(side, min_size) % spec.multiple for side in (width, height)
    )
    left, top = (frame_width - width) // 2, (frame_height - height) // 2
    target = left, top, left + width, top + height
    return ResizeTransform(fov, source, target, (frame_height, frame_width), zoom)


def preprocess_image(rgb: np.ndarray, transform: ResizeTransform) -> PreprocessedImage:
    """Map (H, W, 3) uint8 `rgb` into the frame of `transform`."""
    pixels, fov_mask = transform.forward(rgb), transform.render_fov_mask()
    return PreprocessedImage(pixels, fov_mask, zoom=transform.zoom)


def build_network_input(spec: InputSpec, image: PreprocessedImage) -> np.ndarray:
    """Return the (h, w, 3) float32 input of a network that has one input."""
    channels: slice | int = 1 if spec.channels == "g" else slice(len(spec.channels))
    values: np.ndarray = image.pixels[..., channels].astype(np.float32)
    if spec.normalise:
        size, background = values.shape[1::-1], image.background[..., channels]
        values -= cv2.resize(background, size)
        values *= cv2.resize(0.5 / (image.contrast * (background + _DARK_OFFSET)), size)
        np.clip(values, -_MAX_CONTRAST / 2, _MAX_CONTRAST / 2, out=values)
    else:
        values /= 255
    if spec.masks_background:
        values = cv2.copyTo(values, image.fov_mask)
    if spec.channels == "rg":
        return cv2.merge([values, values[..., 1]])
    return values if spec.channels == "rgb" else cv2.cvtColor(values, cv2.COLOR_GRAY2RGB)


def build_network_inputs(spec: InputSpec, image: PreprocessedImage) -> list[np.ndarray]:
    """Return each (h, w, C) float32 input of a network."""
    if spec.normalise == "decomposed":
        return list(normalize_frame(image.pixels, image.fov_mask))
    return [build_network_input(spec, image)]


def _map_point(point: complex, source: Box, target: Box) -> complex:
    offset = np.array([point.real, point.imag]) + 0.5 - source[:2]
    return complex(*(offset * get_box_size(target) / get_box_size(source) + target[:2] - 0.5))


def _resample_to_box(values: np.ndarray, box: Box, nearest: bool = False) -> np.ndarray:
    """Resample bilinearly to the size of `box`, averaging where that would skip pixels."""
    width, height = get_box_size(box)
    if nearest:
        return cv2.resize(values, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    # Repeated halving is several times as fast as INTER_AREA at a fractional ratio.
    level_count = max(0, int(np.log2(min(values.shape[1] / width, len(values) / height) * 1.4)))
    values = cv2.resize(values, (width << level_count, height << level_count))
    for level in reversed(range(level_count)):
        values = cv2.resize(values, (width << level, height << level), interpolation=cv2.INTER_AREA)
    return values
