"""The predictor that the API, batch runs, evaluation and threshold calibration share."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from vasculum.inference.backends.base import Backend, load_backend
from vasculum.inference.forward import InferenceResult, run_model
from vasculum.inference.input_checks import check_fundus_evidence, check_pixels, check_vessel_tree
from vasculum.io.masks import mask_to_uint8
from vasculum.models.repository import ModelBundle, select_bundles
from vasculum.outputs.registry import get_mask_output, get_output
from vasculum.postprocessing.base import OutputPrediction, RawOutput
from vasculum.reasons import Reason
from vasculum.transforms.fov_checks import check_fov
from vasculum.transforms.image import FundusImage
from vasculum.utils.system import get_core_count

if TYPE_CHECKING:
    from vasculum.morphometry.segments import Segment


# A model that has these always computes them: they set the zoom, and validate the image.
_AUXILIARY_OUTPUTS = {"vessels", "disc", "fundus"}


class Predictor:
    """Predicts named outputs. Each model runs at most once an image, however many it serves.

    Args:
        bundles: The model of each output, including those that others depend on.
        device: `cpu`, `cuda`, `cuda:N` or `mps`.
        thread_count: CPU threads for each network; by default one for each core.
    """

    def __init__(
        self,
        bundles: Mapping[str, ModelBundle],
        device: str = "cpu",
        thread_count: int | None = None,
    ) -> None:
        self.bundles, self.device = dict(bundles), device
        self._thread_count = thread_count or get_core_count()
        self._backends: dict[ModelBundle, Backend] = {}

    @classmethod
    def from_bundle(
        cls, bundle: ModelBundle, names: list[str] | None = None, device: str = "cpu"
    ) -> Predictor:
        """Return a predictor of the outputs `names` of `bundle`, by default all of them.

        Dependencies that `bundle` lacks come from the default model.
        """
        names = list(names or bundle.card.outputs)
        for name in names:
            bundle.require_output(name)
        for name in names:  # grows while it is traversed
            names += [each for each in get_output(name).dependencies if each not in names]
        return cls(select_bundles(names, bundle), device)

    def get_bundle(self, name: str) -> ModelBundle:
        """Return the model of the output `name`. One that serves `fundus` is always available."""
        return self._fundus_bundle if name == "fundus" else self.bundles[name]

    @cached_property
    def _fundus_bundle(self) -> ModelBundle:
        primary = self.bundles.get("fundus") or next(iter(self.bundles.values()))
        return select_bundles(["fundus"], primary)["fundus"]

    def get_backend(self, name: str) -> Backend:
        """Return the backend that serves the output `name`, compiling it on first use."""
        bundle = self.get_bundle(name)
        if bundle not in self._backends:
            served = {key for key, each in self.bundles.items() if each == bundle}
            names = tuple(sorted((served | _AUXILIARY_OUTPUTS) & bundle.card.outputs.keys()))
            self._backends[bundle] = load_backend(bundle, names, self.device, self._thread_count)
        return self._backends[bundle]

    def predict(self, image: FundusImage, overrides: Mapping[str, Any] = {}) -> Prediction:
        """Return the outputs of `image`; a user's masks and keypoints in `overrides` prevail."""
        return Prediction(self, image, overrides)


class Prediction:
    """One image's outputs, each computed on first use, as in `prediction["disc"]`."""

    def __init__(
        self, predictor: Predictor, image: FundusImage, overrides: Mapping[str, Any]
    ) -> None:
        self.image, self._predictor, self._overrides = image, predictor, overrides
        self._results: dict[ModelBundle, InferenceResult] = {}
        self._predicted: dict[str, OutputPrediction[Any]] = {}
        self._adapted: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> Any:
        """Return the value of the output `name`: its override if it has one, or the model's."""
        if name not in self._overrides:
            return self.get_predicted(name).value
        if isinstance(self._overrides[name], complex):  # a keypoint
            return self._overrides[name]
        if name not in self._adapted:
            self._adapted[name] = get_mask_output(name).adapt_override(self._overrides[name], self)
        return self._adapted[name]

    def with_overrides(self, overrides: Mapping[str, Any]) -> Prediction:
        """Return the prediction with other `overrides`, reusing all that they do not affect.

        An override counts as unchanged if it is the same object. No network runs again.
        """
        other = Prediction(self._predictor, self.image, overrides)
        changed = {
            name
            for name in overrides.keys() | self._overrides.keys()
            if overrides.get(name) is not self._overrides.get(name)
        }
        other._results = self._results
        other._predicted = {n: x for n, x in self._predicted.items() if not _depends_on(n, changed)}
        other._adapted = {
            name: mask
            for name, mask in self._adapted.items()
            if name not in changed and not _depends_on(name, changed)
        }
        if "vessels" not in changed:
            for key in vars(self).keys() & {"warnings", "vessel_mask", "segments"}:
                setattr(other, key, getattr(self, key))
        return other

    def get_predicted(self, name: str) -> OutputPrediction[Any]:
        """Return the model's post-processed output `name`, even if it has an override."""
        if name not in self._predicted:
            self._predicted[name] = get_output(name).postprocess(self.get_raw(name), self)
        return self._predicted[name]

    def get_raw(self, name: str) -> RawOutput:
        """Return the logits of the output `name`, in its model's frame."""
        return self._run_model(name).outputs[name]

    def get_probability(self, name: str) -> np.ndarray:
        """Return the model's (H, W) float32 probability map of the mask output `name`."""
        if get_probability := self.get_predicted(name).get_probability:
            return get_probability()
        raw = self.get_raw(name)
        return raw.transform.inverse_transform(raw.probability) * self.image.fov_mask

    @cached_property
    def warnings(self) -> list[str]:
        """The reasons to flag the image. The photograph is checked whichever masks are supplied."""
        warning = check_pixels(self.image) or self._check_fundus() or self._check_vessels()
        return [*check_fov(self.image), *filter(None, [warning])]

    @cached_property
    def vessel_mask(self) -> np.ndarray:
        """The (H, W) boolean vessels inside the field of view."""
        return self["vessels"] & self.image.fov_mask

    @cached_property
    def segments(self) -> list[Segment]:
        """The segments of `vessel_mask`."""
        from vasculum.morphometry.segments import extract_segments

        return extract_segments(self.vessel_mask, self.image.fov.diameter)

    def _run_model(self, name: str) -> InferenceResult:
        """Return the result of the model that serves the output `name`, running it once."""
        bundle = self._predictor.get_bundle(name)
        if bundle not in self._results:
            backend = self._predictor.get_backend(name)
            self._results[bundle] = run_model(bundle.card, backend, self.image)
        return self._results[bundle]

    def _check_fundus(self) -> str:
        result = self._run_model("fundus")
        threshold = result.outputs["fundus"].config.threshold
        return check_fundus_evidence(self["fundus"], threshold, result.disc_diameter)

    def _check_vessels(self) -> str:
        if "vessels" not in self._overrides:
            return self._run_model("vessels").vessel_warning
        raw = self.get_raw("fundus")
        # A low threshold keeps a thin vessel connected when the mask is downscaled.
        mask = raw.transform.forward(mask_to_uint8(self.vessel_mask)) > 63
        if check_vessel_tree(mask, raw.preprocessed.fov_mask):
            return Reason("no_vessel_tree", "your vessels mask does not look like a vessel tree")
        return ""


def _depends_on(name: str, outputs: set[str]) -> bool:
    """Return whether the output `name` is computed from any of `outputs`, even indirectly."""
    dependencies = get_output(name).dependencies
    return any(each in outputs or _depends_on(each, outputs) for each in dependencies)
