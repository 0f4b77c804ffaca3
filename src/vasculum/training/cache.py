"""Preprocessed frames and their targets on disk, so that memory does not grow with the data set.

Each layer is one flat (pixels, channels) array, which holds the frames that have it, row by row.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch

from vasculum.transforms.preprocessing import PreprocessedImage

IMAGE_LAYER = "image"  # uint8 RGB, and 1 inside the field of view
BACKGROUND_LAYER = "background"  # float32 RGB
SCALAR_STRIDE = 0  # stands for one pixel a frame


@dataclass(frozen=True)
class CachedFrame:
    """What is kept in memory of one image.

    Attributes:
        dataset: The name of its data set.
        shape: Its frame's height and width.
        contrast: That of `PreprocessedImage`.
        pixel_hash: Of the decoded image.
        label_hash: Of its labels; "" if it has none.
        coverage: For each mask that it has a label for, the marked fraction of the field of view.
        offsets: The index of its first pixel in each layer that it has.
    """

    dataset: str
    shape: tuple[int, int]
    contrast: float
    pixel_hash: str
    label_hash: str
    coverage: dict[str, float]
    offsets: dict[str, int]


@dataclass(frozen=True)
class CacheIndex:
    """A written cache, in a form that other processes can be sent.

    Attributes:
        frames: In the order of writing.
        strides: By layer name. A target's layer has its output's name, and holds uint8 values
            followed by their weight.
        files: By layer name: the path, the dtype and the number of channels.
    """

    frames: list[CachedFrame]
    strides: dict[str, int]
    files: dict[str, tuple[Path, str, int]]


class FrameCache:
    """A cache that is mapped into memory. Only the pages that a sample touches are read."""

    def __init__(self, index: CacheIndex) -> None:
        self.frames = index.frames
        self.strides = {name: s for name, s in index.strides.items() if name in index.files}
        self._arrays = {  # writable only because PyTorch has no read-only tensors
            name: np.asarray(np.memmap(path, dtype, "r+")).reshape(-1, channel_count)
            for name, (path, dtype, channel_count) in index.files.items()
        }
        self.layers = {name: torch.from_numpy(array) for name, array in self._arrays.items()}

    def read_layer(self, frame: CachedFrame, name: str) -> np.ndarray:
        """Return the (h / stride, w / stride, C) layer `name` of `frame`."""
        height, width = get_layer_shape(frame.shape, self.strides[name])
        start = frame.offsets[name]
        return self._arrays[name][start : start + height * width].reshape(height, width, -1)

    def read_image(self, frame: CachedFrame) -> PreprocessedImage:
        """Return `frame` as preprocessing gave it."""
        image = self.read_layer(frame, IMAGE_LAYER)
        background = self.read_layer(frame, BACKGROUND_LAYER)
        pixels, fov_mask = image[..., :3].copy(), image[..., 3].copy()
        return PreprocessedImage(pixels, fov_mask, background, frame.contrast)


def get_layer_shape(frame_shape: tuple[int, int], stride: int) -> tuple[int, int]:
    """Return the height and width of a layer at `stride`."""
    if stride == SCALAR_STRIDE:
        return 1, 1
    return frame_shape[0] // stride, frame_shape[1] // stride


def write_cache(
    directory: Path,
    strides: Mapping[str, int],
    items: Iterable[tuple[CachedFrame, Mapping[str, np.ndarray]]],
) -> CacheIndex:
    """Append each frame's (h, w, C) layers to the files in `directory`, and return their index."""
    directory.mkdir(parents=True, exist_ok=True)
    index = CacheIndex([], dict(strides), {})
    streams: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for frame, layers in items:
            offsets = {}
            for name, values in layers.items():
                if name not in streams:
                    path = directory.resolve() / f"{name}.bin"
                    index.files[name] = path, values.dtype.str, values.shape[2]
                    streams[name] = stack.enter_context(path.open("wb"))
                offsets[name] = streams[name].tell() // values[0, 0].nbytes
                streams[name].write(np.ascontiguousarray(values).data)
            index.frames.append(replace(frame, offsets=offsets))
    return index
