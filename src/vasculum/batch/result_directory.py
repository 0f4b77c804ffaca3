"""The layout of a result directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vasculum.batch.database import DATABASE_FILE, ResultDatabase, open_database
from vasculum.errors import UsageError
from vasculum.outputs.registry import list_outputs
from vasculum.utils.filesystem import hash_bytes

# A layer is a subdirectory with one PNG for each image.
MASK_LAYERS = tuple(list_outputs("mask"))
RENDERED_LAYERS = ("probability", "overlay")  # both derive from the vessels
LAYERS = (*MASK_LAYERS, *RENDERED_LAYERS)

RESULTS_FILE, MEASUREMENTS_FILE, SEGMENTS_FILE = "results.csv", "measurements.csv", "segments.csv"
VESSEL_WIDTHS_FILE, REGIONS_FILE = "vessel_widths.csv", "regions.csv"
TABLE_FILES = (RESULTS_FILE, MEASUREMENTS_FILE, SEGMENTS_FILE, VESSEL_WIDTHS_FILE, REGIONS_FILE)
REPORT_DIRECTORY = "report"  # the page's previews and data
SUMMARY_DIRECTORY = "summary"
DETACHED_DIRECTORY = "detached-edits"  # edited masks whose photograph was replaced
COMPARISON_DIRECTORY, COMPARISON_TABLES = "comparison", ("changes.csv", "vessels.csv")
PAIRS_DIRECTORY = f"{COMPARISON_DIRECTORY}/pairs"
PAIR_FILE_PATTERN = r"([0-9a-f]{16})-([0-9a-f]{16})\.(json|webp)"  # the two images' tokens


@contextmanager
def open_measured_database(directory: Path) -> Iterator[ResultDatabase]:
    """Open the database of `directory`, or raise `UsageError` if it has no measurements."""
    if (directory / DATABASE_FILE).is_file():
        with open_database(directory) as database:
            if database.has_measurements():
                yield database
                return
    reason = "holds no measurements" if directory.exists() else "does not exist"
    raise UsageError(f"{directory} {reason}. Give the output directory (-o) of vasculum measure.")


def get_image_token(image: str) -> str:
    """Return what stands for `image` in the names of its pairs' files."""
    return hash_bytes(image.encode(errors="backslashreplace"))[:16]


def is_output_subdirectory(directory: Path) -> bool:
    """Return whether `directory` holds some run's outputs, which must not be read as inputs."""
    is_reserved = directory.name in (
        *LAYERS,
        REPORT_DIRECTORY,
        DETACHED_DIRECTORY,
        COMPARISON_DIRECTORY,
    )
    return is_reserved and (directory.parent / DATABASE_FILE).is_file()
