"""FundusNet's `Normalization` module in OpenCV and NumPy, for inference without PyTorch."""

from typing import NamedTuple

import cv2
import numpy as np

BACKGROUND_STRIDE = 8
_DARK_OFFSET = 0.04 * 255  # in gray levels; limits the noise gain in dark channels
_KERNEL = cv2.getGaussianKernel(19, 3.2, cv2.CV_32F)
_MIN_COVERAGE = 1e-3
_MIN_CONTRAST = 0.005
_MAX_CONTRAST = 0.25
_MAX_OUTPUT = 6.0
_BLOCK_SIZE = 48 * 1024  # float32 values per block of rows, so that a block stays in the L2 cache


class NetworkInputs(NamedTuple):
    """FundusNet's inputs, as contiguous float32 arrays with channels last.

    Attributes:
        image: (h, w, 3) local contrast.
        background: (h / 8, w / 8, 4) log background color, and the field's coverage.
    """

    image: np.ndarray
    background: np.ndarray


def normalize_frame(pixels: np.ndarray, field: np.ndarray) -> NetworkInputs:
    """Split a frame into local contrast and background.

    Args:
        pixels: (h, w, 3) uint8 RGB, where `h` and `w` are multiples of 8.
        field: (h, w) uint8, nonzero inside the field of view. As in the PyTorch module, a pixel
            that is 0 in all channels counts as outside.

    Returns:
        The network's two inputs.

    Raises:
        ValueError: If `pixels` or `field` has another shape or dtype.
    """
    _check_arguments(pixels, field)
    height, width = field.shape
    masked = cv2.copyTo(pixels, field)
    inside = cv2.bitwise_not(cv2.inRange(masked, (0, 0, 0), (0, 0, 0)))
    row_count = max(1, _BLOCK_SIZE // (3 * width * BACKGROUND_STRIDE)) * BACKGROUND_STRIDE
    blocks = [slice(top, top + row_count) for top in range(0, height, row_count)]

    color = np.concatenate([_average_pool(masked[rows]) for rows in blocks])
    coverage = np.concatenate([_average_pool(inside[rows]) for rows in blocks])[..., None] / 255
    blurred_coverage = np.maximum(_blur_plane(coverage[..., 0]), _MIN_COVERAGE)
    background = _blur_plane(color) / blurred_coverage[..., None] + _DARK_OFFSET
    area = max(float(coverage.mean()), _MIN_COVERAGE)

    # `image` is updated in place: upsampled background, relative difference, compressed contrast.
    image = cv2.resize(background, (width, height), interpolation=cv2.INTER_LINEAR)
    contrast_sum = 0.0
    for rows in blocks:
        ratio = masked[rows].astype(np.float32)
        ratio += _DARK_OFFSET
        ratio /= image[rows]
        ratio -= 1
        image[rows] = 0
        cv2.copyTo(ratio, inside[rows], image[rows])
        green = np.abs(cv2.extractChannel(image[rows], 1))
        contrast_sum += cv2.sumElems(cv2.threshold(green, _MAX_CONTRAST, 0, cv2.THRESH_TRUNC)[1])[0]
    gain = 0.5 / max(contrast_sum / (height * width * area), _MIN_CONTRAST)
    for rows in blocks:
        _compress_contrast(image[rows], gain)

    mean_color = np.array(cv2.mean(color)[:3], np.float32) / area
    log_background = np.log(background / (mean_color + _DARK_OFFSET))
    return NetworkInputs(image, np.concatenate([2 * log_background * coverage, coverage], axis=2))


def _check_arguments(pixels: np.ndarray, field: np.ndarray) -> None:
    if pixels.dtype != np.uint8 or field.dtype != np.uint8:
        raise ValueError(f"pixels and field must be uint8, not {pixels.dtype} and {field.dtype}")
    if field.ndim != 2 or pixels.shape != (*field.shape, 3):
        raise ValueError(
            f"pixels must be (h, w, 3) and field (h, w), not {pixels.shape} and {field.shape}"
        )
    if any(side == 0 or side % BACKGROUND_STRIDE for side in field.shape):
        raise ValueError(
            f"height and width must be positive multiples of {BACKGROUND_STRIDE}, not {field.shape}"
        )


def _average_pool(values: np.ndarray) -> np.ndarray:
    """Return the float32 mean of each 8 x 8 cell of uint8 values, without rounding."""
    cells = values.reshape(-1, BACKGROUND_STRIDE, *values.shape[1:])
    row_means = cells.sum(axis=1, dtype=np.uint16).astype(np.float32) / BACKGROUND_STRIDE
    size = (values.shape[1] // BACKGROUND_STRIDE, len(row_means))
    return cv2.resize(row_means, size, interpolation=cv2.INTER_AREA)


def _blur_plane(values: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(values, -1, _KERNEL, _KERNEL, borderType=cv2.BORDER_CONSTANT)


def _compress_contrast(ratio: np.ndarray, gain: float) -> None:
    """Replace `ratio` in place by `x / sqrt(1 + |x| / 2)`, clipped, for `x = gain * ratio`."""
    divisor = np.abs(ratio)
    divisor *= 0.5 / gain
    divisor += 1 / gain**2
    ratio /= np.sqrt(divisor, out=divisor)
    np.clip(ratio, -_MAX_OUTPUT, _MAX_OUTPUT, out=ratio)
