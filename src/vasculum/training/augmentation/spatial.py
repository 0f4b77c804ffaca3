"""Samples rotated, flipped and scaled views straight from the cache's flat arrays."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


class AffineParameters(NamedTuple):
    """How a view lies in its frame.

    Attributes:
        angle: In radians.
        zoom: The magnification along x and y; a negative one flips.
        shift: Of the view's center along x and y, as a fraction of its width and height.
    """

    angle: float = 0.0
    zoom: tuple[float, float] = (1.0, 1.0)
    shift: tuple[float, float] = (0.0, 0.0)

    def build_matrix(self, center: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Return the (2, 3) map to the frame's x and y from offsets to the middle of the view.

        Args:
            center: The x and y in the frame that the view shows in its middle, before `shift`.
            shape: The view's height and width.
        """
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        linear = np.array([[cos, -sin], [sin, cos]]) / self.zoom
        return np.column_stack([linear, center + np.multiply(self.shift, shape[::-1])])


class SamplingGrid:
    """Where each pixel of a batch of views lies in its frame, at one stride.

    Args:
        matrices: (N, 2, 3) results of `AffineParameters.build_matrix`.
        frame_shapes: (N, 2) heights and widths of the frames, at stride 1.
        shape: The views' height and width, at stride 1.
        stride: Of the layers to sample, and of the result.
        displacement: (N, 2, H / stride, W / stride) added to x and y, in pixels at stride 1.
    """

    def __init__(
        self,
        matrices: Tensor,
        frame_shapes: Tensor,
        shape: Sequence[int],
        stride: int,
        displacement: Tensor | None = None,
    ) -> None:
        size = shape[0] // stride, shape[1] // stride
        rows, columns = (torch.arange(n, device=matrices.device) + (1 - n) / 2 for n in size)
        along_x, along_y, center = matrices[..., None, None].unbind(2)
        # (N, 2, h, w) x and y, with the center of the frame's first pixel at 0.
        self._positions = along_x * columns + (along_y * rows[:, None] + (center / stride - 0.5))
        if displacement is not None:
            self._positions = self._positions + displacement / stride
        self._sides = frame_shapes.flip(1)[..., None, None] // stride

    def sample_layer(
        self, layer: Tensor, offsets: Tensor, mode: str = "bilinear", padding_mode: str = "zeros"
    ) -> Tensor:
        """Return (N, C, h, w) float32 views, as `grid_sample` would from each whole frame.

        Frames differ in size and may be far larger than a view, so they cannot be stacked. A CPU
        crops each to its view. That needs dynamic shapes, so other devices gather pixel by pixel.

        Args:
            layer: (P, C) pixels of all frames, row by row.
            offsets: (N,) index of each frame's first pixel; a negative one gives zeros.
            mode: `bilinear` or `nearest`.
            padding_mode: `zeros` or `border`.
        """
        sample = self.sample_windows if layer.device.type == "cpu" else self.gather_views
        return sample(layer, offsets, mode, padding_mode)

    def sample_windows(
        self, layer: Tensor, offsets: Tensor, mode: str, padding_mode: str
    ) -> Tensor:
        """Implement `sample_layer` by cropping."""
        bounds, grids = self._windows
        views = []
        for offset, box, grid in zip(offsets.tolist(), bounds, grids, strict=True):
            width, height, left, top, right, bottom = box
            if offset < 0:
                views.append(grid.new_zeros(1, layer.shape[1], *grid.shape[1:3]))
                continue
            frame = layer[offset : offset + height * width].view(1, height, width, -1)
            window = frame[:, top:bottom, left:right].float().permute(0, 3, 1, 2)
            views.append(F.grid_sample(window, grid, mode, padding_mode, align_corners=False))
        return torch.cat(views)

    def gather_views(self, layer: Tensor, offsets: Tensor, mode: str, padding_mode: str) -> Tensor:
        """Implement `sample_layer` with static shapes."""
        offsets, planes = offsets.view(-1, 1, 1, 1), layer.T.expand(len(offsets), -1, -1)
        floor = self._positions.floor()
        fraction = self._positions - floor
        corners = [(floor, 1 - fraction), (floor + 1, fraction)]
        if mode == "nearest":
            corners = [(self._positions.round(), torch.ones_like(floor))]
        taps = []
        for corner, weight in corners:
            clamped = torch.minimum(corner.long().clamp(min=0), self._sides - 1)
            taps.append(
                (clamped, weight * (clamped == corner) if padding_mode == "zeros" else weight)
            )
        terms = []
        for (rows, row_weights), (columns, column_weights) in product(taps, taps):
            indices = offsets + rows[:, 1:] * self._sides[:, :1] + columns[:, :1]
            indices = torch.where(offsets < 0, 0, indices).flatten(2).expand(-1, layer.shape[1], -1)
            values = planes.gather(2, indices).unflatten(2, floor.shape[2:])
            terms.append(values * (row_weights[:, 1:] * column_weights[:, :1]))
        return sum(terms[1:], terms[0]) * (offsets >= 0)

    @cached_property
    def _windows(self) -> tuple[list[list[int]], tuple[Tensor, ...]]:
        """Each frame's width, height and the box that its view needs; and the grids in those."""
        first = self._positions.amin((2, 3), keepdim=True).floor().clamp(min=0)
        first = first.minimum(self._sides - 1)
        end = (self._positions.amax((2, 3), keepdim=True).floor() + 2).clamp(first + 1, self._sides)
        grids = (self._positions - ((first + end) / 2 - 0.5)).mul_(2 / (end - first))
        bounds = torch.cat([self._sides, first.long(), end.long()], 1).flatten(1).tolist()
        return bounds, grids.permute(0, 2, 3, 1).split(1)
