"""Keeps each image's files in `report/` up to date: its preview, mask layers and thumbnail."""

import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from vasculum.errors import ImageError
from vasculum.io.discovery import split_suffix
from vasculum.io.readers import read_image
from vasculum.outputs.registry import get_mask_output, list_outputs
from vasculum.reporting.layers import ERROR_LAYER, draw_layer, encode_layer
from vasculum.reporting.manifest import PreviewRecord
from vasculum.reporting.subsampling import read_subsampled_pixels
from vasculum.reporting.view_data import PreviewJob
from vasculum.transforms.image import FundusImage
from vasculum.utils.filesystem import get_stat_signature, write_atomic
from vasculum.visualization import downscale_image, draw_overlay, mask_background

_PREVIEW_DIRECTORY = "photographs"
_THUMBNAIL_DIRECTORY = "thumbnails"
THUMBNAIL_SIZE = 320
_MIN_THUMBNAIL_ALPHA = 70  # a pixel that vessels cover this much is drawn as a vessel
_DICOM_SUFFIXES = ("", ".dcm", ".dicom")
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 88)

type PreviewTask = tuple[PreviewJob, PreviewRecord]


@dataclass(frozen=True)
class PreviewWriter:
    """Writes previews under `directory`.

    Attributes:
        max_size: The most pixels on a preview's longer side.
        show_unmasked: Whether to preview photographs that may contain burned-in text.
    """

    directory: Path
    max_size: int
    show_unmasked: bool = False

    def validate_record(self, job: PreviewJob, record: PreviewRecord | None) -> PreviewRecord:
        """Return what still holds of an image's stored `record`."""
        if record is None or record.source_sha256 not in (job.source_sha256, ""):
            return PreviewRecord(source_sha256=job.source_sha256)
        if not record.source_sha256:
            return record.model_copy(update={"source_sha256": job.source_sha256})
        if record.preview_size and not self.get_preview_path(job).is_file():
            return record.model_copy(update={"preview_size": None})
        return record

    def is_withheld(self, record: PreviewRecord) -> bool:
        """Return whether the photograph must not be shown."""
        return bool(record.may_contain_text) and not self.show_unmasked

    def is_current(self, job: PreviewJob, record: PreviewRecord) -> bool:
        """Return whether `update_files` would have nothing to do."""
        return self._is_preview_current(record) and self._are_layers_current(job, record)

    def update_files(self, task: PreviewTask) -> PreviewRecord:
        """Redraw what is out of date for a job and its validated record; return the new record.

        A photograph that has moved or changed keeps the preview that it has.
        """
        job, record = task
        if not self._is_preview_current(record):
            record = self._update_preview(job, record)
        if not record.preview_size:
            self.get_preview_path(job).unlink(missing_ok=True)
        return record if self._are_layers_current(job, record) else self._write_layers(job, record)

    def remove_other_files(self, tasks: Iterable[PreviewTask]) -> None:
        """Delete every preview file and directory that none of `tasks` uses."""
        used_paths: set[str] = set()
        for job, record in tasks:
            paths = [f"{name}/{job.name}.png" for name in record.mask_names]
            paths.append(f"{_THUMBNAIL_DIRECTORY}/{job.name}.jpg")
            if record.preview_size:
                paths.append(f"{_PREVIEW_DIRECTORY}/{job.name}.jpg")
            used_paths.update(map(_normalize_path, paths))
        for name in (_PREVIEW_DIRECTORY, _THUMBNAIL_DIRECTORY, ERROR_LAYER, *list_outputs("mask")):
            for parent, _, file_names in (self.directory / name).walk(top_down=False):
                prefix = parent.relative_to(self.directory).as_posix()
                for file_name in file_names:
                    if _normalize_path(f"{prefix}/{file_name}") not in used_paths:
                        (parent / file_name).unlink()
                if not os.listdir(parent):
                    parent.rmdir()

    def _is_preview_current(self, record: PreviewRecord) -> bool:
        expected_size = None if self.is_withheld(record) else self.max_size
        return record.may_contain_text is not None and record.preview_size == expected_size

    def _are_layers_current(self, job: PreviewJob, record: PreviewRecord) -> bool:
        is_unchanged = record.layer_signature == self._get_layer_signature(job, record)
        return is_unchanged and self.get_thumbnail_path(job).is_file()

    def _get_layer_signature(self, job: PreviewJob, record: PreviewRecord) -> str:
        masks = (f"{name} {get_stat_signature(path)}" for name, path in job.mask_paths.items())
        return " ".join([str(self.max_size), str(record.preview_size), *masks])

    def _update_preview(self, job: PreviewJob, record: PreviewRecord) -> PreviewRecord:
        without_preview = record.model_copy(update={"preview_size": None})
        if self.is_withheld(record):
            return without_preview
        if image := load_photograph(job.source_path, self.max_size, job.source_sha256):
            return self._write_preview(job, record, image, self.max_size)
        if record.may_contain_text is not None or not record.preview_size:
            return record
        # A version 1 preview was never checked for text, and its photograph is out of reach. The
        # preview's pixels can be checked instead, but not what a DICOM header said of them.
        if split_suffix(job.key)[1].lower().removesuffix(".gz") in _DICOM_SUFFIXES:
            return record if self.show_unmasked else without_preview
        if image := load_photograph(self.get_preview_path(job), self.max_size):
            return self._write_preview(job, record, image, min(self.max_size, record.preview_size))
        return without_preview

    def _write_preview(
        self, job: PreviewJob, record: PreviewRecord, image: FundusImage, preview_size: int
    ) -> PreviewRecord:
        changes = {"may_contain_text": bool(image.may_contain_text), "layer_signature": ""}
        record = record.model_copy(update=changes | {"preview_size": None})
        if self.is_withheld(record):
            return record
        masked = mask_background(image.rgb, image.fov_mask)
        write_jpeg(self.get_preview_path(job), downscale_image(masked, self.max_size))
        return record.model_copy(update={"preview_size": preview_size})

    def _write_layers(self, job: PreviewJob, record: PreviewRecord) -> PreviewRecord:
        signature = self._get_layer_signature(job, record)
        sizes: dict[str, tuple[int, int]] = {}
        vessels = None
        for name, path in job.mask_paths.items():
            try:
                pixels, size = read_subsampled_pixels(path, self.max_size)
                mask = get_mask_output(name).decode(pixels)
            except ImageError:
                continue
            sizes[name], layer = size, draw_layer(name, mask, self.max_size)
            write_atomic(self.directory / name / f"{job.name}.png", encode_layer(layer))
            if name == "vessels":
                vessels = layer[..., 3]
        preview = None
        if record.preview_size:
            with suppress(ImageError):
                preview = read_image(self.get_preview_path(job), max_size=THUMBNAIL_SIZE).rgb
        write_jpeg(self.get_thumbnail_path(job), thumbnail := draw_thumbnail(preview, vessels))
        image_size = next(iter(sizes.values()), thumbnail.shape[1::-1])
        return record.model_copy(
            update={
                "image_size": image_size,
                "mask_names": tuple(sizes),
                "layer_signature": signature,
            }
        )

    def get_preview_path(self, job: PreviewJob) -> Path:
        """Return the path of the photograph's preview."""
        return self.directory / _PREVIEW_DIRECTORY / f"{job.name}.jpg"

    def get_thumbnail_path(self, job: PreviewJob) -> Path:
        """Return the path of the thumbnail."""
        return self.directory / _THUMBNAIL_DIRECTORY / f"{job.name}.jpg"


def _normalize_path(path: str) -> str:
    """Return `path` in a form that survives file systems that alter case or Unicode forms."""
    return unicodedata.normalize("NFC", path).casefold()


def load_photograph(path: Path | None, max_size: int, sha256: str = "") -> FundusImage | None:
    """Decode `path` at about `max_size` pixels. None if it is unreadable, or lacks `sha256`."""
    with suppress(OSError, ImageError):
        if path and path.is_file():
            decoded = read_image(path, max_size=max_size)
            if sha256 in ("", decoded.sha256):
                return FundusImage(decoded.rgb, decoded.metadata)
    return None


def draw_thumbnail(rgb: np.ndarray | None, vessels: np.ndarray | None) -> np.ndarray:
    """Return a small RGB picture of a masked photograph and its uint8 `vessels`, of any size."""
    thumbnail = (
        np.zeros((1, 1, 3), np.uint8) if rgb is None else downscale_image(rgb, THUMBNAIL_SIZE)
    )
    if vessels is None:
        return thumbnail
    mask = downscale_image(vessels, THUMBNAIL_SIZE) > _MIN_THUMBNAIL_ALPHA
    return draw_overlay(cv2.resize(thumbnail, mask.shape[::-1]), mask, np.ones_like(mask))


def encode_jpeg(rgb: np.ndarray) -> bytes:
    """Return (H, W, 3) uint8 as a JPEG file."""
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG_OPTIONS)[1].tobytes()


def write_jpeg(path: Path, rgb: np.ndarray) -> None:
    """Write (H, W, 3) uint8 to `path`."""
    write_atomic(path, encode_jpeg(rgb))
