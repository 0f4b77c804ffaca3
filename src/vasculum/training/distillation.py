"""Knowledge distillation: a teacher's probabilities as targets, also where labels are missing."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from vasculum.datasets.loading import read_dataset
from vasculum.datasets.records import Example
from vasculum.errors import UsageError, format_errors
from vasculum.inference.backends.base import Backend
from vasculum.inference.backends.torch_backend import load_network
from vasculum.inference.forward import compute_logits
from vasculum.inference.predictor import Predictor
from vasculum.io.discovery import find_images
from vasculum.models.card import TrainingData
from vasculum.models.repository import ModelBundle
from vasculum.networks.nets.fundus_net import STYLES_KEY
from vasculum.outputs.registry import get_output
from vasculum.postprocessing.base import apply_sigmoid
from vasculum.training.losses import list_vessel_classifications
from vasculum.training.recipe import Recipe
from vasculum.transforms.preprocessing import PreprocessedImage
from vasculum.transforms.targets import Target


def list_teachable_outputs(teacher: ModelBundle) -> list[str]:
    """Return the outputs of `teacher` that can label an image.

    Scalars cannot: they change under augmentation, and a training set may hold only one class.
    """
    return [name for name in teacher.card.outputs if get_output(name).kind != "scalar"]


def check_teacher(teacher: ModelBundle, recipe: Recipe, names: Sequence[str]) -> None:
    """Raise `UsageError` unless `teacher` has one of the outputs `names`, in the recipe's frame."""
    if set(names).isdisjoint(available := list_teachable_outputs(teacher)):
        raise UsageError(
            f"The teacher {teacher.card.name} can label {', '.join(available) or 'nothing'}, not "
            f"{', '.join(names)}. Give another --teacher."
        )
    actual, expected = teacher.card.frame, recipe.frame
    if (actual.kind, actual.size) != (expected.kind, expected.size):
        raise UsageError(
            f"The teacher reads the frame ({actual}), but this recipe's is ({expected}). "
            "Give the recipe the teacher's kind and size."
        )


def find_unlabeled_images(directory: Path) -> tuple[list[Example], TrainingData]:
    """Return the images in `directory` and their provenance; of a data set, only the training part.

    Raises:
        UsageError: If a data set lacks images.
    """
    if directory.is_dir() and (dataset := read_dataset(directory)):
        paths = [e.image_path for e in dataset.examples if e.part in ("train", None)]
        if missing := [str(path) for path in paths if not path.is_file()]:
            raise UsageError(format_errors(f"{dataset.name} is incomplete. It lacks:", missing))
        name, terms, credit = dataset.name, dataset.terms, dataset.credit
    else:
        paths = find_images([directory]).paths
        name, terms, credit = directory.resolve().name, "not stated", ""
    provenance = TrainingData(
        name=f"{name}, model-labelled",
        training_images=len(paths),
        validation_images=0,
        terms=terms,
        credit=credit,
    )
    return [Example(name, path.stem, path, {}, part="train") for path in paths], provenance


class Teacher:
    """Labels frames for the outputs `names`, as far as `bundle` has them."""

    def __init__(
        self, bundle: ModelBundle, recipe: Recipe, names: Sequence[str], device: str
    ) -> None:
        available, self._config = list_teachable_outputs(bundle), recipe.teaching
        self._names = [name for name in names if name in available]
        if bundle.card.network.startswith("custom:"):  # only OpenVINO runs it without its code
            device = "cpu"
        served = [name for name in available if name in (*names, "vessels")]
        self.predictor = Predictor(dict.fromkeys(served, bundle), device)
        flips = bundle.card.flips or self._config.flips
        self._card = bundle.card.model_copy(update={"flips": flips})
        styles = sorted(set(bundle.card.recipe.get("styles", {}).values()))
        self._backend: Backend = (
            _StyleAveragingBackend(bundle, served, styles, device)
            if styles
            else self.predictor.get_backend(served[0])
        )
        self._vessel_classifications = list_vessel_classifications()

    def complete_targets(
        self, targets: Mapping[str, Target], preprocessed: PreprocessedImage
    ) -> dict[str, Target]:
        """Return `targets` blended with the teacher's predictions, which fill in missing ones."""
        shares = {
            name: self._config.share_for.get(name, self._config.share) for name in self._names
        }
        result, fov_mask = dict(targets), preprocessed.fov_mask
        if not (names := [name for name in shares if shares[name] or name not in targets]):
            return result
        logits = compute_logits(self._card, self._backend, preprocessed)
        for name in names:
            values, weight = _encode_logits(logits[name], fov_mask), 255 * fov_mask
            if name in self._vessel_classifications:
                if values.shape[2] == 1:
                    values = np.dstack([values, 255 - values])
                if "vessels" in result or "vessels" in logits:
                    vessels = result.get("vessels")
                    weight = (
                        vessels.values if vessels else _encode_logits(logits["vessels"], fov_mask)
                    )[..., 0]
            if name in targets:
                label, weight = targets[name]
                blended = cv2.addWeighted(label, 1 - shares[name], values, shares[name], 0)
                values = blended.reshape(label.shape)
            result[name] = Target(values, weight)
        return result


class _StyleAveragingBackend:
    """FundusNet, with the mean over the auxiliary heads `styles` as its vessels.

    That is the annotators' consensus, whereas the main head imitates those of the image's camera.
    """

    def __init__(
        self, bundle: ModelBundle, names: Sequence[str], styles: Sequence[int], device: str
    ) -> None:
        self._network, self._lock = load_network(bundle).to(device), threading.Lock()
        self._names, self._styles, self._device = names, styles, device

    def __call__(self, inputs: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        tensors = [torch.from_numpy(x)[None].permute(0, 3, 1, 2).to(self._device) for x in inputs]
        with self._lock, torch.inference_mode():
            logits = self._network(*tensors, with_styles=True)
            heads = F.pixel_shuffle(logits[STYLES_KEY], 2)[:, self._styles]
            logits["vessels"] = heads.sigmoid().mean(1, keepdim=True).logit(eps=1e-6)
            return {name: logits[name][0].cpu().numpy() for name in self._names}


def _encode_logits(logits: np.ndarray, fov_mask: np.ndarray) -> np.ndarray:
    """Return (C, h / stride, w / stride) `logits` as (h, w, C) uint8 probabilities in the field."""
    planes = (apply_sigmoid(cv2.resize(plane, fov_mask.shape[::-1])) for plane in logits)
    return np.dstack([cv2.convertScaleAbs(plane, alpha=255) * fov_mask for plane in planes])
