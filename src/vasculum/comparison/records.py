"""What a worker receives for one pair, and what it returns."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

MASK_NAMES = ("vessels", "arteries-veins")

type Row = dict[str, str | float | int | None]


class ImageFiles(NamedTuple):
    """One photograph of a pair.

    Attributes:
        source_path: Where it was last seen, if that is known.
        sha256: The content that the masks belong to.
        mask_paths: By each of `MASK_NAMES`.
        fov_diameter: In pixels.
    """

    source_path: Path | None
    sha256: str
    mask_paths: dict[str, Path]
    fov_diameter: float


class PairResult(BaseModel):
    """What follows from a pair's masks and photographs.

    Attributes:
        digest: A checksum of all that it was computed from.
        reason_codes: Keys of `REASONS`.
        detail: An addition to their messages.
        values: The numeric cells of its row in `changes.csv`.
        vessels: The cells of its rows in `vessels.csv`.
        has_picture: Whether a picture was drawn.
    """

    digest: str = ""
    reason_codes: list[str] = []
    detail: str = ""
    values: Row = {}
    vessels: list[Row] = []
    has_picture: bool = False
