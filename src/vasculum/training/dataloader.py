"""Builds batches on the training device, from the cache and each sample's parameters."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map

from vasculum.training.augmentation.base import ImageBatch, RandomSource, create_noise_table
from vasculum.training.augmentation.spatial import SamplingGrid
from vasculum.training.cache import (
    BACKGROUND_LAYER,
    IMAGE_LAYER,
    SCALAR_STRIDE,
    CachedFrame,
    get_layer_shape,
)
from vasculum.training.distributed import DistributedContext
from vasculum.training.losses import list_vessel_classifications
from vasculum.training.normalization import normalize_batch
from vasculum.training.sampling import MISSING, SampleParameters, Sampler
from vasculum.utils.system import map_in_threads

_MAX_MEMORY_FRACTION = 0.5  # of a GPU's free memory that the data set may take
_CPU_CHUNK_PIXELS = 2**19  # built at a time, so that intermediate results stay in the CPU's cache
_DEFORMATION_CELLS = 6  # across a view


class Batch(NamedTuple):
    """N samples as float32.

    Attributes:
        inputs: The network's arguments, each (N, C, h, w).
        targets: By output name: (N, C, H / stride, W / stride) from 0 to 1.
        weights: By output name: (N, 1, H / stride, W / stride); 0 where a label is missing.
        styles: (N,) index of each sample's auxiliary vessel head.
    """

    inputs: list[Tensor]
    targets: dict[str, Tensor]
    weights: dict[str, Tensor]
    styles: Tensor


class BatchRequest(NamedTuple):
    """What the host sends for one step: the frames too, if the data set is not on the device."""

    parameters: SampleParameters
    staged_layers: dict[str, Tensor]


class DataLoader:
    """Holds the data set on the device if it fits, and otherwise sends each batch's frames.

    Args:
        sampler: Draws the samples.
        context: Gives the device, and this process's share of each batch.
    """

    def __init__(self, sampler: Sampler, context: DistributedContext) -> None:
        self.sampler, self.context, self._device = sampler, context, context.device
        self._strides, self._recipe = sampler.cache.strides, sampler.recipe
        self._noise_table = create_noise_table(self._device)
        self._vessel_classifications = list_vessel_classifications()
        layers = sampler.cache.layers
        self._is_resident = _fits_on_device(layers, self._device)
        self._layers = tree_map(lambda x: x.to(self._device), layers) if self._is_resident else {}

    def generate_requests(self, steps: Iterable[int]) -> Iterator[BatchRequest]:
        """Yield this process's share of each step's batch, in host memory."""
        size, context = self._recipe.batch, self.context

        def draw_request(step: int) -> BatchRequest:
            indices = range(step * size + context.rank, (step + 1) * size, context.size)
            return self._build_request(self.sampler.draw_parameters(indices))

        return (
            map(draw_request, steps) if self._is_resident else map_in_threads(draw_request, steps)
        )

    def build_batch(self, request: BatchRequest) -> Batch:
        """Return the augmented and normalized samples of `request`, which is on the device."""
        shape = self.sampler.shape
        if self._device.type != "cpu":
            return self._build_samples(request, shape, is_augmented=True)
        size = max(1, _CPU_CHUNK_PIXELS // math.prod(shape))
        chunks = zip(*(values.split(size) for values in request.parameters), strict=True)
        batches = [
            self._build_samples(request._replace(parameters=SampleParameters(*chunk)), shape, True)
            for chunk in chunks
        ]
        return tree_map(lambda *x: torch.cat(x), *batches) if len(batches) > 1 else batches[0]

    def load_whole_frame(self, frame: CachedFrame) -> Batch:
        """Return `frame` as a batch of one, without augmentation."""
        request = self._build_request(self.sampler.describe_whole_frame(frame))
        return self._build_samples(self.send_request(request), frame.shape, is_augmented=False)

    def send_request(self, request: BatchRequest) -> BatchRequest:
        """Copy `request` to the device. CUDA does so without waiting for its queue."""
        is_cuda = self._device.type == "cuda"
        return tree_map(lambda x: x.to(self._device, non_blocking=is_cuda), request)

    def _build_request(self, parameters: SampleParameters) -> BatchRequest:
        request = BatchRequest(parameters, {})
        if not self._is_resident:
            request = self._stage_frames(parameters)
        return tree_map(Tensor.pin_memory, request) if self._device.type == "cuda" else request

    def _stage_frames(self, parameters: SampleParameters) -> BatchRequest:
        """Copy the samples' frames into layers of their own, of the same size at each step."""
        cache, offsets, layers = self.sampler.cache, parameters.offsets.clone(), {}
        max_shape = max((frame.shape for frame in cache.frames), key=math.prod)
        for column, (name, stride) in enumerate(self._strides.items()):
            source, capacity = cache.layers[name], math.prod(get_layer_shape(max_shape, stride))
            layers[name] = source.new_empty(len(offsets) * capacity, source.shape[1])
            for row, offset in enumerate(parameters.offsets[:, column].tolist()):
                if offset != MISSING:
                    pixels, start = source[offset : offset + capacity], row * capacity
                    layers[name][start : start + len(pixels)] = pixels
                    offsets[row, column] = start
        return BatchRequest(parameters._replace(offsets=offsets), layers)

    def _build_samples(
        self, request: BatchRequest, shape: tuple[int, int], is_augmented: bool
    ) -> Batch:
        parameters, frame = request.parameters, self._recipe.frame
        views = self._sample_layers(request, shape)
        image, background = views.pop(IMAGE_LAYER), views.pop(BACKGROUND_LAYER)
        targets = {name: values[:, :-1] for name, values in views.items()}
        weights = {name: values[:, -1:] for name, values in views.items()}
        first = next(iter(views))
        foreground = targets[first].amax(1, keepdim=True).minimum(weights[first])
        images = ImageBatch(
            pixels=image[:, :3],
            fov_mask=image[:, 3:].round(),
            background=background,
            contrast=parameters.contrast.view(-1, 1, 1, 1).clone(),
            foreground=foreground
            if self._strides[first] == 1
            else F.interpolate(foreground, shape),
        )
        if is_augmented:
            images = self.sampler.policy.apply_transforms(
                images,
                (parameters.uniforms, self._noise_table),
                parameters.is_selected,
                is_dense=self._device.type != "cpu",
            )
            for name, weight in weights.items():
                weights[name] = self._restrict_weight(name, weight, images.fov_mask)
        return Batch(normalize_batch(frame, images), targets, weights, parameters.styles)

    def _restrict_weight(self, name: str, weight: Tensor, fov_mask: Tensor) -> Tensor:
        """Fit a weight to the augmented field of view."""
        if (stride := self._strides[name]) == SCALAR_STRIDE:
            return weight
        if self._recipe.frame.masks_background:
            return weight * (fov_mask if stride == 1 else F.avg_pool2d(fov_mask, stride))
        if name in self._vessel_classifications:
            return weight
        # The papers' loss counts every pixel, even the corners that a rotation brings in.
        return weight.amax((2, 3), keepdim=True).expand_as(weight)

    def _sample_layers(self, request: BatchRequest, shape: tuple[int, int]) -> dict[str, Tensor]:
        """Return each layer's (N, C, h, w) views; those of targets are scaled to 0 to 1."""
        parameters, layers = request.parameters, request.staged_layers or self._layers
        strides = sorted(set(self._strides.values()) - {SCALAR_STRIDE})
        grids = {stride: self._build_grid(parameters, shape, stride) for stride in strides}
        views, mode = {}, "bilinear" if self._recipe.labels == "soft" else "nearest"
        for column, (name, stride) in enumerate(self._strides.items()):
            layer, offsets = layers[name], parameters.offsets[:, column]
            if name == IMAGE_LAYER:
                views[name] = grids[stride].sample_layer(layer, offsets)
            elif name == BACKGROUND_LAYER:
                views[name] = grids[stride].sample_layer(layer, offsets, padding_mode="border")
            elif stride == SCALAR_STRIDE:
                values = layer.index_select(0, offsets.clamp(min=0)) * (offsets != MISSING)[:, None]
                views[name] = values[..., None, None] / 255
            else:
                views[name] = grids[stride].sample_layer(layer, offsets, mode) / 255
        return views

    def _build_grid(
        self, parameters: SampleParameters, shape: tuple[int, int], stride: int
    ) -> SamplingGrid:
        displacement = None
        if self.sampler.policy.max_displacement:
            size = get_layer_shape(shape, stride)
            random = RandomSource(parameters.uniforms[:, -1], self._noise_table)
            noise = random.draw_smooth_noise(size, max(size) / _DEFORMATION_CELLS, channels=2)
            displacement = noise * parameters.displacement.view(-1, 1, 1, 1)
        frame_shapes = parameters.frame_shapes
        return SamplingGrid(parameters.matrices, frame_shapes, shape, stride, displacement)


def _fits_on_device(layers: Mapping[str, Tensor], device: torch.device) -> bool:
    if device.type != "cuda":
        return device.type == "cpu"
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return sum(layer.nbytes for layer in layers.values()) < _MAX_MEMORY_FRACTION * free_bytes
