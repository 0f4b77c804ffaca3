"""Detects the field of view: the part of an image that shows the retina."""

from dataclasses import dataclass, field, replace
from itertools import product
from math import prod

import cv2
import numpy as np

from vasculum.transforms.fov_boundary import Boundary, create_thumbnail, find_boundary
from vasculum.transforms.fov_content import has_flat_panels, list_content_boxes
from vasculum.transforms.fov_gray import find_boundary_on_gray, has_gray_background
from vasculum.transforms.geometry import (
    Box,
    clip_contour,
    compute_enclosing_diameter,
    create_rectangle,
    expand_box,
    fill_contour,
    get_box_size,
    get_box_slices,
)

_MAX_MARGIN = 0.03  # of the diameter; a wider margin is visible in the thumbnail
_MAX_OVAL_COVERAGE = 0.95  # of its bounding box; a shape that covers more is a panel
_MIN_SEARCH_SIZE, _MAX_ASPECT_RATIO = 32, 16


@dataclass(frozen=True, eq=False)
class FieldOfView:
    """A convex field of view, in pixels.

    Attributes:
        contour: (N, 2) vertices as (x, y), where pixel (0, 0) covers the square from 0 to 1.
        diameter: That of the circle, even if it is clipped; for any other shape, that of the
            smallest circle that contains `contour`.
        shape: The image's height and width.
        is_circular: Whether `contour` is a fitted circle, possibly clipped by straight lines.
        edge_points: (M, 2) points at which the boundary is visible.
    """

    contour: np.ndarray
    diameter: float
    shape: tuple[int, int]
    is_circular: bool = False
    edge_points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    @property
    def box(self) -> Box:
        """The bounding box, within the image."""
        left, top = np.maximum(np.floor(self.contour.min(axis=0)), 0)
        right, bottom = np.minimum(np.ceil(self.contour.max(axis=0)), self.shape[::-1])
        return int(left), int(top), int(right), int(bottom)

    @property
    def area(self) -> float:
        """The area inside `contour`."""
        return cv2.contourArea(self.contour.astype(np.float32))

    @property
    def box_coverage(self) -> float:
        """The fraction of the bounding box that it covers: 1 for a rectangle."""
        return self.area / prod(get_box_size(self.box))

    @property
    def circle_coverage(self) -> float:
        """The fraction of a circle of `diameter` that it covers: 1 for an unclipped circle."""
        return self.area / (np.pi / 4 * self.diameter**2)

    @property
    def is_round(self) -> bool:
        """Whether it is most of a circle. A sliver of one may also fit a viewer's panel."""
        return self.is_circular and self.circle_coverage > 0.5

    def render_mask(self) -> np.ndarray:
        """Return (H, W) booleans that are true inside `contour`."""
        return fill_contour(self.contour, self.shape).view(bool)


def detect_fov(rgb: np.ndarray) -> FieldOfView:
    """Return the field of view of (H, W, 3) uint8 `rgb`; the whole image if it has no boundary."""
    if has_gray_background(rgb) and (fov := _detect_on_gray(rgb)):
        return fov
    box = _find_unpadded_box(rgb)
    fov = _trim_margins(rgb, _detect_by_background(rgb, box), box)
    return fov if fov.is_round else _detect_in_screenshot(rgb, fov) or fov


def _detect_by_background(rgb: np.ndarray, box: Box) -> FieldOfView:
    corners = create_rectangle(*box)
    whole = FieldOfView(corners, compute_enclosing_diameter(corners), (len(rgb), rgb.shape[1]))
    if (fov := _search_box(rgb, box)) is None:
        return whole
    (width, height), box_size = get_box_size(fov.box), max(get_box_size(box))
    if fov.box_coverage > 0.98:
        # A rectangle may be a whole image on a page of another color.
        inner = _search_box(rgb, expand_box(fov.box, -1 - box_size // 256, box))
        return inner if inner and inner.diameter > min(width, height) / 2 else fov
    if (size := max(width, height)) < 0.6 * box_size:
        # A second search at a larger scale is more precise. It also tells a boundary, which stays
        # sharp, from the soft edge of the optic disc in an image without a boundary.
        fov = _search_box(rgb, expand_box(fov.box, size // 4, box), min_edge_fraction=0.7)
        # Half a circle or less is an optic disc that the image's edge cuts.
        return fov if fov and fov.circle_coverage > 0.55 else whole
    return fov


def _detect_on_gray(rgb: np.ndarray) -> FieldOfView | None:
    thumbnail, box = create_thumbnail(rgb), (0, 0, rgb.shape[1], len(rgb))
    boundary = find_boundary_on_gray(thumbnail)
    return boundary and _map_to_image(boundary, thumbnail.shape, box, rgb.shape)


def _detect_in_screenshot(rgb: np.ndarray, panel: FieldOfView) -> FieldOfView | None:
    """Search the largest textured region, then the `panel` found by the background's color."""
    if not has_flat_panels(thumbnail := create_thumbnail(rgb)):
        return None
    scale = np.tile(np.divide(rgb.shape[1::-1], thumbnail.shape[1::-1]), 2)
    boxes = [
        tuple(np.rint(scale * box).astype(int).tolist()) for box in list_content_boxes(thumbnail)
    ]
    if len(panel.edge_points) and panel.box_coverage > _MAX_OVAL_COVERAGE:
        boxes.append(expand_box(panel.box, -1 - max(rgb.shape) // 256, panel.box))
    for box in boxes:
        fov = _search_box(rgb, box, min_edge_fraction=0.7)
        # A small region is the optic disc, in an image without a boundary.
        if fov is None or fov.area < 0.4 * prod(get_box_size(box)):
            continue
        if fov.is_round or fov.box_coverage < _MAX_OVAL_COVERAGE:
            return _trim_margins(rgb, fov, box)
    return None


def _search_box(rgb: np.ndarray, box: Box, min_edge_fraction: float = 0.4) -> FieldOfView | None:
    """Return the field of view within `box`, or None if no boundary is visible there."""
    crop = rgb[get_box_slices(box)]
    if min(crop.shape[:2]) < max(_MIN_SEARCH_SIZE, max(crop.shape[:2]) / _MAX_ASPECT_RATIO):
        return None
    thumbnail = create_thumbnail(crop)
    boundary = find_boundary(thumbnail, min_edge_fraction)
    return boundary and _map_to_image(boundary, thumbnail.shape, box, rgb.shape)


def _map_to_image(
    boundary: Boundary, thumbnail_shape: tuple[int, ...], box: Box, image_shape: tuple[int, ...]
) -> FieldOfView:
    scale = np.divide(get_box_size(box), thumbnail_shape[1::-1])
    return FieldOfView(
        boundary.contour * scale + box[:2],
        boundary.diameter * float(scale.mean()),
        (image_shape[0], image_shape[1]),
        boundary.is_circular,
        boundary.edge_points * scale + box[:2],
    )


def _trim_margins(rgb: np.ndarray, fov: FieldOfView, box: Box) -> FieldOfView:
    """Clip off margins at the edges of `box` that are too thin to be visible in the thumbnail.

    Scanned slides have them, and a network would segment them as vessels.
    """
    contour, depth = fov.contour, round(_MAX_MARGIN * fov.diameter)
    for axis, inward in product((0, 1), (1, -1)):
        edge = box[axis] if inward > 0 else box[axis + 2]
        contacts = fov.contour[np.abs(fov.contour[:, axis] - edge) < depth / 4, 1 - axis]
        if depth < 4 or get_box_size(box)[axis] < 4 * depth or len(contacts) < 2:
            continue
        if np.ptp(contacts) < 0.25 * fov.diameter:
            continue
        positions = np.linspace(contacts.min(), contacts.max(), 52)[6:-6].astype(int)
        line_indices = edge + inward * np.arange(depth) - (1 if inward < 0 else 0)
        lines = rgb if axis else rgb.swapaxes(0, 1)
        profiles = lines[np.ix_(line_indices, positions)].max(axis=2).astype(np.float32)
        retina_levels = np.median(profiles[depth // 2 :], axis=0)
        widths = (np.abs(profiles - retina_levels) < 0.15 * retina_levels + 4).argmax(axis=0)
        if (widths > 0).mean() > 0.35:
            width = np.percentile(widths, 90) + 1
            contour = clip_contour(contour, -inward * np.eye(2)[axis], -inward * edge - width)
    return replace(fov, contour=contour) if len(contour) > 2 else fov


def _find_unpadded_box(rgb: np.ndarray) -> Box:
    """Return the box inside any rows and columns of a single color at the image's edges."""
    height, width = rgb.shape[:2]
    top, bottom = _count_uniform_lines(rgb), height - _count_uniform_lines(rgb[::-1])
    if top >= bottom:
        return 0, 0, width, height
    columns = rgb[top:bottom].swapaxes(0, 1)
    left, right = _count_uniform_lines(columns), width - _count_uniform_lines(columns[::-1])
    return (left, top, right, bottom) if left < right else (0, top, width, bottom)


def _count_uniform_lines(lines: np.ndarray) -> int:
    lines = lines[:, :: max(1, lines.shape[1] // 256)]
    color = lines[0, 0].astype(np.int16)
    if (lines[0] != color).any():
        return 0
    # For JPEG ringing on a bright page. Black has none, or it would include dark retina.
    tolerance = color.min() // 8
    for start in range(0, len(lines), 16):
        is_varied = (np.abs(lines[start : start + 16] - color) > tolerance).any(axis=(1, 2))
        if is_varied.any():
            return start + int(is_varied.argmax())
    return 0
