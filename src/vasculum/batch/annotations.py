"""Stores a call's scale and metadata, and withdraws scales that prove implausible."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

from vasculum.batch.csv_export import find_refused_scales
from vasculum.batch.erasure import (
    erase_from_comparison,
    erase_from_edited_tables,
    erase_from_report,
    erase_from_summary,
)
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.metadata import MetadataRow
from vasculum.batch.metadata_columns import rename_cells
from vasculum.errors import UsageError, format_errors
from vasculum.morphometry.pixel_spacing import Scale

logger = logging.getLogger(__name__)

_MAX_ERROR_COUNT = 10


class AnnotationUpdate:
    """One call's changes to the annotations of a result directory."""

    def __init__(self, store: MaskStore) -> None:
        self._store, self._database = store, store.database
        # For each scale of this call, its images with their previous option and table scales.
        self._previous_scales: dict[Scale, dict[str, tuple[float | None, float | None]]]
        self._previous_scales = defaultdict(dict)

    def apply_values(
        self,
        images: Iterable[str],
        scale: Scale | None,
        rows: Mapping[str, MetadataRow],
        overwrite: bool,
    ) -> None:
        """Store `scale` and `rows` for `images`, and erase the cells that they replace everywhere.

        With `overwrite`, a row is accepted even if it was also given for a replaced photograph.
        """
        if not scale and not rows:
            return
        changed, removed_cells, retained_titles = {}, {}, set[str]()
        for image in images:
            annotation = previous = self._database.get_annotation(image)
            if scale:
                annotation = annotation._replace(option_scale=scale.microns_per_pixel)
            if row := rows.get(image):
                digest = "" if overwrite else previous.replaced_digest
                annotation = annotation._replace(
                    table_scale=row.microns_per_pixel,
                    cells=row.cells,
                    replaced_digest=digest,
                    is_damaged=False,
                )
            elif rows:
                retained_titles.update(title for title, cell in previous.cells.items() if cell)
            if annotation.scale and (scale or row):
                self._previous_scales[annotation.scale][image] = previous.scales
            if annotation != previous:
                changed[image] = annotation
                current = rename_cells(annotation.cells)
                stored = rename_cells(previous.cells).items()
                if removed := {
                    title for title, cell in stored if cell and cell != current.get(title)
                }:
                    removed_cells[image] = removed

        new_cells = next(iter(rows.values())).cells if rows else {}
        if removed_cells:
            titles = set().union(*removed_cells.values()) - rename_cells(new_cells).keys()
            erase_from_report(self._store.directory)
            erase_from_comparison(self._store)
            erase_from_summary(self._store)
            erase_from_edited_tables(self._store, titles=titles, cells=removed_cells)
        for image, annotation in changed.items():
            self._database.set_annotation(image, annotation)
        self._database.commit()
        if removed_cells:
            self._database.erase_deleted_data()
        if titles := retained_titles - new_cells.keys():
            logger.warning(
                f"Photographs without a row keep the columns {', '.join(sorted(titles))} of an "
                "earlier table. To remove those, give each photograph a row."
            )

    def check_scales(self) -> None:
        """Raise `UsageError` if a scale of this call is implausible, restoring the earlier ones."""
        reasons = find_refused_scales(self._database) if self._previous_scales else {}
        if not (refused := [scale for scale in reasons if scale in self._previous_scales]):
            return
        for scale in refused:
            for image, (option_scale, table_scale) in self._previous_scales[scale].items():
                annotation = self._database.get_annotation(image)
                restored = annotation._replace(option_scale=option_scale, table_scale=table_scale)
                self._database.set_annotation(image, restored)
        self._database.commit()
        errors = [reasons[scale] for scale in refused[:_MAX_ERROR_COUNT]]
        raise UsageError(
            f"{format_errors('The scale is refused:', errors)}\nThe measurements are kept, without "
            "it. Check the unit; for several cameras, give each photograph's scale in a --metadata "
            "column microns_per_pixel."
        )
