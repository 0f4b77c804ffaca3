"""Thins a mask to lines of one pixel (Guo and Hall 1989).

scikit-image's `skeletonize` erases a diagonal bar of even width altogether. Its `thin` gives the
same result as this module, but visits one pixel at a time, where each operation here handles 64.
"""

import numpy as np

_WORD_BITS = 64


def skeletonize_mask(mask: np.ndarray) -> np.ndarray:
    """Return the skeleton, as (H, W) uint8 0 and 1, of a mask whose outermost pixels are zero."""
    packed = np.packbits(mask, axis=1, bitorder="little")
    words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view("<u8")
    is_changed = True
    while is_changed:
        is_changed = False
        for rotation in (0, 4):  # the second subiteration is the first, rotated by 180°
            neighbors = _shift_neighbors(words)
            deleted = words[1:-1] & _find_deletable(neighbors[rotation:] + neighbors[:rotation])
            words[1:-1] ^= deleted
            is_changed |= bool(deleted.any())
    return np.unpackbits(words.view(np.uint8), axis=1, count=mask.shape[1], bitorder="little")


def _shift_neighbors(words: np.ndarray) -> list[np.ndarray]:
    """Return the inner rows' eight neighbors, counterclockwise from the east."""
    east, west = words >> 1, words << 1
    east.ravel()[:-1] |= words.ravel()[1:] << (_WORD_BITS - 1)
    west.ravel()[1:] |= words.ravel()[:-1] >> (_WORD_BITS - 1)
    return [
        east[1:-1], east[:-2], words[:-2], west[:-2], west[1:-1], west[2:], words[2:], east[2:]
    ]  # fmt: skip


def _find_deletable(neighbors: list[np.ndarray]) -> np.ndarray:
    """Return the bits whose `neighbors` meet the three conditions of Guo and Hall."""
    sides, corners = neighbors[::2], neighbors[1::2]
    first_pairs = [side | corner for side, corner in zip(sides, corners, strict=True)]
    second_pairs = [corner | sides[(index + 1) % 4] for index, corner in enumerate(corners)]
    a, b, c, d = (~side & pair for side, pair in zip(sides, second_pairs, strict=True))
    has_one_component = (a | b | c | d) & ~_find_at_least_two(a, b, c, d)
    is_enclosed = first_pairs[0] & second_pairs[0]
    for pair in first_pairs[1:] + second_pairs[1:]:
        is_enclosed &= pair
    has_two_or_three = (
        _find_at_least_two(*first_pairs) & _find_at_least_two(*second_pairs) & ~is_enclosed
    )
    is_kept_side = (second_pairs[0] | ~corners[3]) & sides[0]
    deletable: np.ndarray = has_one_component & has_two_or_three & ~is_kept_side
    return deletable


def _find_at_least_two(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    bits: np.ndarray = (a & b) | (c & d) | ((a | b) & (c | d))
    return bits
