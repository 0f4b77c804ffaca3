"""Synthetic images that are not fundus photographs, for the quality head's second logit."""

import string
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.random import Generator
from quality_samples import add_noise, convert_to_uint8, resize_image

NEGATIVES = (
    *("chart", "text", "natural", "natural", "face", "eye", "eye", "lens_rim", "noise"),
    *("angiogram", "bgr", "lashes", "lashes"),
)
_SIDE = 768
_CENTER = (_SIDE // 2, _SIDE // 2)
_SKIMAGE_DIRECTORY = Path(skimage.data.__file__).parent
_SKIMAGE_NAMES = (
    "astronaut.png brick.png camera.png cell.png chelsea.png clock_motion.png coffee.png coins.png "
    "grass.png gravel.png hubble_deep_field.jpg ihc.png moon.png motorcycle_left.png page.png "
    "rocket.jpg astronaut.png chelsea.png coffee.png"
)


def create_texture(rng: Generator, node_count: int) -> np.ndarray:
    """Return a smooth random (side, side, 1) field with about unit variance."""
    nodes = rng.standard_normal((node_count, node_count), np.float32)
    return cv2.resize(nodes, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)[..., None]


def create_surface(rng: Generator, color: np.ndarray, roughness: float) -> np.ndarray:
    """Return an unevenly lit and textured uint8 surface of `color`."""
    texture = sum(create_texture(rng, count) * rng.random() for count in (12, 50, 200))
    return convert_to_uint8(color * np.exp(0.2 * create_texture(rng, 4) + roughness * texture))


def draw_chart(rng: Generator) -> np.ndarray:
    """Return a matplotlib chart of a random type."""
    background = str(rng.choice(["white", "white", "0.85", "black", "wheat"]))
    figure = Figure((7, rng.uniform(4, 7)), dpi=110, facecolor=background)
    axes = figure.add_subplot(facecolor=background)
    series = rng.normal(size=(rng.integers(8, 150), rng.integers(2, 9))).cumsum(axis=0)
    match rng.integers(6):
        case 0:
            axes.bar(range(8), series[:8, 0])
        case 1:
            axes.scatter(series[:, 0], series[:, 1])
        case 2:
            axes.pie(np.abs(series[0]))
        case 3:
            axes.contour(series)
        case _:
            axes.plot(series, linewidth=rng.uniform(0.7, 4))
    axes.grid(rng.random() < 0.5)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def draw_text(rng: Generator) -> np.ndarray:
    """Return a page of random letters."""
    page = create_surface(rng, rng.uniform(180, 255) * rng.uniform(0.9, 1, 3), 0.005)
    scale = rng.uniform(0.4, 1.6)
    for y in range(50, int(rng.integers(300, _SIDE)), int(36 * scale)):
        line = "".join(rng.choice(list(string.ascii_letters + " " * 10), rng.integers(20, 90)))
        cv2.putText(page, line, (30, y), cv2.FONT_HERSHEY_SIMPLEX, scale, (20, 20, 20), 1)
    return page if rng.random() < 0.8 else 255 - page


def crop_natural_image(rng: Generator) -> np.ndarray:
    """Return a random crop of one of scikit-image's bundled photographs."""
    path = _SKIMAGE_DIRECTORY / rng.choice(_SKIMAGE_NAMES.split())
    image = np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))
    side = int(min(image.shape[:2]) * rng.uniform(0.4, 1))
    top, left = (rng.integers(length - side + 1) for length in image.shape[:2])
    image = image[top : top + side, left : left + side]
    if rng.random() < 0.3:
        image = convert_to_uint8(image * np.array([1, 0.55, 0.3]))
    return resize_image(image, _SIDE / side)


def crop_face(rng: Generator) -> np.ndarray:
    """Return the face in scikit-image's `astronaut`, or an eye of its `chelsea`."""
    name, x, y = [("astronaut", 224, 115), ("chelsea", 172, 115)][int(rng.random() < 0.3)]
    image = np.asarray(cv2.imread(str(_SKIMAGE_DIRECTORY / f"{name}.png"), cv2.IMREAD_COLOR_RGB))
    radius = int(rng.integers(45, 115))
    return resize_image(image[y - radius : y + radius, x - radius : x + radius], _SIDE / radius / 2)


def draw_eyelids(
    image: np.ndarray, opening: float, color: np.ndarray, rng: Generator
) -> np.ndarray:
    """Cover `image` with eyelids and lashes. `opening` is the open share of its height."""
    x = np.linspace(-1, 1, _SIDE)
    skin = create_surface(rng, color, 0.06)
    cover, lashes = np.zeros((2, _SIDE, _SIDE), np.uint8)
    for sign in (-1, 1):
        arch = opening * rng.uniform(0.85, 1.15) * (1 - rng.uniform(0.3, 1) * x**2)
        margin = _SIDE / 2 * (1 + sign * arch)
        cover[sign * (np.arange(_SIDE)[:, None] - margin) > 0] = 255
        direction = sign if opening < 0.5 and rng.random() < 0.7 else -sign
        steps, length = np.linspace(0, 1, 10), rng.uniform(50, 210)
        for root in rng.integers(0, _SIDE, rng.integers(15, 90)):
            bend = (60 * x[root] + rng.normal(0, 25)) * steps**2 + rng.normal(0, 15) * steps
            reach = direction * length * rng.uniform(0.4, 1) * steps
            points = np.column_stack([root + bend, margin[root] + reach]).astype(np.int32)
            cv2.polylines(lashes, [points], False, (255,), int(rng.integers(1, 6)), cv2.LINE_AA)
    lash_color = rng.uniform(0, 35) if rng.random() < 0.7 else color * rng.uniform(0.8, 1.5)
    values = image.astype(np.float32)
    for mask, layer, sigma in ((cover, skin, 8), (lashes, lash_color, 3)):
        alpha = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.6, sigma))[..., None] / np.float32(255)
        values += alpha * (layer - values)
    return convert_to_uint8(values)


def draw_external_eye(rng: Generator) -> np.ndarray:
    """Return an eye with conjunctival vessels, iris, pupil, reflection, eyelids and lashes."""
    image = create_surface(rng, rng.uniform(150, 235) * rng.uniform((1, 0.75, 0.65), 1.01), 0.02)
    for _ in range(rng.integers(30)):
        course = (rng.normal(0, 7, 2) + rng.normal(0, 5, (25, 2))).cumsum(axis=0)
        points = (course + rng.uniform(0, _SIDE, 2)).astype(np.int32)
        cv2.polylines(image, [points], False, (170, 80, 70), 1, cv2.LINE_AA)
    center, radius = rng.normal(_SIDE / 2, 30, 2).astype(int), int(rng.integers(90, 290))
    iris = rng.uniform(40, 150) * rng.uniform((0.7, 0.5, 0.25), (1.1, 0.9, 1))
    cv2.circle(image, center.tolist(), radius, iris.tolist(), -1)
    for angle in rng.uniform(0, 2 * np.pi, rng.integers(300)):
        end = center + radius * rng.uniform(0.6, 1) * np.array([np.cos(angle), np.sin(angle)])
        color = (iris * rng.uniform(0.7, 1.3)).tolist()
        cv2.line(image, center.tolist(), end.astype(int).tolist(), color, 2)
    pupil = (10, 8, 8) if rng.random() < 0.6 else (200, 80, 30)
    cv2.circle(image, center.tolist(), int(radius * rng.uniform(0.25, 0.75)), pupil, -1)
    reflection = (center + rng.normal(0, radius / 4, 2)).astype(int).tolist()
    cv2.circle(image, reflection, int(rng.integers(5, 25)), (255, 255, 255), -1)
    skin = rng.uniform(80, 235) * np.array([1, rng.uniform(0.6, 0.8), rng.uniform(0.4, 0.65)])
    image = draw_eyelids(image, rng.uniform(0.25, 0.75), skin, rng)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 4))


def draw_lens_rim(rng: Generator) -> np.ndarray:
    """Return a featureless lens with rings and reflections."""
    color = rng.uniform(20, 220) * rng.uniform((0.8, 0.4, 0.15), 1)
    image = create_surface(rng, color, rng.uniform(0, 0.015))
    for index in range(rng.integers(2, 8)):
        is_ring = index % 2 == 0
        center = rng.normal(_SIDE / 2, 20 if is_ring else 120, 2).astype(int).tolist()
        radius = int(rng.integers(200, 380) if is_ring else rng.integers(4, 30))
        thickness = int(rng.integers(2, 30)) if is_ring else -1
        cv2.circle(image, center, radius, (color * rng.uniform(0, 2)).tolist(), thickness)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.7, 4))


def create_wide_field(photograph: np.ndarray, rng: Generator) -> np.ndarray:
    """Imitate an ultra-widefield retina by shrinking a photograph and mirroring its center."""
    height, width = photograph.shape[:2]
    center = photograph[height // 6 : -height // 6, width // 6 : -width // 6]
    side = int(rng.integers(120, 300)) * 2
    center = cv2.resize(center, (side, side), interpolation=cv2.INTER_AREA)
    margins = [(_SIDE - side) // 2] * 4
    values = cv2.copyMakeBorder(center, *margins, cv2.BORDER_REFLECT).astype(np.float32)
    y, x = np.mgrid[-1 : 1 : _SIDE * 1j, -1 : 1 : _SIDE * 1j].astype(np.float32)
    sharpness = np.exp(-rng.uniform(0, 2) * (x**2 + y**2))[..., None]
    values = sharpness * values + (1 - sharpness) * cv2.blur(values, (61, 61))
    color = rng.uniform(60, 140) * rng.uniform((0.8, 0.7, 0), (1.2, 1.1, 0.25))
    return convert_to_uint8(values * (color / (values.mean(axis=(0, 1)) + 1)) * sharpness**0.3)


def create_negative(
    kind: str, photograph: np.ndarray, field: np.ndarray, rng: Generator
) -> np.ndarray:
    """Return a uint8 RGB image of `kind`. Some kinds derive from `photograph` and its `field`."""
    if kind == "bgr":
        return photograph[..., ::-1] * field[..., None]
    if kind == "angiogram":
        green = photograph[..., 1].astype(np.float32)
        coverage = cv2.blur(field.astype(np.float32), (81, 81))
        background = cv2.blur(green * field, (81, 81)) / np.maximum(coverage, 1e-3)
        inverse = rng.uniform(50, 120) * ((background + 5) / (green + 5)) ** rng.uniform(1, 3)
        inverse = inverse if rng.random() < 0.6 else 255 - green
        return cv2.cvtColor(convert_to_uint8(inverse) * field, cv2.COLOR_GRAY2RGB)
    if kind == "lashes":
        color = rng.uniform(25, 200) * rng.uniform((0.7, 0.7, 0), (1, 1, 0.9))
        image = draw_eyelids(create_wide_field(photograph, rng), rng.uniform(0.5, 0.85), color, rng)
    elif kind == "noise":
        count = int(2 ** rng.uniform(4, 9.6))
        planes = [create_texture(rng, count) for _ in range(rng.choice([1, 3]))]
        noise = np.concatenate(planes, axis=2) * rng.uniform(4, 60)
        image = convert_to_uint8(rng.uniform((80, 50, 20), 170) + noise)
    else:
        image = {
            "chart": draw_chart,
            "text": draw_text,
            "natural": crop_natural_image,
            "face": crop_face,
            "eye": draw_external_eye,
            "lens_rim": draw_lens_rim,
        }[kind](rng)
    if kind not in ("chart", "text") or rng.random() < 0.4:
        image = add_noise(image, rng.uniform(0, 3), rng)
    if kind != "chart" and rng.random() < (0.8 if kind == "lens_rim" else 0.4):
        image = image * cv2.circle(np.zeros_like(image), _CENTER, _SIDE // 2 - 4, (1, 1, 1), -1)
    return image
