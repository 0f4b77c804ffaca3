"""`report/manifest.json`: the report's id, and what each image's previews were drawn from."""

import json
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from vasculum.utils.storage import check_format_version

MANIFEST_FILE = "manifest.json"
FORMAT_VERSION = 2


class PreviewRecord(BaseModel, frozen=True):
    """The state of one image's previews.

    Attributes:
        source_sha256: The checksum of the photograph that they belong to; "" if not yet known.
        preview_size: The `max_size` at which the photograph's preview was drawn; None without one.
        may_contain_text: `FundusImage.may_contain_text`, or None if that is not yet known.
        was_in_v1_report: Whether a version 1 report had this photograph under the same name. Only
            then does a mark set in that report, which is by name, apply to it.
        image_size: The photograph's full width and height.
        mask_names: The outputs whose layers were drawn.
        layer_signature: Changes whenever the layers and the thumbnail must be redrawn.
    """

    source_sha256: str = ""
    preview_size: int | None = None
    may_contain_text: bool | None = None
    was_in_v1_report: bool = False
    image_size: tuple[int, int] = (1, 1)
    mask_names: tuple[str, ...] = ()
    layer_signature: str = ""


class PreviewCell(NamedTuple):
    """A cell of the page's column `_picture`, which `assets/cells.js` reads by position."""

    width: int
    height: int
    has_image: bool
    mask_names: tuple[str, ...] = ()
    content_id: str | None = None
    is_withheld: bool = False
    was_in_v1_report: bool = False


class Manifest(BaseModel):
    """The contents of the file.

    Attributes:
        id: The key of the reader's marks in browser storage, so that they survive a move.
        records: By the `image` of each row that has previews.
    """

    format_version: int = FORMAT_VERSION
    id: str = Field(pattern=r"^\w+$")
    records: dict[str, PreviewRecord] = {}


def read_manifest(path: Path, fallback_id: str | None) -> Manifest:
    """Return the manifest at `path`; if it is missing or damaged, an empty one with `fallback_id`.

    Raises:
        UsageError: If it has a later format version.
    """
    try:
        content = json.loads(path.read_bytes())
        version = int(content.get("format_version", 1))
    except FileNotFoundError, ValueError, TypeError, AttributeError:
        content, version = {}, FORMAT_VERSION
    check_format_version(path, version, FORMAT_VERSION)
    try:
        return Manifest.model_validate(_migrate_v1(content) if version == 1 else content)
    except ValueError, KeyError, TypeError, AttributeError:
        return Manifest(id=fallback_id or uuid.uuid4().hex)


def _migrate_v1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 did not check for text, so `may_contain_text` stays unknown."""
    records = {
        image: {
            "source_sha256": record.get("source", ""),
            "preview_size": record.get("side"),
            "was_in_v1_report": True,
        }
        for image, record in content["records"].items()
        if record
    }
    return {"id": content["id"], "records": records}
