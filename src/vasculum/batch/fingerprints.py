"""Finds photographs that are in a study twice, also after resizing or recompression.

A fingerprint has two parts, and two copies agree in both. A second photograph of an eye can come
close in either one, if the eye did not move or if the lighting did not change.

- A SimHash (Charikar 2002) of the detail: the signs of 512 pseudorandom sums over 65,536 pixels.
- 32 pseudorandom sums over a 16 x 16 thumbnail, which preserve differences in illumination.

Neither determines a picture: the first has one bit for 128 pixels, and the second no detail.
"""

import hashlib
from collections.abc import Mapping

import cv2
import numpy as np

FINGERPRINT = "fingerprint"  # a key of `ImageFeatures.values` that is not a column

_MAX_DIFFERING_BITS = 0.11  # a fraction; unrelated images differ in half
_MAX_RMS_DIFFERENCE = 0.55  # gray levels of the coarse thumbnail
_FINE_SIZE, _BIT_COUNT = 256, 512
_COARSE_SIZE, _SUM_COUNT, _STEPS_PER_LEVEL = 16, 32, 8
_BANDPASS_SIGMAS = (2, 6)  # pixels of the fine thumbnail
_RIM_MARGIN = 16  # likewise; the rim is the same in all photographs of a camera
_MAX_RESPONSE = 8.0  # gray levels; a reflex or a caption must not outweigh the vessels
_MIN_RESPONSE_RMS = 0.02  # gray levels; below it, the image is blank
_BAND_BYTE_COUNT = 3  # 2**24 keys, so that 100,000 different images seldom share one
_LAYOUT = np.dtype([("bits", "u1", _BIT_COUNT // 8), ("sums", "<i2", _SUM_COUNT)])

# Fingerprints are stored, and the streams of NumPy's generators may change between releases.
_RANDOM_WORDS = np.frombuffer(hashlib.shake_128(b"vasculum").digest(2 * _FINE_SIZE**2), "<u2")
_BIT_INDICES, _SIGNS = _RANDOM_WORDS % _BIT_COUNT, np.where(_RANDOM_WORDS >> 15, 1, -1)


def compute_fingerprint(rgb: np.ndarray, fov_mask: np.ndarray) -> str | None:
    """Return the hexadecimal fingerprint of (H, W, 3) uint8 `rgb`, or None if it has no detail."""
    size = _FINE_SIZE, _FINE_SIZE
    luma = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)  # what JPEG preserves best
    thumbnail = cv2.resize(luma.astype("f4"), size, interpolation=cv2.INTER_AREA)
    inside = cv2.resize(fov_mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    fine, coarse = (cv2.GaussianBlur(thumbnail, (0, 0), sigma) for sigma in _BANDPASS_SIGMAS)
    weights = (depth / _RIM_MARGIN - 1).clip(0, 1)
    detail = ((fine - coarse).clip(-_MAX_RESPONSE, _MAX_RESPONSE) * weights).ravel()
    if detail.std() < _MIN_RESPONSE_RMS:
        return None
    bits = np.packbits(np.bincount(_BIT_INDICES, detail * _SIGNS, _BIT_COUNT) > 0)
    levels = cv2.resize(thumbnail, (_COARSE_SIZE,) * 2, interpolation=cv2.INTER_AREA).ravel()
    projection = _SIGNS[: _SUM_COUNT * len(levels)].reshape(_SUM_COUNT, -1) / _COARSE_SIZE
    sums = np.rint(projection @ levels * _STEPS_PER_LEVEL)
    return np.array((bits, sums), _LAYOUT).tobytes().hex()


def find_duplicates(fingerprints: Mapping[str, str]) -> dict[str, str]:
    """Return the first key with the same photograph, for each later key of `fingerprints`.

    By locality-sensitive hashing: for each run of `_BAND_BYTE_COUNT` bytes of the SimHash, a
    fingerprint is compared only with the first and with the previous one that has the same run.
    """
    names = list(fingerprints)
    records = np.frombuffer(bytes.fromhex("".join(fingerprints.values())), _LAYOUT)
    indices, multipliers = np.arange(len(names)), 256 ** np.arange(_BAND_BYTE_COUNT)
    originals = indices.copy()
    for start in range(_BIT_COUNT // 8 - _BAND_BYTE_COUNT + 1):
        keys = records["bits"][:, start : start + _BAND_BYTE_COUNT] @ multipliers
        order = keys.argsort(kind="stable")
        is_repeat = np.diff(keys[order], prepend=-1) == 0
        first_positions = np.maximum.accumulate(np.where(is_repeat, 0, indices))
        for positions in (first_positions, indices - 1):
            later, earlier = order[is_repeat], order[positions[is_repeat]]
            is_new = earlier < originals[later]
            later, earlier = later[is_new], earlier[is_new]
            is_match = _match_fingerprints(records[later], records[earlier])
            originals[later[is_match]] = earlier[is_match]
    duplicate_indices = np.flatnonzero(originals < indices)
    for index in duplicate_indices:  # ascending, so that a copy of a copy names the original
        originals[index] = originals[originals[index]]
    return {names[index]: names[originals[index]] for index in duplicate_indices}


def _match_fingerprints(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    bit_fractions = np.bitwise_count(first["bits"] ^ second["bits"]).sum(axis=1) / _BIT_COUNT
    differences = (first["sums"].astype("f4") - second["sums"]) / _STEPS_PER_LEVEL
    is_match: np.ndarray = np.sqrt((differences**2).mean(axis=1)) <= _MAX_RMS_DIFFERENCE
    is_match &= bit_fractions <= _MAX_DIFFERING_BITS
    return is_match
