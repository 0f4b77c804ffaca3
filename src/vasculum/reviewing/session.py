"""The state of a running review: the page's table, the open image, and each image's history."""

import threading
import zlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from vasculum.batch.mask_store import MaskStore
from vasculum.batch.records import InputRecord
from vasculum.batch.result_directory import open_measured_database
from vasculum.batch.reviews import Decision
from vasculum.inference.predictor import Predictor
from vasculum.pipeline import MEASURED_MASKS
from vasculum.reporting.html import convert_cell, encode_table, render_page
from vasculum.reporting.manifest import PreviewCell
from vasculum.reporting.view_data import DETAILS_COLUMN, ResultView, list_stretches
from vasculum.reviewing import changes
from vasculum.reviewing.changes import RefusalError
from vasculum.reviewing.edit_state import History, read_edit_state, write_edited_masks
from vasculum.reviewing.editor import ImageEditor
from vasculum.reviewing.measuring import Remeasurer
from vasculum.reviewing.pictures import PictureSource, find_boxes
from vasculum.reviewing.storage import ReviewStorage
from vasculum.utils.filesystem import PathLike, get_stat_signature, hash_bytes

type Row = dict[str, Any]

_UNREACHABLE_MESSAGE = "The photograph has moved or changed, so it cannot be edited. Run measure."


class StaleRevisionError(Exception):
    """The image has changed since the tab that sent a change last saw it."""


class ReviewSession:
    """Serves and changes the rows of a result directory. `vasculum.review` describes the arguments.

    Attributes:
        storage: The directory.
        pictures: Its photographs.
        records: Its inputs by the page's `_name`. No other input's files are ever read.
        chunks: The table's scripts by file name, compressed with zlib.
        pair_pictures: The relative paths of `compare`'s pictures.
    """

    def __init__(
        self,
        directory: Path,
        grader: str,
        show_unmasked: bool = False,
        model: PathLike | None = None,
        output_models: Mapping[str, PathLike | None] = {},
    ) -> None:
        self.storage, self.pictures = ReviewStorage(directory), PictureSource(show_unmasked)
        self._directory, self._grader = directory.resolve(), grader
        self._histories: dict[tuple[str, str], History] = {}  # by `image` and its checksum
        self._changed_rows: dict[str, Row] = {}
        self._editor: tuple[str, ImageEditor] | None = None  # and its photograph's checksum
        self._editor_lock = threading.Lock()
        with open_measured_database(directory) as database:
            store = MaskStore(directory, database)
            self._remeasurer = Remeasurer(database, model, output_models)
            self._view = ResultView(store)
            self._load_table(store)
        self._predictor = Predictor(self._remeasurer.bundles)
        self.storage.write_tables()  # a killed review may have left them behind the database

    def render_page(self) -> str:
        """Return the page, with the rows that have changed since the table was encoded."""
        rows = [(self._indices[image], row) for image, row in self._changed_rows.copy().items()]
        return render_page(self._settings | {"updatedRows": rows}, is_review=True)

    def resolve_path(self, relative_path: str) -> Path:
        """Return a file's path, or raise `RefusalError` if a link leads out of the directory."""
        if not (path := (self._directory / relative_path).resolve()).is_relative_to(
            self._directory
        ):
            raise RefusalError(f"{relative_path} lies outside the result directory.")
        return path

    def read_row(self, image: str) -> Row:
        """Return the present row of `image`, with the `_details` that editing needs."""
        with self.storage.open_store() as store:
            return self._build_row(store, self._get_record(store, image))

    def prepare_editor(self, image: str) -> None:
        """Run the network on `image`, so that its first edit is as fast as the others."""
        with self._editor_lock:
            with self.storage.open_store() as store:
                record = self._get_record(store, image)
                self._check_editable(store, record)
                state = read_edit_state(store, record)
            prediction = self._load_editor(record).get_prediction(state)
            for name in MEASURED_MASKS:
                prediction[name]

    def apply_change(self, request: changes.ChangeRequest) -> Row:
        """Store a change, and return the image's new row.

        Raises:
            StaleRevisionError: If the image is no longer at the request's revision.
            RefusalError: If the change is impossible.
            ImageError: If it gives an invalid mask.
        """
        with self._editor_lock, self.storage.open_store() as store:
            record = self._get_record(store, request.image)
            if request.revision != _get_revision(store, record):
                raise StaleRevisionError
            if isinstance(request.change, changes.DecisionChange):
                self._store_decision(store, record, request.change)
            else:
                self._store_edit(store, record, request.change)
            self.storage.schedule_tables()
            row = self._build_row(store, record)
            self._changed_rows[record.image] = row | {DETAILS_COLUMN: None}
        return row

    def _load_table(self, store: MaskStore) -> None:
        images = [image for image, _, _ in store.database.iter_segmentations()]
        self._indices = {image: index for index, image in enumerate(images)}
        records = [each for each in store.database.list_inputs() if each.image in self._indices]
        self.records = {record.name.removesuffix(".png"): record for record in records}
        self.chunks: dict[str, bytes] = {}
        paths = (pair["picture"] for pairs in self._view.pairs.values() for pair in pairs)
        self.pair_pictures = set(filter(None, paths))

        def store_chunk(name: str, script: str) -> None:
            if name.startswith("column"):  # single rows come from `read_row`
                self.chunks[name] = zlib.compress(script.encode(), level=1)

        cells = {r.image: PreviewCell(1, 1, True) for r in records if store.has_file(r, "vessels")}
        table = self._view.build_table(store, cells)
        columns = encode_table(table.columns, table.rows, store_chunk, store.directory)
        for column in columns:
            column["empty"] &= column["name"] not in ("review", "review_reason", "review_grader")
        names = {"title": self._directory.name, "grader": self._grader}
        self._settings = table.settings | names | {"caption": "", "columns": columns}

    def _get_record(self, store: MaskStore, image: str) -> InputRecord:
        records = store.database.list_inputs(image) if image in self._indices else []
        if not (records and store.database.get_segmentation(image)):
            raise RefusalError(f"The result directory has no image {image}.")
        self.records[records[0].name.removesuffix(".png")] = records[0]  # `measure` may have run
        return records[0]

    def _build_row(self, store: MaskStore, record: InputRecord) -> Row:
        segmentation = store.database.get_segmentation(record.image)
        assert segmentation
        row = self._view.build_row(store, record, segmentation)
        paths, history = _list_mask_paths(store, record), self._get_history(store, record)
        refusal = self._explain_refusal(store, record)
        row[DETAILS_COLUMN] |= {
            "revision": _get_revision(store, record),
            "versions": {name: _hash_text(get_stat_signature(x)) for name, x in paths.items()},
            "boxes": find_boxes(paths),
            "laterality": history.current.corrections.laterality,
            "actions": [] if refusal else history.list_actions(),
            "refusal": refusal,
        }
        row["_picture"] = self.pictures.describe_preview(record, paths) if paths else None
        return {name: convert_cell(cell) for name, cell in row.items()}

    def _explain_refusal(self, store: MaskStore, record: InputRecord) -> str:
        refusal = self._remeasurer.explain_refusal(store.database, record.image)
        return refusal or ("" if self.pictures.load_image(record) else _UNREACHABLE_MESSAGE)

    def _check_editable(self, store: MaskStore, record: InputRecord) -> None:
        if refusal := self._explain_refusal(store, record):
            raise RefusalError(refusal)

    def _get_history(self, store: MaskStore, record: InputRecord) -> History:
        """Return an image's history, which starts anew if another process has edited it."""
        state = read_edit_state(store, record)
        history = self._histories.get((record.image, record.sha256))
        return history if history and history.current == state else History(state)

    def _load_editor(self, record: InputRecord) -> ImageEditor:
        if not self._editor or self._editor[0] != record.sha256:
            if not (image := self.pictures.load_image(record)):
                raise RefusalError(_UNREACHABLE_MESSAGE)
            self._editor = record.sha256, ImageEditor(self._predictor.predict(image))
        return self._editor[1]

    def _store_decision(
        self, store: MaskStore, record: InputRecord, change: changes.DecisionChange
    ) -> None:
        reviews, verdict = store.database.reviews, change.verdict
        review = reviews.read_review(record.image)
        decision = verdict and Decision(verdict, change.reason, self._grader, _format_now())
        reviews.write_review(
            record.image, replace(review, decision=decision, revision=review.revision + 1)
        )
        store.database.commit()

    def _store_edit(
        self, store: MaskStore, record: InputRecord, change: changes.HistoryChange | changes.Edit
    ) -> None:
        self._check_editable(store, record)
        editor, history = self._load_editor(record), self._get_history(store, record)
        before = history.current
        previous = editor.get_prediction(before)
        previous_masks = {
            name: previous[name] for name in MEASURED_MASKS if name not in before.pngs
        }
        if isinstance(change, changes.HistoryChange):
            history = history.apply_action(change.type)
        else:
            stretches = list_stretches(store.database, record.image)
            history = history.append_state(editor.apply_edit(before, change, stretches))
        prediction = editor.get_prediction(history.current)
        masks = {name: prediction[name] for name in MEASURED_MASKS}  # raises before any write
        unchanged_masks = [
            name
            for name, mask in previous_masks.items()
            if store.has_file(record, name) and np.array_equal(mask, masks[name])
        ]
        review = store.database.reviews.read_review(record.image)
        review = replace(
            review,
            corrections=history.current.corrections,
            revision=review.revision + 1,
            editor=self._grader,
            edit_time=_format_now(),
        )
        write_edited_masks(store, record, before, history.current)
        self._histories[record.image, record.sha256] = history
        self._remeasurer.remeasure_image(store, record, prediction, review, unchanged_masks)


def _list_mask_paths(store: MaskStore, record: InputRecord) -> dict[str, Path]:
    names = (name for name in MEASURED_MASKS if store.has_file(record, name))
    return {name: store.get_path(record, name) for name in names}


def _get_revision(store: MaskStore, record: InputRecord) -> str:
    """Return a value that changes with the photograph, its review, and any of its mask files."""
    signatures = [get_stat_signature(path) for path in _list_mask_paths(store, record).values()]
    revision = store.database.reviews.read_review(record.image).revision
    return _hash_text(repr([record.sha256, revision, signatures]))


def _hash_text(text: str) -> str:
    return hash_bytes(text.encode())[:16]


def _format_now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
