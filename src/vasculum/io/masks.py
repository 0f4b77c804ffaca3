"""Reads masks and probability maps, and infers how their values encode the foreground."""

import io
from pathlib import Path

import cv2
import numpy as np

from vasculum.errors import ImageError
from vasculum.io.files import read_file
from vasculum.io.limits import check_size
from vasculum.io.readers import read_pixels

_MAX_CLASS_INDEX = 9  # values up to this are classes, such as 1 for arteries and 2 for veins
_LEVEL_TOLERANCE = 0.1  # of the value range: closer values differ by noise or compression
_MIN_LEVEL_AREA = 0.01  # of the foreground
_KERNEL = np.ones((3, 3), np.uint8)


def read_mask(path: Path) -> np.ndarray:
    """Return a file as (H, W) booleans: 0/1, 0/255, palette, 1-bit, RGB or anti-aliased.

    Raises:
        ImageError: If it cannot be decoded, or its levels are ambiguous.
    """
    return binarize_mask(max_over_channels(read_array(path)))


def read_array(path: Path) -> np.ndarray:
    """Return the (H, W) or (H, W, 3) values of an image or `.npy` file, or raise `ImageError`."""
    return _read_npy(path) if path.suffix.lower() == ".npy" else read_pixels(path)


def max_over_channels(values: np.ndarray) -> np.ndarray:
    """Return (H, W) or (H, W, 3) `values` as (H, W), in which any pure color counts as white."""
    if values.ndim == 2:
        return values
    red, green, blue = cv2.split(values)
    return cv2.max(cv2.max(red, green), blue)


def binarize_mask(values: np.ndarray) -> np.ndarray:
    """Return where (H, W) `values` exceed half their maximum, or hold a class index.

    Raises:
        ImageError: If that threshold would drop a region with a level of its own.
    """
    min_value, max_value = values.min(), values.max()
    if max_value == min_value:  # empty or full; a palette's black may be 3, not 0
        return np.full(values.shape, max_value == 1 or max_value > 127)
    if has_class_indices(values, max_value):
        return values > min_value
    is_float = values.dtype.kind == "f"
    threshold = max_value / 2 if is_float else max_value // 2
    mask = values > threshold
    if np.count_nonzero(values > min_value) == np.count_nonzero(mask):
        return mask
    if not is_float and (values == 1).any() and np.array_equal(values > 1, values == max_value):
        raise _create_levels_error([0, 1, max_value])
    if (levels := _find_levels(values)) and levels[0] <= threshold:
        raise _create_levels_error(sorted({min_value, *levels, max_value}))
    return mask


def is_binary_mask(values: np.ndarray, is_lossy: bool) -> bool:
    """Return whether (H, W) `values` are a mask, with at most a trace of gray, not probabilities.

    Args:
        values: Finite integers or floats.
        is_lossy: Whether they come from a format whose compression blurs edges.
    """
    min_value, max_value = values.min(), values.max()
    if has_class_indices(values, max_value) and min_value == 0:
        return True
    white = 1 if values.dtype.kind == "f" or max_value == 1 else 255
    if min_value < 0 or min_value > 0.05 * white or max_value < 0.95 * white:
        return bool(values.dtype.kind != "f" and min_value == 0 and not (values % max_value).any())
    if is_lossy:  # compression perturbs black and white, but leaves little between them
        min_value, max_value = 64, 191
    white_count = np.count_nonzero(values >= max_value)
    gray_count = values.size - white_count - np.count_nonzero(values <= min_value)
    return bool(gray_count <= 0.01 * white_count)


def decode_disc_mask(pixels: np.ndarray) -> np.ndarray:
    """Return the (H, W) optic disc of a binary mask, or of one with a level for rim and cup each.

    Raises:
        ImageError: If `pixels` has more levels, or two that are not nested.
    """
    return _split_disc_and_cup(pixels)[0]


def decode_cup_mask(pixels: np.ndarray) -> np.ndarray:
    """Return the (H, W) optic cup of a mask that `decode_disc_mask` accepts."""
    return _split_disc_and_cup(pixels)[1]


def mask_to_uint8(mask: np.ndarray) -> np.ndarray:
    """Return booleans as uint8 0 and 255."""
    return mask.view(np.uint8) * np.uint8(255)


def has_class_indices(values: np.ndarray, max_value: float) -> bool:
    """Return whether `values`, whose maximum is `max_value`, are classes and not gray levels."""
    return values.dtype.kind != "f" and max_value <= _MAX_CLASS_INDEX


def remove_short_components(mask: np.ndarray, min_length: float) -> np.ndarray:
    """Return `mask` without the components whose half perimeter is under `min_length` pixels."""
    if not min_length:
        return mask
    pixels = mask.astype(np.uint8)
    # Contours are found several times as fast as labeled components.
    contours, hierarchy = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, contour in enumerate(contours):
        if hierarchy[0, index, 3] < 0 and cv2.arcLength(contour, closed=True) < 2 * min_length:
            cv2.drawContours(pixels, [contour], 0, (0,), cv2.FILLED)
    return pixels.view(bool)


def check_label_coverage(label: Path | str, coverage: float, max_coverage: float = 0.6) -> None:
    """Raise `ImageError` if `coverage`, a fraction of the field of view, exceeds `max_coverage`."""
    if coverage > max_coverage:
        raise ImageError(
            f"{label} marks {coverage:.0%} of the field, so it is a field mask or inverted; "
            "it should be white on black"
        )


def check_same_size(size: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Raise `ImageError` if a mask's (width, height) `size` is not its image's, `expected`."""
    if size != expected:
        raise ImageError(
            f"it is {size[0]} x {size[1]}, but its photograph is {expected[0]} x {expected[1]}"
        )


def _read_npy(path: Path) -> np.ndarray:
    content = read_file(path)
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False).squeeze()
    except (ValueError, EOFError, MemoryError) as error:  # the header may state any shape
        raise ImageError("not a NumPy array of numbers; save it with numpy.save") from error
    if array.ndim != 2 or array.dtype.kind not in "buif" or not array.size:
        raise ImageError(f"expected one number per pixel, not {array.dtype} of shape {array.shape}")
    check_size(array.shape[1], array.shape[0])
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def _find_levels(values: np.ndarray) -> list[float]:
    """Return the values above the minimum that fill regions, unlike those of a soft edge."""
    min_value = float(values.min())
    tolerance = _LEVEL_TOLERANCE * (float(values.max()) - min_value)
    foreground = values > min_value + tolerance
    left, top, width, height = cv2.boundingRect(foreground.view(np.uint8))
    if not width:  # NaN
        return []
    window = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    crop = values[window] if values.dtype == np.uint8 else values[window].astype(np.float32)
    is_flat = foreground[window] & (cv2.morphologyEx(crop, cv2.MORPH_GRADIENT, _KERNEL) == 0)
    candidates, counts = np.unique_counts(crop[is_flat])
    levels = np.sort(candidates[counts > _MIN_LEVEL_AREA * np.count_nonzero(foreground)])
    return levels[np.diff(levels.astype(float), prepend=-np.inf) > tolerance].tolist()


def _split_disc_and_cup(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the disc and the cup, which are the same mask if `pixels` has one level."""
    is_color = pixels.ndim == 3 and pixels.dtype == np.uint8
    # Luminance separates pure colors, whose maxima are equal.
    values = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if is_color else max_over_channels(pixels)
    is_inverted = values[0, 0] == values[-1, -1] == values.max()  # REFUGE's background is white
    contrast = values.max() - values if is_inverted else values
    levels = _find_levels(contrast)
    if len(levels) < 2:
        return (mask := binarize_mask(max_over_channels(pixels))), mask
    background = float(contrast.min())
    if len(levels) == 2:
        disc = contrast > (background + levels[0]) / 2
        upper = contrast > (levels[0] + levels[1]) / 2
        # Opening removes the soft edge of the upper level, which passes through the lower one.
        lower = cv2.morphologyEx((disc & ~upper).view(np.uint8), cv2.MORPH_OPEN, _KERNEL)
        hulls = [cv2.convexHull(cv2.findNonZero(part)) for part in (lower, upper.view(np.uint8))]
        inner, outer = sorted(hulls, key=cv2.contourArea)
        if cv2.pointPolygonTest(outer, inner.reshape(-1, 2).mean(axis=0).tolist(), False) > 0:
            return disc, lower.view(bool) if inner is hulls[0] else upper
    stored = [float(values.max()) - v if is_inverted else v for v in (background, *levels)]
    raise _create_levels_error(sorted(stored))


def _create_levels_error(levels: list[float]) -> ImageError:
    names = [f"{level:g}" for level in levels]
    return ImageError(
        f"the mask has the levels {', '.join(names[:-1])} and {names[-1]}; "
        "save the foreground as one value and everything else as 0"
    )
