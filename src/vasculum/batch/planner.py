"""Decides which images need work, and what each one's job computes."""

import logging
from collections.abc import Collection, Iterable, Mapping, Set
from pathlib import Path
from typing import NamedTuple

from vasculum.batch.compatibility import OVERWRITE_ADVICE, check_compatibility, resolve_width_method
from vasculum.batch.jobs import JobRequest
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.records import (
    SUPPLIED_MODEL,
    GridInputs,
    InputRecord,
    MeasurementRecord,
    Origin,
    Provenance,
    SegmentationRecord,
)
from vasculum.batch.result_directory import RENDERED_LAYERS
from vasculum.batch.settings import BatchSettings
from vasculum.errors import UsageError
from vasculum.morphometry import METHOD_VERSION
from vasculum.reasons import Reason
from vasculum.utils.progress import track_progress

logger = logging.getLogger(__name__)


class Job(NamedTuple):
    """A request for a worker, with what the run records once it has succeeded.

    Attributes:
        record: The image.
        request: What the worker receives.
        model: The name and version of the vessel model, or `SUPPLIED_MODEL`.
        layers: The layers that it brings up to date, including those that the user's files fill.
        provenance: What it measures from; None if it only segments.
    """

    record: InputRecord
    request: JobRequest
    model: tuple[str, str]
    layers: tuple[str, ...]
    provenance: Provenance | None


class JobPlanner:
    """Plans a call of `segment` or `measure` on one result directory.

    Args:
        store: The result directory, after `identity.reconcile_contents`.
        settings: The call's arguments.
        supplied_paths: Its `--masks`, by `image` and output name.
    """

    def __init__(
        self,
        store: MaskStore,
        settings: BatchSettings,
        supplied_paths: Mapping[str, dict[str, Path]],
    ) -> None:
        self._store, self._database = store, store.database
        self._settings, self._supplied_paths = settings, supplied_paths
        self._layers = settings.layers
        self._width_method = resolve_width_method(self._database, settings, supplied_paths)
        self._predicted_origins = {
            name: Origin("predicted", bundle.card.version)
            for name, bundle in settings.bundles.items()
        }
        self._model = (
            settings.bundles["vessels"].card.name,
            self._predicted_origins["vessels"].version,
        )

    def plan_jobs(
        self, inputs: Mapping[InputRecord, Path], unreadable: Set[InputRecord]
    ) -> tuple[list[Job], int]:
        """Return the jobs that `inputs` need, and how many of them are already done.

        The `unreadable` inputs get a job regardless, whose worker reports the reason.

        Raises:
            UsageError: If the directory would mix results, and `overwrite` is not set.
        """
        if not self._settings.overwrite:
            images = {record.image for record in inputs}
            if outdated := check_compatibility(
                self._database, self._settings, images, self._supplied_paths
            ):
                return [], self._accept_outdated_results(inputs, unreadable, outdated)
        jobs = []
        with track_progress("Checking results", len(inputs)) as advance_progress:
            for record, path in inputs.items():
                if job := self.plan_job(record, path, is_forced=record in unreadable):
                    jobs.append(job)
                advance_progress()
        self._database.commit()
        return jobs, len(inputs) - len(jobs)

    def plan_job(self, record: InputRecord, path: Path, is_forced: bool) -> Job | None:
        """Return the job of one image; None if it is done and not `is_forced`."""
        supplied_paths = self._supplied_paths.get(record.image, {})
        model = SUPPLIED_MODEL if "vessels" in supplied_paths else self._model
        segmentation = self._database.get_segmentation(record.image)
        is_segmented = bool(
            segmentation
            and not is_forced
            and segmentation.status != "failed"
            and segmentation.model_version == model[1]
            and self._has_layers(record, segmentation, self._layers)
        )
        if not self._settings.measurement:
            return None if is_segmented else self._create_job(record, path, model, None, None)

        measurement = self._database.get_measurement(record.image)
        previous = measurement.provenance if measurement else None
        origins = self._get_origins(record, self._predicted_origins, previous)
        provenance = Provenance(
            METHOD_VERSION, origins, self._width_method, self._get_grid(record, previous)
        )
        if (
            not (is_segmented and measurement and self._is_complete(measurement))
            or previous != provenance
        ):
            return self._create_job(record, path, model, provenance, measurement)
        if any(o.file_signature != previous.origins[n].file_signature for n, o in origins.items()):
            self._database.set_measurement(
                record.image, measurement._replace(provenance=provenance)
            )
        return None

    def _get_grid(self, record: InputRecord, previous: Provenance | None) -> GridInputs | None:
        """Return what sizes an image's ETDRS grid, if regions are requested or it has them."""
        settings = self._settings.measurement
        if not ((settings and settings.options.with_regions) or (previous and previous.grid)):
            return None
        from vasculum.batch.metadata_columns import get_scale_modifiers  # imports NumPy

        annotation = self._database.get_annotation(record.image)
        microns_per_pixel = annotation.scale.microns_per_pixel if annotation.scale else None
        return GridInputs(microns_per_pixel, *get_scale_modifiers(annotation))

    def _has_layers(
        self, record: InputRecord, segmentation: SegmentationRecord, layers: Collection[str]
    ) -> bool:
        rejected_mode = "black" if self._settings.show_unmasked else "unmasked"
        if "overlay" in layers and segmentation.overlay_mode == rejected_mode:
            return False
        return all(
            layer in segmentation.layers and self._store.has_file(record, layer)
            for layer in layers
            if layer != "probability" or segmentation.model_version != SUPPLIED_MODEL[1]
        )

    def _is_complete(self, measurement: MeasurementRecord) -> bool:
        needs_segments = (
            self._settings.measurement and self._settings.measurement.options.with_segments
        )
        return not measurement.error and bool(measurement.segments or not needs_segments)

    def _get_origins(
        self, record: InputRecord, predicted: Mapping[str, Origin], previous: Provenance | None
    ) -> dict[str, Origin]:
        """Return the `predicted` origins, with those of the user's masks in their place."""
        origins, supplied_paths = dict(predicted), self._supplied_paths.get(record.image, {})
        for name in self._settings.masks:
            previous_origin = previous.origins.get(name) if previous else None
            if origin := self._store.get_user_origin(
                record, name, supplied_paths.get(name), previous_origin
            ):
                origins[name] = origin
        return origins

    def _create_job(
        self,
        record: InputRecord,
        path: Path,
        model: tuple[str, str],
        provenance: Provenance | None,
        previous: MeasurementRecord | None,
    ) -> Job:
        store, settings = self._store, self._settings.measurement
        origins = provenance.origins if provenance else {}
        supplied_paths = self._supplied_paths.get(record.image, {})
        edited_paths = {
            name: store.get_path(record, name)
            for name, origin in origins.items()
            if origin.kind == "edited"
        }
        # What an earlier run rendered is rendered again, so that it cannot go stale.
        layers = [*self._settings.masks] + [
            layer
            for layer in RENDERED_LAYERS
            if layer in self._layers
            or (store.has_file(record, layer) and store.was_written(f"{layer}/{record.name}"))
        ]
        if "vessels" in supplied_paths and "probability" in layers:
            layers.remove("probability")
        in_place = {
            name
            for name, supplied_path in supplied_paths.items()
            if supplied_path.resolve() == store.get_path(record, name).resolve()
        }
        request = JobRequest(
            source_path=path,
            layers=tuple(x for x in layers if x not in edited_paths and x not in in_place),
            supplied_paths=supplied_paths,
            edited_paths=edited_paths,
            is_measured=bool(settings),
            with_segments=bool(
                settings and (settings.options.with_segments or (previous and previous.segments))
            ),
            width_method=self._width_method,
            grid=provenance.grid if provenance else None,
            show_unmasked=self._settings.show_unmasked,
            warnings=tuple(
                Reason(
                    "edit_outdated",
                    f"your {name} mask was edited on an earlier version of the photograph",
                )
                for name, origin in origins.items()
                if origin.is_from_other_image
            ),
            corrections=self._database.reviews.read_review(record.image).corrections,
        )
        return Job(record, request, model, tuple(layers), provenance)

    def _accept_outdated_results(
        self, records: Iterable[InputRecord], unreadable: Set[InputRecord], description: str
    ) -> int:
        """Return how many `records` have results, or raise `UsageError` if one needs new ones."""
        done_count = 0
        for record in records:
            segmentation = self._database.get_segmentation(record.image)
            if segmentation and segmentation.status == "failed":
                continue  # a retry could succeed, and so mix the results
            if record in unreadable or not self._has_intact_results(record, segmentation):
                raise UsageError(
                    f"{record.image} needs new results, but the output directory holds "
                    f"{description}. Choose another one. {OVERWRITE_ADVICE}"
                )
            done_count += 1
        self._database.commit()
        logger.warning(
            f"The output directory holds {description}. They are kept as they are, and failed "
            f"images are not retried. {OVERWRITE_ADVICE}"
        )
        return done_count

    def _has_intact_results(
        self, record: InputRecord, segmentation: SegmentationRecord | None
    ) -> bool:
        """Return whether an image is done, if the models and the method are disregarded."""
        if not segmentation:
            return False
        if not self._settings.measurement:
            return self._has_layers(record, segmentation, self._layers)
        measurement = self._database.get_measurement(record.image)
        if not (measurement and self._is_complete(measurement) and measurement.provenance):
            return False
        if self._get_grid(record, measurement.provenance) != measurement.provenance.grid:
            return False
        stored = measurement.provenance.origins
        predicted = {name: origin for name, origin in stored.items() if origin.kind == "predicted"}
        layers = [layer for layer in self._layers if layer in stored or layer in RENDERED_LAYERS]
        is_unchanged = self._get_origins(record, predicted, measurement.provenance) == stored
        return is_unchanged and self._has_layers(record, segmentation, layers)
