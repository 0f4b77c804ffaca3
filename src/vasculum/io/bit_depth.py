"""Reduces samples of any depth to 8 bits."""

import numpy as np

from vasculum.errors import ImageError


def convert_to_uint8(pixels: np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    """Return (H, W) or (H, W, C) `pixels` as uint8. Floats range from 0 to 1 unless they exceed 2.

    Args:
        pixels: Integers or floats.
        bit_depth: The bits per sample that the file states; see `resolve_bit_depth`.

    Raises:
        ImageError: If a value is negative, NaN, or needs more than 16 bits.
    """
    if pixels.dtype == np.uint8:
        return pixels
    min_value, max_value = float(pixels.min()), float(pixels.max())
    if not (min_value > -0.5 and max_value < 2**16):
        raise ImageError(
            f"pixel values range from {min_value:g} to {max_value:g}; "
            "expected 0 to 1, or 8 to 16 bits"
        )
    if pixels.dtype.kind == "f":
        pixels = pixels.clip(0, 1) * 255 if max_value <= 2 else pixels.clip(0, 2**16 - 1)
        pixels = np.rint(pixels, out=pixels).astype(np.uint16)
    shifted = pixels >> (resolve_bit_depth(pixels, int(max_value), bit_depth) - 8)
    return shifted.clip(0, 255, out=shifted).astype(np.uint8)


def resolve_bit_depth(pixels: np.ndarray, max_value: int, stated_depth: int | None) -> int:
    """Return how many bits, from 8 to 16, the integer `pixels` use.

    `stated_depth` is used if it can hold `max_value`. Files state 16 for any data in 16-bit
    words, so in that case, and if none is stated, the bright pixels decide.
    """
    if stated_depth and stated_depth < 16 and max_value < 2**stated_depth:
        return max(stated_depth, 8)
    max_depth = _count_bits(max_value)
    sample = pixels[::7, ::7].astype(np.int32)
    sample = sample[sample > 0]
    if max_depth == 8 or not len(sample):
        return max_depth
    if not (sample % 257).any() or not (sample % 256).any():  # 8 bits, widened to 16
        return 16
    # A hot pixel or burned-in text may use all 16 bits, where the image has 12.
    typical_depth = _count_bits(float(np.percentile(sample, 98)))
    return typical_depth if typical_depth <= max_depth - 4 else max_depth


def invert_samples(pixels: np.ndarray, stated_depth: int | None) -> np.ndarray:
    """Return the negative of unsigned integer `pixels`, within the bits that they use."""
    white = 2 ** resolve_bit_depth(pixels, int(pixels.max()), stated_depth) - 1
    return white - np.minimum(pixels, white)


def _count_bits(value: float) -> int:
    return next((bits for bits in (8, 10, 12, 14) if value < 2**bits), 16)
