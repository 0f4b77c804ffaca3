"""Draws the picture that alternates between the two photographs of a pair."""

import io

import cv2
import numpy as np
from PIL import Image

from vasculum.comparison.registration import QuadraticTransform
from vasculum.transforms.image import FundusImage
from vasculum.visualization import downscale_image, mask_background

PICTURE_SIZE = 1024

_FRAME_MILLISECONDS = 600
_GRID_SIZE = 256  # the transform is smooth, so it is interpolated between this many samples a side


def draw_flicker(
    baseline: FundusImage, follow_up: FundusImage, transform: QuadraticTransform
) -> bytes:
    """Return an animated WebP of the area that both fields show, in the baseline's frame.

    Args:
        baseline: At its full size, as `transform` expects.
        follow_up: Likewise. Its colors are scaled to the baseline's, so that exposure stays still.
        transform: From the baseline to the follow-up.
    """
    first, first_fov = _reduce_image(baseline)
    second, second_fov = _reduce_image(follow_up)
    height, width = baseline.fov.shape
    steps = (np.arange(_GRID_SIZE) + 0.5) / _GRID_SIZE
    grid = transform.map_positions((steps * width - 0.5) + 1j * (steps * height - 0.5)[:, None])
    scale = second.shape[1] / follow_up.fov.shape[1]
    coordinates = (np.dstack([grid.real, grid.imag]) + 0.5) * scale - 0.5
    coordinates = cv2.resize(coordinates.astype(np.float32), first.shape[1::-1])
    warped = cv2.remap(second, coordinates, None, cv2.INTER_LINEAR)
    shared = first_fov & cv2.remap(second_fov, coordinates, None, cv2.INTER_NEAREST)
    gains = np.divide(cv2.mean(first, shared)[:3], np.maximum(cv2.mean(warped, shared)[:3], 1))
    frames = [
        Image.fromarray(mask_background(frame, shared))
        for frame in (first, cv2.transform(warped, np.diag(gains)))
    ]
    frames[0].save(
        content := io.BytesIO(),
        "WEBP",
        save_all=True,
        append_images=frames[1:],
        duration=_FRAME_MILLISECONDS,
        quality=88,
        method=0,
    )
    return content.getvalue()


def _reduce_image(image: FundusImage) -> tuple[np.ndarray, np.ndarray]:
    """Return the masked photograph within `PICTURE_SIZE`, and its field as zeros and ones."""
    masked = mask_background(image.rgb, image.fov_mask)
    fov = image.fov_mask.view(np.uint8)
    return downscale_image(masked, PICTURE_SIZE), downscale_image(fov, PICTURE_SIZE)
