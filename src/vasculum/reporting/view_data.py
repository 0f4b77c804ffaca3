"""Lists the previews that the page needs, and builds its rows. Nothing here draws or writes."""

import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from vasculum.batch.csv_export import find_refused_scales, iter_image_rows, list_image_columns
from vasculum.batch.database import ResultDatabase
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.records import InputRecord, SegmentationRecord
from vasculum.datasets.loading import read_dataset
from vasculum.errors import UsageError
from vasculum.evaluation import FORMAT_VERSION
from vasculum.evaluation.formatting import format_protocol
from vasculum.evaluation.plots import get_error_directory_name
from vasculum.morphometry.records import ImageFeatures
from vasculum.pipeline import MEASURED_MASKS
from vasculum.reporting.layers import ERROR_LAYER
from vasculum.reporting.pairs import read_pairs
from vasculum.utils.storage import check_format_version

# Independent of the camera's resolution, so that outliers among them are meaningful.
MAIN_COLUMNS = (
    *("quality", "vessel_density", "fractal_dimension", "width_dd", "tortuosity_arc_chord"),
    *("crae_top4_dd", "crve_top4_dd", "avr_top4", "crae_b_dd", "crve_b_dd", "avr_b"),
    "cup_disc_ratio_vertical",
)
_MAIN_SCORES = (
    *("dice", "sensitivity", "precision", "cldice", "kind_accuracy"),
    *("hit_rate", "error_dd", "accuracy"),
)
DETAILS_COLUMN = "_details"  # what only the viewer draws
# The first two are `PreviewJob.name`, and the caller's description of it.
HIDDEN_COLUMNS = ("_name", "_picture", DETAILS_COLUMN)


class PreviewJob(NamedTuple):
    """The files that one row's previews are drawn from.

    Attributes:
        key: Identifies the row; in a result directory, its `image`.
        name: The previews' relative path, without a suffix.
        source_path: The photograph. None if this user's machine has not seen it.
        source_sha256: The photograph's checksum when it was segmented; "" in an evaluation.
        mask_paths: The existing mask files by output name, or an evaluation's error map.
    """

    key: str
    name: str
    source_path: Path | None
    source_sha256: str
    mask_paths: dict[str, Path]


class Stretch(NamedTuple):
    """The part of a vessel on which its width went into an equivalent, in pixels."""

    zone: str
    vessel_class: str
    rank: int
    width: float
    points: list[list[float]]


class PageTable(NamedTuple):
    """The page's columns, its rows (generated on demand), and the settings that describe them."""

    columns: list[str]
    rows: Iterator[dict[str, Any]]
    settings: dict[str, Any]


def list_preview_jobs(directory: Path, database: ResultDatabase) -> list[PreviewJob]:
    """Return a job for each image of a result directory that has masks. No other has previews."""
    store, jobs = MaskStore(directory, database), []
    for record in database.list_inputs():
        names = [name for name in MEASURED_MASKS if store.has_file(record, name)]
        if names and record.sha256 and database.get_segmentation(record.image):
            mask_paths = {name: store.get_path(record, name) for name in names}
            stem = record.name.removesuffix(".png")
            jobs.append(PreviewJob(record.image, stem, record.path, record.sha256, mask_paths))
    return jobs


class ResultView:
    """The rows of a result directory. Each method takes its store, whose database is open."""

    def __init__(self, store: MaskStore) -> None:
        self._has_measurements = store.database.has_measurements()
        self._refused_scales = find_refused_scales(store.database)
        self.pairs = read_pairs(store.directory)

    def build_table(self, store: MaskStore, pictures: Mapping[str, Any]) -> PageTable:
        """Return the table; `pictures` has the column `_picture` by `PreviewJob.key`."""
        database = store.database

        def generate_rows() -> Iterator[dict[str, Any]]:
            measured_rows = iter_image_rows(database, self._refused_scales)
            pending = next(measured_rows, None)
            for image, name, segmentation in database.iter_segmentations():  # both sorted by image
                measured: dict[str, Any] = {}
                while pending and pending["image"] <= image:
                    measured = pending if pending["image"] == image else measured
                    pending = next(measured_rows, None)
                row = self._complete_row(store, InputRecord(image, name), segmentation, measured)
                yield row | {"_picture": pictures.get(image)}

        named = list_image_columns(database) if self._has_measurements else ["status", "message"]
        return PageTable(
            list(dict.fromkeys(["image", *named, "model", *HIDDEN_COLUMNS])),
            generate_rows(),
            {"kind": "results", "main": MAIN_COLUMNS if self._has_measurements else ()},
        )

    def build_row(
        self, store: MaskStore, record: InputRecord, segmentation: SegmentationRecord
    ) -> dict[str, Any]:
        """Return one image's row, without `_picture`."""
        measured = next(iter_image_rows(store.database, self._refused_scales, record.image), {})
        return self._complete_row(store, record, segmentation, measured)

    def _complete_row(
        self,
        store: MaskStore,
        record: InputRecord,
        segmentation: SegmentationRecord,
        measured: Mapping[str, Any],
    ) -> dict[str, Any]:
        row = {key: getattr(segmentation, key) for key in ("status", "message", "model")}
        review = store.database.reviews.read_review(record.image)
        row |= measured or review.get_cells()
        is_checked = self._has_measurements and row["status"] != "failed"
        if is_checked and (reason := _explain_staleness(store, record)):
            row |= {"status": "flagged", "message": f"{reason}; run measure"}
        details = {
            "pairs": self.pairs.get(record.image, []),
            "stretches": list_stretches(store.database, record.image),
            "omittedPoints": review.corrections.omitted_vessels,
        }
        stem = record.name.removesuffix(".png")
        return row | {"image": record.image, "_name": stem, DETAILS_COLUMN: details}


def list_stretches(database: ResultDatabase, image: str) -> list[Stretch]:
    """Return the stretches of `image`, with few enough points to store for 100,000 images."""
    measurement = database.get_measurement(image)
    if not (measurement and measurement.features):
        return []
    try:
        rows = ImageFeatures.unpack(measurement.features).vessel_widths
    except zlib.error, ValueError, TypeError:
        return []  # its row reports the damage
    return [
        Stretch(row["zone"], row["vessel_class"], row["rank"], round(row["width"], 1), points)
        for row in rows
        if row["used"]
        for points in [[*row["points"][:-1:2], row["points"][-1]]]
    ]


def _explain_staleness(store: MaskStore, record: InputRecord) -> str:
    """Return why an image's measurements are not those of its current masks, or ""."""
    measurement = store.database.get_measurement(record.image)
    if not (measurement and measurement.provenance):
        return "it has not been measured"
    for name, origin in measurement.provenance.origins.items():
        if name in MEASURED_MASKS and store.has_changed(record, name, origin):
            return f"its {name} mask was edited after it was measured"
    return ""


class EvaluationView:
    """The previews and rows of the `scores.json` in an evaluation directory.

    Raises:
        UsageError: If the file is damaged, or has a later format version.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, path = directory, directory / "scores.json"
        try:
            evaluation = json.loads(path.read_bytes())
            check_format_version(path, evaluation["format_version"], FORMAT_VERSION)
            self._rows = [
                {"image": image["image"], "name": result["name"], "person": image["person"]}
                | image["fov"]
                | {"_name": f"{get_error_directory_name(result['name'])}/{image['image']}"}
                for result in evaluation["results"]
                for image in result["per_image"]
            ]
            self._score_names = list(evaluation["fov"]["pooled"])
            self._task = evaluation["protocol"]["task"]
            self._protocol = format_protocol(evaluation)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise UsageError(f"{path} is damaged. Run evaluate again.") from error

    def list_preview_jobs(self, dataset_directory: Path | None) -> list[PreviewJob]:
        """Return a job for each row, whose error map may not exist.

        Raises:
            UsageError: If `dataset_directory` is given, and lacks one of the images.
        """
        paths: dict[str, Path] = {}
        if dataset_directory:
            dataset = dataset_directory.is_dir() and read_dataset(dataset_directory, [self._task])
            paths = {each.name: each.image_path for each in dataset.examples} if dataset else {}
            if missing := [row["image"] for row in self._rows if row["image"] not in paths]:
                raise UsageError(
                    f"--dataset {dataset_directory} has no image {missing[0]}. Give the data set "
                    "that was evaluated."
                )
        return [
            PreviewJob(name, name, paths.get(row["image"]), "", {ERROR_LAYER: error_path})
            for row in self._rows
            for name in [row["_name"]]
            for error_path in [self._directory / "errors" / f"{name}.png"]
        ]

    def build_table(self, pictures: Mapping[str, Any]) -> PageTable:
        """Return the table; `pictures` has the column `_picture` by `PreviewJob.key`."""
        return PageTable(
            ["image", "status", "message", "name", "person", *self._score_names, *HIDDEN_COLUMNS],
            (row | {"status": "ok", "_picture": pictures.get(row["_name"])} for row in self._rows),
            {
                "kind": "scores",
                "caption": f"Scores inside the field of view. {self._protocol}",
                "main": [name for name in self._score_names if name in _MAIN_SCORES],
            },
        )
