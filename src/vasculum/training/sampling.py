"""Draws each sample's random parameters on the host, from the seed and the sample's index."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from vasculum.training.augmentation.base import UNIFORM_COUNT
from vasculum.training.augmentation.policies import create_policy, draw_flips
from vasculum.training.augmentation.spatial import AffineParameters
from vasculum.training.cache import IMAGE_LAYER, SCALAR_STRIDE, CachedFrame, FrameCache
from vasculum.training.recipe import Recipe

MISSING = -1  # the offset of a layer that a sample lacks
_CENTER_CANDIDATES = 16
# A scalar such as quality describes the image as it was taken, so only unaugmented samples teach
# it. This is their fraction for an image that also has other labels.
_UNAUGMENTED_FRACTION = 0.25


class SampleParameters(NamedTuple):
    """Everything that determines N samples.

    Attributes:
        offsets: (N, L) index of the frame in each layer of `FrameCache.strides`, or `MISSING`.
        frame_shapes: (N, 2) heights and widths.
        matrices: (N, 2, 3) results of `AffineParameters.build_matrix`.
        displacement: (N,) standard deviation of the elastic deformation, in pixels.
        contrast: (N,) that of `PreprocessedImage`.
        styles: (N,) index of the auxiliary vessel head.
        is_selected: (N, T) whether each of the policy's transforms applies.
        uniforms: (N, T + 1, UNIFORM_COUNT) for each transform, and then for the deformation.
    """

    offsets: Tensor
    frame_shapes: Tensor
    matrices: Tensor
    displacement: Tensor
    contrast: Tensor
    styles: Tensor
    is_selected: Tensor
    uniforms: Tensor


class Sampler:
    """Chooses each sample's image, position and augmentation.

    Images are drawn by `recipe.sampling` if it names their data sets, and otherwise in epochs that
    hold each image `samples_per_image` times. Unlabeled images replace a fraction of the draws.

    Attributes:
        shape: The height and width of a sample.
    """

    def __init__(
        self,
        cache: FrameCache,
        labeled: Sequence[CachedFrame],
        recipe: Recipe,
        seed: int,
        unlabeled: Sequence[CachedFrame] = (),
    ) -> None:
        self.cache, self.recipe, self.policy = cache, recipe, create_policy(recipe.augmentation)
        self.shape = _get_sample_shape([*labeled, *unlabeled], recipe)
        self._labeled, self._unlabeled, self._seed = labeled, unlabeled, seed
        self._labeled_cdf = _compute_cdf(labeled, recipe.sampling)
        self._unlabeled_cdf = _compute_cdf(unlabeled, recipe.sampling)
        self._scalars = {name for name, s in cache.strides.items() if s == SCALAR_STRIDE}

    def draw_parameters(self, indices: Iterable[int]) -> SampleParameters:
        """Return the parameters of the samples `indices`, counted from the start of the run."""
        return _stack_rows(map(self._draw_row, indices))

    def describe_whole_frame(self, frame: CachedFrame) -> SampleParameters:
        """Return the parameters of `frame` without augmentation, for a view of its own shape."""
        matrix = AffineParameters().build_matrix(np.array(frame.shape[::-1]) / 2, frame.shape)
        count = len(self.policy.transforms)
        uniforms = np.zeros((count + 1, UNIFORM_COUNT), np.float32)
        row = self._build_row(frame, frame.offsets, matrix, 0, [False] * count, uniforms)
        return _stack_rows([row])

    def _draw_row(self, index: int) -> tuple[np.ndarray, ...]:
        # Runs resume only while the order of draws up to the center stays as it is.
        rng = np.random.default_rng([self._seed, 1, index])
        frame, slot = self._choose_frame(index, rng)
        affine = self.policy.draw_affine(rng.uniform(0, 2 * np.pi), slot, rng)
        center = self._choose_center(frame, rng)
        is_selected = self.policy.select_transforms(slot, rng)
        offsets = {name: at for name, at in frame.offsets.items() if name not in self._scalars}
        has_scalar, has_other_label = len(offsets) < len(frame.offsets), len(offsets) > 2
        if has_scalar and (not has_other_label or rng.random() < _UNAUGMENTED_FRACTION):
            offsets, affine = frame.offsets, draw_flips(rng)
            is_selected = [False] * len(is_selected)
        max_displacement = self.policy.max_displacement * max(self.shape) if affine.angle else 0
        displacement = rng.random() * max_displacement
        uniforms = rng.random((len(is_selected) + 1, UNIFORM_COUNT), np.float32)
        matrix = affine.build_matrix(center, self.shape)
        return self._build_row(frame, offsets, matrix, displacement, is_selected, uniforms)

    def _build_row(
        self,
        frame: CachedFrame,
        offsets: Mapping[str, int],
        matrix: np.ndarray,
        displacement: float,
        is_selected: list[bool],
        uniforms: np.ndarray,
    ) -> tuple[np.ndarray, ...]:
        return (
            np.array([offsets.get(name, MISSING) for name in self.cache.strides], np.int64),
            np.array(frame.shape, np.int64),
            matrix.astype(np.float32),
            np.array(displacement, np.float32),
            np.array(frame.contrast, np.float32),
            np.array(self.recipe.styles.get(frame.dataset, 0), np.int64),
            np.array(is_selected, bool),
            uniforms,
        )

    def _choose_frame(self, index: int, rng: Generator) -> tuple[CachedFrame, int]:
        """Return a frame, and which of its samples within an epoch this one is."""
        count = len(self._labeled)
        epoch, position = divmod(index, length := count * self.recipe.samples_per_image)
        slot, chosen = divmod(int(_shuffle_epoch(self._seed, epoch, length)[position]), count)
        frames, cdf = self._labeled, self._labeled_cdf
        if self._unlabeled and rng.random() < self.recipe.teaching.unlabelled:
            frames, cdf = self._unlabeled, self._unlabeled_cdf
            chosen = int(rng.integers(len(frames)))
        if cdf is not None:
            chosen = int(np.searchsorted(cdf, rng.random() * cdf[-1]))
        return frames[chosen], slot

    def _choose_center(self, frame: CachedFrame, rng: Generator) -> np.ndarray:
        size = np.array(frame.shape[::-1])
        if not self.recipe.patch:
            return size / 2
        points = rng.integers(size, size=(_CENTER_CANDIDATES, 2))
        is_inside = self.cache.read_layer(frame, IMAGE_LAYER)[points[:, 1], points[:, 0], 3]
        return points[is_inside.argmax()]


def _compute_cdf(frames: Sequence[CachedFrame], shares: Mapping[str, float]) -> np.ndarray | None:
    """Return the frames' cumulative weights, or None if `shares` names none of their data sets."""
    counts = Counter(frame.dataset for frame in frames)
    if not (listed := [shares[name] for name in counts if name in shares]):
        return None
    default = fmean(listed)
    return np.cumsum([shares.get(each.dataset, default) / counts[each.dataset] for each in frames])


def _get_sample_shape(frames: Sequence[CachedFrame], recipe: Recipe) -> tuple[int, int]:
    if recipe.patch:
        return recipe.patch, recipe.patch
    if recipe.augmentation.style == "fundus":  # it zooms, and draws a round field into a square
        side = recipe.frame.size + -recipe.frame.size % recipe.frame.multiple
        return side, side
    return max(frame.shape[0] for frame in frames), max(frame.shape[1] for frame in frames)


def _stack_rows(rows: Iterable[tuple[np.ndarray, ...]]) -> SampleParameters:
    columns = zip(*rows, strict=True)
    return SampleParameters(*(torch.from_numpy(np.stack(column)) for column in columns))


@lru_cache(2)
def _shuffle_epoch(seed: int, epoch: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(length)
