"""Converts pixels from an embedded ICC profile to sRGB, in which the models were trained."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_SRGB_TOLERANCE = 2  # in levels of 255; vendors' sRGB profiles differ from each other by rounding
_BLOCK_ROWS = 256


def convert_to_srgb(rgb: np.ndarray, icc_profile: bytes | None) -> None:
    """Convert (H, W, 3) uint8 `rgb` in place. An sRGB or unusable profile changes nothing."""
    if icc_profile and (transform := _build_transform(icc_profile, "RGB")):
        for start in range(0, len(rgb), _BLOCK_ROWS):  # to avoid full-size copies
            block = rgb[start : start + _BLOCK_ROWS]
            block[:] = transform.apply(Image.fromarray(block))


def convert_cmyk(cmyk: np.ndarray, icc_profile: bytes | None) -> np.ndarray:
    """Return (H, W, 4) uint8 ink amounts as (H, W, 3) uint8 sRGB."""
    image = Image.frombytes("CMYK", cmyk.shape[1::-1], cmyk.tobytes())
    transform = _build_transform(icc_profile, "CMYK") if icc_profile else None
    return np.array(transform.apply(image) if transform else image.convert("RGB"))


@lru_cache(maxsize=8)
def _build_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None if the profile is sRGB, invalid or for another `mode`: viewers ignore those."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(icc_profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        colors = np.mgrid[:256:17, :256:17, :256:17].reshape(3, 16, -1).T.astype(np.uint8)
        converted = np.asarray(transform.apply(Image.fromarray(colors)))
        if np.abs(converted.astype(int) - colors).max() <= _SRGB_TOLERANCE:
            return None
    return transform
