"""The features of one image, and their serialization."""

import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vasculum.morphometry.schema import CellValue
from vasculum.reasons import Reason, get_code


@dataclass
class ImageFeatures:
    """What was measured in one image.

    Attributes:
        values: In pixels, by the names of `IMAGE_QUANTITIES`. A missing value has no key.
        notes: A `Reason` for missing values, and for any other remark that does not flag the row.
        warnings: Each `Reason` to flag the row.
        segments: The values of `SEGMENT_QUANTITIES` for each segment, if they were requested.
        vessel_widths: The values of `VESSEL_WIDTH_QUANTITIES` for each vessel that was considered
            for an equivalent, and its centerline `points` as lists [x, y], which are not exported.
        regions: The values of `REGION_QUANTITIES` for each region, if they were requested.
    """

    values: dict[str, CellValue] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    segments: list[dict[str, CellValue]] = field(default_factory=list)
    vessel_widths: list[dict[str, Any]] = field(default_factory=list)
    regions: list[dict[str, CellValue]] = field(default_factory=list)

    def add_values(self, **values: CellValue) -> None:
        """Store the `values` that are neither None nor NaN."""
        self.values |= drop_missing_values(values)

    def get_number(self, name: str) -> float:
        """Return the numeric value `name`, or NaN if it is missing."""
        return float(value) if isinstance(value := self.values.get(name), int | float) else math.nan

    def get_point(self, name: str) -> complex | None:
        """Return the landmark `name`, `disc` or `fovea`, as x + iy, or None if it is missing."""
        if f"{name}_x" not in self.values:
            return None
        return complex(self.get_number(f"{name}_x"), self.get_number(f"{name}_y"))

    def add_region_note(self, note: Reason, region_name: str) -> None:
        """Add "`note` in `region_name`", or append `region_name` to an existing such note."""
        prefix = f"{note} in "
        for index, existing in enumerate(self.notes):
            if existing.startswith(prefix):
                self.notes[index] = Reason(note.code, f"{existing}, {region_name}")
                return
        self.notes.append(Reason(note.code, prefix + region_name))

    def pack(self) -> tuple[bytes, bytes]:
        """Return two blobs of compressed JSON: everything but the segments, and the segments.

        In the first, `vessel_widths` and `regions` are a second zlib stream, and the vessels'
        `points` a third, so that a table decompresses and parses only what it needs.
        """
        reasons = ([[get_code(x), x] for x in group] for group in (self.notes, self.warnings))
        vessels = [dict(vessel) for vessel in self.vessel_widths]
        points = [vessel.pop("points", None) for vessel in vessels]
        parts = [self.values, *reasons], [vessels, self.regions], points
        return b"".join(map(_compress_json, parts)), _compress_json(self.segments)

    @classmethod
    def unpack(
        cls,
        image_blob: bytes,
        segments_blob: bytes = b"",
        with_details: bool = True,
        with_points: bool = True,
    ) -> ImageFeatures:
        """Invert `pack`.

        Without `segments_blob`, there are no segments; without `with_details`, no
        `vessel_widths` or `regions`; and without `with_points`, no `points` in `vessel_widths`.
        Version 0.1 stored no details, and no codes of reasons.

        Raises:
            zlib.error, ValueError, TypeError: If a blob is damaged.
        """
        (values, *groups), remainder = _decompress_json(image_blob)
        notes, warnings = ([x if isinstance(x, str) else Reason(*x) for x in g] for g in groups)
        segments = json.loads(zlib.decompress(segments_blob)) if segments_blob else []
        features = cls(values, notes, warnings, segments)
        if with_details and remainder:
            (features.vessel_widths, features.regions), remainder = _decompress_json(remainder)
            if with_points and remainder:
                curves, _ = _decompress_json(remainder)
                for vessel, points in zip(features.vessel_widths, curves, strict=True):
                    if points is not None:
                        vessel["points"] = points
        return features


def _decompress_json(blob: bytes) -> tuple[Any, bytes]:
    """Return the value in the first zlib stream of `blob`, and the bytes after that stream."""
    decompressor = zlib.decompressobj()
    text = decompressor.decompress(blob)
    if not decompressor.eof:
        raise ValueError("blob is truncated")
    return json.loads(text), decompressor.unused_data


def _compress_json(value: object) -> bytes:
    return zlib.compress(json.dumps(value).encode())


def drop_missing_values(values: Mapping[str, CellValue]) -> dict[str, CellValue]:
    """Return `values` without None and NaN, and with NumPy scalars converted to Python's."""
    return {
        name: value.item() if hasattr(value, "item") else value
        for name, value in values.items()
        if value is not None and value == value
    }
