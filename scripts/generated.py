"""Keep the generated part of a page up to date. With --check, only fail if it is not."""

import sys
from pathlib import Path

from vasculum.utils.filesystem import write_atomic

ROOT = Path(__file__).parent.parent


def update_page(page: str, text: str) -> None:
    """Replace all that follows the running script's mark in a page under docs/."""
    path = ROOT / "docs" / page
    mark = f"<!-- {_get_script_name()} writes all that follows. -->\n\n"
    update_file(path, path.read_text("utf-8").partition(mark)[0] + mark + text)


def update_file(path: Path, text: str) -> None:
    """Write `text` to `path`, unless the file already holds it."""
    if path.is_file() and path.read_text("utf-8") == text:
        return
    if "--check" in sys.argv:
        raise SystemExit(f"{path} is out of date. Run {_get_script_name()}.")
    write_atomic(path, text)


def _get_script_name() -> str:
    return f"scripts/{Path(sys.argv[0]).name}"
