"""Training photographs for the quality head, with their augmented and degraded copies."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from common import list_examples
from numpy.random import Generator

# These names seed the samples, so renaming one changes its samples.
AUGMENTATIONS = ("grey", "cast", "jpeg", "low_resolution", "disc_crop", "zoom_in", "zoom_out")
DEGRADATIONS = ("blur", "haze", "darkness", "glare", "shadow", "cataract")
# Model-labelled from thumbnails: too poor to serve as gradable examples.
_POOR_FIVES_NUMBERS = (166, 256, 269, 281, 294, 307, 332, 370, 384, 399, 410)
_POOR_PREFIXES = ("P0060", *(f"train_{number}_" for number in _POOR_FIVES_NUMBERS))
_FULL_SIZE_COUNTS = {  # how many training images of each set to use
    "DRIVE": 20,
    "STARE": 10,
    "CHASE_DB1": 8,
    "HRF": 15,
    "DRIONS-DB": 20,
    "Drishti-GS": 20,
}
_REDUCED_SETS = ("FIVES", "GAVE", "G1020", "PAPILA", "PALM", "IDRiD", "DeepDRiD")


@dataclass(frozen=True)
class Photograph:
    """A real photograph. `target` is its quality from 0 to 1, or NaN if that is unknown."""

    dataset: str
    path: Path
    target: float

    @property
    def is_myopic(self) -> bool:
        """Whether PALM labels the eye as pathological myopia."""
        return self.dataset == "PALM" and self.path.name.startswith("P")


def compute_graded_target(row: dict[str, str]) -> float:
    """Return the target for DeepDRiD's grades: NaN if `overall` and `clarity` disagree."""
    clarity, artifact = int(row["clarity"]), int(row["artifact"])
    if row["overall"] == "1":
        return {10: 1.0, 8: 0.95, 6: 0.7}.get(clarity, np.nan)
    if clarity >= 8 and artifact <= 1:
        return np.nan
    return {10: 0.4, 8: 0.2}.get(clarity, 0.0)


def list_photographs(data_directory: Path) -> Iterator[Photograph]:
    """Yield the training and validation photographs. Those without a grade are assumed good."""
    for dataset, count in _FULL_SIZE_COUNTS.items():
        for example in list_examples(data_directory / dataset)[:count]:
            yield Photograph(dataset, example.image_path, 1.0)
    with (data_directory / "reduced/DeepDRiD/quality.csv").open(newline="") as file:
        grades = {row["image"]: row for row in csv.DictReader(file)}
    for dataset in _REDUCED_SETS:
        for example in list_examples(data_directory / "reduced" / dataset):
            path = example.image_path
            target = np.nan if path.name.startswith(_POOR_PREFIXES) else 1.0
            if dataset == "DeepDRiD":
                target = compute_graded_target(grades[path.name])
            yield Photograph(dataset, path, target)


def resize_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Resample `image` by `scale`, averaging when it shrinks."""
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=interpolation)


def convert_to_uint8(values: np.ndarray) -> np.ndarray:
    """Round and saturate `values` to uint8."""
    return cv2.convertScaleAbs(np.maximum(values, 0))


def compress_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    """Return an RGB `image` after a JPEG round trip."""
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def add_noise(image: np.ndarray, sigma: float, rng: Generator) -> np.ndarray:
    """Add Gaussian noise of `sigma` gray levels, partly shared by the channels; return uint8."""
    tile = rng.normal(0, 0.7 * sigma, (256, 256, 3)) + rng.normal(0, 0.7 * sigma, (256, 256, 1))
    height, width = image.shape[:2]
    noise = np.tile(tile.astype(np.float32), (height // 256 + 1, width // 256 + 1, 1))
    return convert_to_uint8(image + noise[:height, :width])


def augment_image(
    image: np.ndarray, field: np.ndarray, kind: str, rng: Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the image, field mask and zoom after a change that leaves vessels visible."""
    zoom = 1.0
    if kind == "grey":
        gray = image[..., 1] if rng.random() < 0.65 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        image = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
    elif kind == "cast":
        gains = np.exp(rng.uniform(-0.25, 0.25, 3) + rng.uniform(-0.3, 0.15))
        curve = (np.arange(256)[:, None, None] / 255) ** rng.uniform(0.75, 1.25) * gains * 255
        image = cv2.LUT(image, convert_to_uint8(curve))
        if rng.random() < 0.4:
            image = cv2.addWeighted(image, 2, cv2.GaussianBlur(image, (0, 0), 2), -1, 0)
    elif kind == "jpeg":
        image = compress_jpeg(add_noise(image, rng.uniform(0, 3), rng), int(rng.integers(40, 85)))
    elif kind == "low_resolution":
        small = resize_image(image, rng.uniform(420, 700) / max(field.shape))
        image = cv2.resize(compress_jpeg(small, int(rng.integers(80, 99))), field.shape[::-1])
    elif kind == "zoom_out":
        zoom = rng.uniform(0.5, 0.8)
    elif kind in ("disc_crop", "zoom_in"):
        # A crop of half the field has the statistics of a zoom of 2 at a quarter of the cost.
        share = rng.uniform(0.25, 0.5) if kind == "disc_crop" else rng.uniform(0.5, 0.8)
        radius = int(share * max(field.shape) / 2)
        x, y = field.shape[1] // 2, field.shape[0] // 2
        if kind == "disc_crop":
            brightness = cv2.blur(image[..., 1] * field, (71, 71))
            x, y = cv2.minMaxLoc(brightness)[3]
            zoom = 0.707 * rng.choice([1, rng.uniform(1.4 * share, 1)])
        window = np.s_[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius]
        image, field = image[window], field[window]
        if kind == "zoom_in":
            circle = cv2.circle(np.zeros_like(field), (radius, radius), radius, (1,), -1)
            field = field * circle
    return image, field, zoom


def degrade_image(
    image: np.ndarray, field: np.ndarray, kind: str, severity: float, rng: Generator
) -> np.ndarray:
    """Degrade a field of 1,024 pixels. `severity` is from 0 to 1; 0.4 is about borderline."""
    values = image.astype(np.float32)
    mean_color = np.array(cv2.mean(image, field)[:3], np.float32)
    y, x = np.mgrid[-1:1:32j, -1:1:32j]

    def upsample(coarse: np.ndarray) -> np.ndarray:
        return cv2.resize(cv2.merge([coarse.astype(np.float32)] * 3), field.shape[::-1])

    def create_region() -> np.ndarray:
        """Return a soft mask over a share of the field that grows with `severity`."""
        angle, offset = rng.uniform(0, 2 * np.pi), rng.uniform(0, 1.5)
        distance = np.hypot(x - offset * np.cos(angle), y - offset * np.sin(angle))
        if offset < 0.5 and rng.random() < 0.5:
            distance = -distance
        distance += cv2.resize(rng.normal(0, 0.07, (4, 4)), (32, 32))
        edge = np.quantile(distance[np.hypot(x, y) < 1], 0.85 * severity**1.3)
        region = 1 / (1 + np.exp((distance - edge) / rng.uniform(0.05, 0.15)))
        return upsample(region * min(1, 4 * severity))

    if kind in ("blur", "cataract"):
        sigma = 0.3 + (10 if kind == "blur" else 6) * severity**1.4
        ratio = rng.uniform(0.75, 1.33)
        mask = cv2.merge([field.astype(np.float32)] * 3)
        blurred, coverage = (
            cv2.GaussianBlur(plane, (0, 0), sigmaX=sigma * ratio, sigmaY=sigma / ratio)
            for plane in (values * mask, mask)
        )
        values = blurred / np.maximum(coverage, 1e-3)
    if kind in ("haze", "cataract"):
        density = (2.8 if kind == "haze" else 1.7) * severity
        transmission = upsample(
            np.exp(-density * cv2.resize(rng.uniform(0.6, 1.4, (3, 3)), x.shape))
        )
        color = mean_color * rng.uniform(0.8, 1.2) + rng.uniform(0, 45) * rng.uniform(0.7, 1.3, 3)
        values = values * transmission + (1 - transmission) * color.astype(np.float32)
    elif kind == "darkness":
        final_gain = rng.uniform(2, 5) / max(mean_color[1], 10)
        values *= upsample((final_gain * np.exp(-0.7 * (x**2 + y**2))) ** severity)
    elif kind == "glare":
        color = rng.uniform(150, 290) * rng.uniform((0.8, 0.75, 0.55), 1.05)
        values += create_region() * (color.astype(np.float32) - values)
    elif kind == "shadow":
        color = rng.uniform(0, 25) * rng.uniform(0.7, 1.3, 3)
        values += create_region() * (color.astype(np.float32) - values)
    noisy = add_noise(values, rng.uniform(0.5, 2.2) * min(1, 3 * severity), rng)
    return compress_jpeg(noisy, int(rng.integers(80, 98)))
