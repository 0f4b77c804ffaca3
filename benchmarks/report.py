"""Time the report's first view of 100,000 rows in Chromium, with every column of `measure`."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from common import describe_machine
from playwright.sync_api import sync_playwright

import vasculum
from vasculum.reporting.html import write_page, write_table
from vasculum.reporting.manifest import PreviewCell
from vasculum.reporting.view_data import MAIN_COLUMNS

ROW_COUNT = 100_000
CHROMIUM_ARGUMENTS = ["--disable-background-networking", "--disable-component-update"]


def generate_rows(template: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield copies of the row `template`, with 10% noise on each number."""
    rng = np.random.default_rng(0)
    numbers = {name: value for name, value in template.items() if isinstance(value, float)}
    for index in range(ROW_COUNT):
        values = (rng.normal(1, 0.1, len(numbers)) * list(numbers.values())).round(5).tolist()
        name, preview = f"site/{index:06}", PreviewCell(1, 1, has_image=True)
        yield (
            template
            | dict(zip(numbers, values, strict=True))
            | {"image": f"{name}.jpg", "_name": name, "_picture": preview}
        )


def main() -> None:
    template = vasculum.measure(skimage.data.retina()).row
    with tempfile.TemporaryDirectory() as temporary_directory, sync_playwright() as playwright:
        directory, start_time = Path(temporary_directory), time.perf_counter()
        titles = ["image", *template, "_name", "_picture"]
        columns = write_table(directory / "report/table", titles, generate_rows(template))
        settings = {"kind": "results", "id": "", "caption": ""}
        write_page(directory / "index.html", settings | {"columns": columns, "main": MAIN_COLUMNS})
        seconds = time.perf_counter() - start_time
        print(f"{describe_machine()}\nWriting {len(columns)} columns: {seconds:.0f} s")

        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS
        ).new_page()
        start_time = time.perf_counter()
        page.goto((directory / "index.html").as_uri())
        page.wait_for_selector(".card")
        page.wait_for_selector(".histogram svg")
        print(f"First view of {ROW_COUNT:,} rows: {time.perf_counter() - start_time:.1f} s")


if __name__ == "__main__":
    main()
