"""Synthetic vessels with known measurements, at any rotation, reflection and scale."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

IMAGE_SIZE, FOV_RADIUS = 1024, 500


@dataclass(frozen=True)
class Pose:
    """A similarity transform of complex points, given from the image's center with y down."""

    degrees: float = 0
    mirrored: bool = False
    scale: int = 1

    @property
    def side(self):
        return IMAGE_SIZE * self.scale

    def __call__(self, points):
        points = -np.conj(points) if self.mirrored else np.asarray(points)
        rotated = points * np.exp(1j * np.radians(self.degrees)) * self.scale
        return rotated + (self.side / 2 - 0.5) * (1 + 1j)

    def draw_lines(self, *lines):
        """Return the pixels within half a width of (points, width) lines."""
        mask = np.zeros((self.side, self.side), bool)
        for points, width in lines:
            arc_lengths = np.append(0, np.abs(np.diff(points)).cumsum())
            dense = self(
                np.interp(
                    np.linspace(0, arc_lengths[-1], int(8 * arc_lengths[-1]) + 2),
                    arc_lengths,
                    points,
                )
            )
            xy, radius = np.column_stack([dense.real, dense.imag]), width * self.scale / 2
            candidates = cv2.polylines(
                np.zeros_like(mask, "u1"), [xy[::4].astype("i4")], False, 1, int(2 * radius) + 6
            )
            rows, columns = np.nonzero(candidates)
            inside = KDTree(xy).query(np.column_stack([columns, rows]))[0] <= radius
            mask[rows[inside], columns[inside]] = True
        return mask

    def draw_ellipse(self, center, half_width, half_height=None):
        rows, columns = np.ogrid[: self.side, : self.side]
        offset = (
            (columns + 1j * rows - self(center))
            / np.exp(1j * np.radians(self.degrees))
            / self.scale
        )
        return (offset.real / half_width) ** 2 + (
            offset.imag / (half_height or half_width)
        ) ** 2 <= 1

    def render_image(self, vessels=False, fovea=None):
        brightness = np.where(vessels, 0.7, 1) * self.draw_ellipse(0, FOV_RADIUS)
        if fovea is not None:
            fovea_mask = self.draw_ellipse(fovea, 25).astype("f4")
            brightness = brightness * (
                1 - 0.4 * cv2.GaussianBlur(fovea_mask, (0, 0), 12 * self.scale)
            )
        return (brightness[..., None] * np.array([200, 110, 50], "f4")).astype(np.uint8)


def create_ray(degrees, start_distance, end_distance, origin=0):
    return origin + np.array([start_distance, end_distance]) * np.exp(1j * np.radians(degrees))


def create_arc(center, radius, start_degrees, end_degrees):
    return center + radius * np.exp(1j * np.radians(np.linspace(start_degrees, end_degrees, 400)))


def paint_av_colors(arteries, veins):
    """Return red arteries, blue veins and green crossings."""
    channels = [arteries & ~veins, arteries & veins, veins & ~arteries]
    return np.dstack(channels).astype(np.uint8) * 255


POSES = [Pose(), Pose(mirrored=True), Pose(22.5), Pose(45), Pose(90), Pose(30, scale=2)]
