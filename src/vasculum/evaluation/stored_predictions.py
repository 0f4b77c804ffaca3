"""Predictions in files: another tool's, or a result directory's."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vasculum.datasets.labels import Shape, read_mask_label
from vasculum.datasets.matching import list_mask_files, match_files, normalize_name
from vasculum.datasets.records import Dataset
from vasculum.datasets.tables import read_value_table
from vasculum.errors import ImageError, UsageError, error_context, format_errors
from vasculum.evaluation.sources import PredictionSource, ScoringInput
from vasculum.io.masks import check_same_size, is_binary_mask, max_over_channels, read_array
from vasculum.metrics.accumulators import ScoredPrediction
from vasculum.metrics.auc import quantize_probability
from vasculum.outputs.registry import get_mask_output, get_output, list_outputs

_DEFAULT_THRESHOLD = 0.5
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp")


def open_predictions(path: Path, dataset: Dataset, threshold: float | None) -> PredictionSource:
    """Open the predictions at `path` for the default output of `dataset`.

    Raises:
        UsageError: Unless there is exactly one prediction for each example.
    """
    if get_output(dataset.outputs[0]).kind == "mask":
        return MaskFileSource(path, dataset, threshold)
    return TableSource(path, dataset, threshold)


class TableSource(PredictionSource):
    """Keypoints or scalars in a table, or in a directory's `NAME.csv` or `measurements.csv`."""

    def __init__(self, path: Path, dataset: Dataset, threshold: float | None) -> None:
        task = dataset.outputs[0]
        candidates = [path, path / f"{task}.csv", path / "measurements.csv"]
        if not (table := next((each for each in candidates if each.is_file()), None)):
            raise UsageError(
                f"Found neither {candidates[1]} nor {candidates[2]}. Give a directory with "
                f"predictions for {task}, such as `vasculum measure` writes."
            )
        self.name = path.stem if path.is_file() else path.resolve().name
        self.description = {"kind": "predictions"}
        self._values = read_value_table(table, task, dataset.examples)
        # An empty keypoint was not detected, which is a prediction. A scalar always has a value.
        is_scalar = get_output(task).kind == "scalar"
        self._threshold = (threshold or _DEFAULT_THRESHOLD) if is_scalar else None
        if errors := [
            f"{example.name} has no prediction"
            for example in dataset.examples
            if example.name not in self._values
            or (is_scalar and self._values[example.name] is None)
        ]:
            raise UsageError(format_errors(f"{table} must give the {task} of each image:", errors))

    def predict(self, item: ScoringInput) -> ScoredPrediction:
        return ScoredPrediction(self._values[item.example.name], threshold=self._threshold)


class MaskFileSource(PredictionSource):
    """Masks or probability maps in files that are named after the images."""

    def __init__(self, directory: Path, dataset: Dataset, threshold: float | None) -> None:
        if not directory.is_dir():
            raise UsageError(f"There is no directory {directory}.")
        self._task = task = dataset.outputs[0]
        self._threshold = threshold or _DEFAULT_THRESHOLD
        self.name, self.description = directory.resolve().name, {"kind": "predictions"}
        layers = [name for name in list_outputs("mask") if (directory / name).is_dir()]
        if layers and task not in layers:
            raise UsageError(
                f"{directory} holds {layers[0]}/, but no {task}/. Give a directory with "
                f"predictions for {task}, such as `vasculum measure` writes."
            )
        # A result directory's masks are post-processed, so its maps give only the areas.
        self._mask_paths: dict[str, Path] = {}
        maps = directory / "probability"
        if layers and maps.is_dir() and get_output(task).scoring.uses_probability:
            self._paths = _match_predictions(maps, dataset)
            self._mask_paths = {} if threshold else _match_predictions(directory / task, dataset)
        else:
            self._paths = _match_predictions(directory / task if layers else directory, dataset)

    def predict(self, item: ScoringInput) -> ScoredPrediction:
        path = self._paths[item.example.name]
        if not get_output(self._task).has_threshold:
            return ScoredPrediction(read_mask_label(path, self._task, item.shape))
        with error_context(path):
            prediction = self._read_mask_or_probability(path, item.shape)
        if mask_path := self._mask_paths.get(item.example.name):
            mask = read_mask_label(mask_path, self._task, item.shape)
            return ScoredPrediction(mask, prediction.bins)
        return prediction

    def _read_mask_or_probability(self, path: Path, shape: Shape) -> ScoredPrediction:
        spec, pixels = get_mask_output(self._task), read_array(path)
        values = max_over_channels(pixels)
        check_same_size(values.shape[::-1], shape[::-1])
        min_value, max_value = float(values.min()), float(values.max())
        if not np.isfinite(min_value + max_value):
            raise ImageError("it holds NaN or infinite values")
        if min_value == max_value and min_value in (0, 1, 255):
            mask = spec.decode(pixels)  # an empty file is as valid a probability map as a mask
            return ScoredPrediction(mask, None if min_value else quantize_probability(mask))
        if is_binary_mask(values, path.suffix.lower() in _LOSSY_SUFFIXES) or (
            # Three levels are background, rim and cup, which no threshold separates rightly.
            not spec.scoring.uses_probability and len(np.unique_values(values)) == 3
        ):
            return ScoredPrediction(spec.decode(pixels))
        if pixels.ndim == 3 and (pixels[..., 0] != pixels[..., 2]).any():
            raise ImageError("it is a color image; save masks or probabilities in grayscale")
        return _threshold_probability(values, min_value, max_value, self._threshold)


def _threshold_probability(
    values: np.ndarray, min_value: float, max_value: float, threshold: float
) -> ScoredPrediction:
    is_float = values.dtype.kind == "f"
    if is_float and min_value > -1e-4 and max_value < 1 + 1e-4:
        return ScoredPrediction(values >= threshold, quantize_probability(values), threshold)
    full_scale = 65535 if values.dtype == np.uint16 else 255
    is_8_bit_in_16 = full_scale == 65535 and 127 < max_value <= 255
    if is_float or min_value < 0 or max_value > full_scale or is_8_bit_in_16:
        raise ImageError(
            f"its values run from {min_value:g} to {max_value:g}; save probabilities as floats "
            "from 0 to 1, or over the whole range of 8 or 16 bits"
        )
    levels = np.arange(full_scale + 1) / full_scale
    mask = values >= int((levels < threshold).sum())
    return ScoredPrediction(mask, quantize_probability(levels)[values], threshold)


def _match_predictions(directory: Path, dataset: Dataset) -> dict[str, Path]:
    names = [example.name for example in dataset.examples]
    # The other parts' names take part, so that none of their files replaces a missing one.
    matches, unmatched = match_files(
        [*names, *dataset.other_names], list_mask_files(directory), directory
    )
    # Where parts reuse file names, as in FIVES, a file is ours unless its path names another part.
    foreign = _list_top_directories(dataset.other_names) - _list_top_directories(names)
    if foreign:
        own_files = [
            path
            for path in unmatched
            if foreign.isdisjoint(map(normalize_name, path.relative_to(directory).parts))
        ]
        matches = match_files(names, own_files, directory)[0] | matches
    errors = [f"{name} has no prediction" for name in names if name not in matches]
    errors += [
        f"{name} has several: {', '.join(path.name for path in matches[name])}"
        for name in names
        if len(matches.get(name, ())) > 1
    ]
    if errors:
        headline = f"{directory} must hold one file for each image, named after it, as NAME.png:"
        raise UsageError(format_errors(headline, errors))
    return {name: matches[name][0] for name in names}


def _list_top_directories(names: Sequence[str]) -> set[str]:
    return {normalize_name(name).partition("/")[0] for name in names if "/" in name}
