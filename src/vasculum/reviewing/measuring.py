"""Remeasures an edited image with the models, the planner and the recording of `measure`."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from vasculum.batch.database import ResultDatabase
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.planner import JobPlanner
from vasculum.batch.processing import process_prediction
from vasculum.batch.recording import record_result
from vasculum.batch.records import InputRecord
from vasculum.batch.reviews import Review
from vasculum.batch.settings import BatchSettings, MeasurementSettings
from vasculum.inference.predictor import Prediction
from vasculum.models.repository import (
    DEFAULT_MODEL,
    ModelBundle,
    list_bundled_models,
    open_bundle,
    select_bundles,
)
from vasculum.morphometry import METHOD_VERSION
from vasculum.morphometry.options import MeasurementOptions
from vasculum.pipeline import MEASURED_MASKS, MEASURED_OUTPUTS
from vasculum.utils.filesystem import PathLike


class Remeasurer:
    """Remeasures the images of one result directory.

    Args:
        database: The directory's.
        model: The model that it was measured with; by default, the bundled one that it names.
        output_models: Other models by output name, as `select_bundles` takes them.
    """

    def __init__(
        self,
        database: ResultDatabase,
        model: PathLike | None,
        output_models: Mapping[str, PathLike | None],
    ) -> None:
        stored_names = [name for name, _ in database.list_vessel_models()]
        names = (f"bundled:{name}" for name in stored_names if name in list_bundled_models())
        primary = open_bundle(model or next(names, DEFAULT_MODEL))
        self.bundles: dict[str, ModelBundle] = select_bundles(
            MEASURED_OUTPUTS, primary, output_models
        )
        # An edited mask does not name its model, but the same mask of other images does.
        self._stored_versions = {
            name: origin.version
            for _, provenance in database.iter_provenances()
            for name, origin in provenance.origins.items()
            if origin.kind == "predicted"
        }

    def explain_refusal(self, database: ResultDatabase, image: str) -> str:
        """Return why remeasuring `image` would mix results or lose a file, or ""."""
        measurement, segmentation = (
            database.get_measurement(image),
            database.get_segmentation(image),
        )
        if not (measurement and measurement.provenance and segmentation and segmentation.layers):
            return "This image has no measurements, so it cannot be edited."
        method_version, origins = measurement.provenance[:2]
        if any(origin.kind == "supplied" for origin in origins.values()):
            return "This image was measured from --masks. Correct those files, and run measure."
        if method_version != METHOD_VERSION or origins.keys() != self.bundles.keys():
            return "Another version of vasculum measured this. To edit it, run measure --overwrite."
        versions = self._stored_versions | {"vessels": segmentation.model_version}
        versions |= {
            name: each.version for name, each in origins.items() if each.kind == "predicted"
        }
        if any(
            versions.get(name, each.version) != each.version for name, each in self.bundles.items()
        ):
            return (
                "Another model measured this. To edit it, give review the models that measure had."
            )
        return ""

    def remeasure_image(
        self,
        store: MaskStore,
        record: InputRecord,
        prediction: Prediction,
        review: Review,
        unchanged_masks: Collection[str],
    ) -> None:
        """Measure `prediction`, and commit its row together with `review`.

        Args:
            store: The result directory, which already has the edited masks of `prediction`.
            record: The image.
            prediction: With the grader's overrides.
            review: With the grader's corrections.
            unchanged_masks: The masks whose files are up to date, and need no encoding.
        """
        segmentation = store.database.get_segmentation(record.image)
        measurement = store.database.get_measurement(record.image)
        assert segmentation and measurement and measurement.provenance and record.path
        options = MeasurementOptions(width_method=measurement.provenance.width_method)
        settings = self._create_settings(options, segmentation.overlay_mode == "unmasked")
        job = JobPlanner(store, settings, {}).plan_job(record, record.path, is_forced=True)
        assert job
        layers = tuple(name for name in job.request.layers if name not in unchanged_masks)
        request = replace(job.request, layers=layers, corrections=review.corrections)
        result = process_prediction(prediction, request, record.sha256)
        store.database.reviews.write_review(record.image, review)
        record_result(store, job._replace(request=request, layers=layers), result)

    def _create_settings(self, options: MeasurementOptions, show_unmasked: bool) -> BatchSettings:
        return BatchSettings(
            bundles=self.bundles,
            masks=MEASURED_MASKS,
            measurement=MeasurementSettings(
                masks_directory=None, metadata_path=None, options=options
            ),
            probability=False,
            overlay=False,
            show_unmasked=show_unmasked,
            overwrite=False,
            forget_missing=False,
            forget_unreachable=False,
            device="cpu",
            workers=1,
            scheduler=None,
            allow_insecure_scheduler=False,
        )
