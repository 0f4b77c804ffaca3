"""The typed rows of a result directory's database."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from vasculum.morphometry.pixel_spacing import Scale
from vasculum.reasons import Reason
from vasculum.utils.filesystem import hash_bytes

# What the overlay of an image that may contain text shows; "" for any other image.
type OverlayMode = Literal["", "black", "unmasked"]

BLACK_OVERLAY_NOTE = Reason(
    "overlay_hidden",
    "the overlay omits the photograph, which may contain burned-in text; --show-unmasked shows it",
)
SUPPLIED_MODEL = ("your own masks", "masks")  # in place of a model's name and version


@dataclass(eq=False, slots=True)
class InputRecord:
    """One row's input file.

    Attributes:
        image: Its key, as the tables show it.
        name: The relative path of its file in each layer.
        root_id: Identifies its input root; see `input_roots`.
        path: Where it was last seen. None if this user's machine does not know the root.
        sha256: The content that the row's results and metadata belong to; "" until it is read.
        stat_signature: The file's signature when it last had that content.
    """

    image: str
    name: str
    root_id: str = ""
    path: Path | None = None
    sha256: str = ""
    stat_signature: str = ""

    @property
    def file_size(self) -> str:
        """The size in bytes, which starts the stat signature."""
        return self.stat_signature.partition(" ")[0]

    @property
    def content_id(self) -> str:
        """Identifies the content. It starts with `file_size`, to rule out files without hashing."""
        return f"{self.file_size}-{self.sha256[:16]}"


class SegmentationRecord(NamedTuple):
    """An image's row of `results.csv`. `layers` are those that are up to date on disk."""

    model: str
    model_version: str
    layers: tuple[str, ...]
    status: str
    message: str
    overlay_mode: OverlayMode = ""


@dataclass(frozen=True)
class Origin:
    """Where one output of one image came from.

    Attributes:
        kind: A model, `--masks`, or an edit in the result directory.
        version: The model's version, or the SHA-256 of the user's file.
        file_signature: While the user's file has this signature, it need not be hashed again.
        is_from_other_image: The edit predates the photograph. Only format version 1 allowed that.
    """

    kind: Literal["predicted", "supplied", "edited"]
    version: str
    file_signature: str = field(default="", compare=False)
    is_from_other_image: bool = False


class GridInputs(NamedTuple):
    """The user's scale and its `ScaleModifiers`."""

    microns_per_pixel: float | None
    axial_length: float | None
    disc_diameter_microns: float | None


class Provenance(NamedTuple):
    """What an image's measurements were computed from: a method, and an origin for each output.

    Attributes:
        grid: What sized the ETDRS grid; None if the regions were not requested.
    """

    method_version: int
    origins: Mapping[str, Origin]
    width_method: str = "mask"
    grid: GridInputs | None = None

    def to_json(self) -> str:
        """Return the stored form."""
        origins = {name: list(vars(origin).values()) for name, origin in self.origins.items()}
        return json.dumps([self.method_version, origins, *self[2:]])


@lru_cache(16)  # most rows have the same text
def parse_provenance(text: str) -> Provenance | None:
    """Return the inverse of `Provenance.to_json`, or None if `text` is empty or damaged."""
    try:
        method_version, stored_origins, *options = json.loads(text)
        origins = {name: Origin(*each) for name, each in stored_origins.items()}
        width_method, grid = options or ("mask", None)
        return Provenance(
            method_version, origins, width_method, GridInputs(*grid) if grid else None
        )
    except ValueError, TypeError, AttributeError:
        return None


class MeasurementRecord(NamedTuple):
    """An image's measurements in pixels.

    Attributes:
        provenance: None if it has never been measured with its present masks.
        error: Why the last attempt failed, or "".
        features: As `ImageFeatures.pack` returns them. They can outlast a failed attempt.
        segments: Likewise; empty unless they were requested.
    """

    provenance: Provenance | None
    error: str = ""
    features: bytes = b""
    segments: bytes = b""


DAMAGED_MEASUREMENT = MeasurementRecord(
    None, Reason("damaged_result", "its stored measurements are damaged; run measure")
)


class Annotation(NamedTuple):
    """What the user has stated about one photograph.

    Attributes:
        option_scale: From `--microns-per-pixel`.
        table_scale: From `--metadata`, which takes precedence.
        cells: The other cells of its `--metadata` row, by column title.
        replaced_digest: The `digest` of the photograph that previously had this path.
        is_damaged: Whether the stored cells were unreadable.
        disc_diameter_microns: From `--disc-diameter-microns`; one for the whole directory.
    """

    option_scale: float | None = None
    table_scale: float | None = None
    cells: Mapping[str, str] = {}
    replaced_digest: str = ""
    is_damaged: bool = False
    disc_diameter_microns: float | None = None

    @property
    def is_empty(self) -> bool:
        """Whether the user has stated nothing."""
        return not (self.scale or self.cells)

    @property
    def scales(self) -> tuple[float | None, float | None]:
        """`option_scale` and `table_scale`."""
        return self.option_scale, self.table_scale

    @property
    def scale(self) -> Scale | None:
        """The scale that applies."""
        if self.table_scale:
            return Scale(self.table_scale, "metadata")
        return Scale(self.option_scale, "option") if self.option_scale else None

    @property
    def digest(self) -> str:
        """A checksum of the table's row, too short to identify a name; "" if there is no row."""
        if not self.table_scale and not any(self.cells.values()):
            return ""
        return hash_bytes(json.dumps([self.table_scale, self.cells], sort_keys=True).encode())[:4]


def parse_annotation(
    option_scale: float | None,
    table_scale: float | None,
    cells: str | None,
    digest: str | None,
    disc_diameter_microns: float | None,
) -> Annotation:
    """Return the annotation in a database row, whose values are all None if there is none."""
    try:
        titled_cells = dict(json.loads(cells or "{}").items())
    except ValueError, AttributeError:
        return Annotation(
            option_scale, table_scale, is_damaged=True, disc_diameter_microns=disc_diameter_microns
        )
    return Annotation(
        option_scale, table_scale, titled_cells, digest or "", False, disc_diameter_microns
    )


class MeasuredImage(NamedTuple):
    """Everything that an image's row of `measurements.csv` is built from."""

    image: str
    measurement: MeasurementRecord
    annotation: Annotation
    overlay_mode: OverlayMode
