"""Draws an evaluation's previews: each error map as a layer, over its photograph if given."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from vasculum.errors import ImageError
from vasculum.reporting.layers import ERROR_LAYER, encode_layer
from vasculum.reporting.manifest import PreviewRecord
from vasculum.reporting.previews import THUMBNAIL_SIZE, PreviewWriter, load_photograph, write_jpeg
from vasculum.reporting.subsampling import read_subsampled_pixels
from vasculum.reporting.view_data import PreviewJob
from vasculum.utils.filesystem import write_atomic
from vasculum.visualization import downscale_image, mask_background

_LEGEND_ASPECT_RATIO = 24  # of the strip that `evaluate` appends below an error map


def write_error_previews(writer: PreviewWriter, job: PreviewJob) -> PreviewRecord | None:
    """Write the files of one row of an evaluation. Return None if it has no error map."""
    with suppress(ImageError):
        if (path := job.mask_paths[ERROR_LAYER]).is_file():
            return _write_files(writer, job, *_read_error_map(path, writer.max_size))
    return None


def _read_error_map(path: Path, max_size: int) -> tuple[np.ndarray, tuple[int, int]]:
    """Return the map without its legend as RGB of at most `max_size` pixels, and its full size."""
    pixels, (width, file_height) = read_subsampled_pixels(path, max_size)
    height = file_height - max(1, width // _LEGEND_ASPECT_RATIO)
    if pixels.ndim != 3 or height < 1:
        raise ImageError("it is not an error map")
    return downscale_image(pixels[: len(pixels) * height // file_height], max_size), (width, height)


def _write_files(
    writer: PreviewWriter, job: PreviewJob, errors: np.ndarray, size: tuple[int, int]
) -> PreviewRecord:
    # Downscaling has mixed the colors with black, which becomes transparency.
    alpha = errors.max(axis=2, keepdims=True)
    colors = cv2.divide(errors, alpha.repeat(3, axis=2), scale=255)
    layer = encode_layer(np.dstack([colors, alpha]))
    write_atomic(writer.directory / ERROR_LAYER / f"{job.name}.png", layer)

    image = load_photograph(job.source_path, writer.max_size)
    may_contain_text = bool(image and image.may_contain_text)
    record = PreviewRecord(
        image_size=size, mask_names=(ERROR_LAYER,), may_contain_text=may_contain_text
    )
    thumbnail = errors
    if image and not writer.is_withheld(record):
        masked = mask_background(image.rgb, image.fov_mask)
        preview = cv2.resize(masked, errors.shape[1::-1], interpolation=cv2.INTER_AREA)
        write_jpeg(writer.get_preview_path(job), preview)
        record = record.model_copy(update={"preview_size": writer.max_size})
        thumbnail = cv2.add(cv2.multiply(preview, ~alpha.repeat(3, axis=2), scale=1 / 255), errors)
    write_jpeg(writer.get_thumbnail_path(job), downscale_image(thumbnail, THUMBNAIL_SIZE))
    return record
