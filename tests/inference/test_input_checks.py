"""Images that are not usable fundus photographs are flagged, and real ones are not."""

import cv2
import numpy as np
import pytest
import skimage.data
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import vasculum
from vasculum.io.readers import read_rgb

NO_FUNDUS_EVIDENCE = "shows more than the retina"


def draw_chart(_):
    canvas = FigureCanvasAgg(Figure())
    canvas.figure.subplots().plot(np.random.default_rng(0).normal(size=(30, 5)).cumsum(axis=0))
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def crop_to_circle(image):
    circle = cv2.circle(np.zeros((600, 600), np.uint8), (300, 300), 290, 1, -1)
    return cv2.resize(image, (600, 600)) * circle[..., None]


def add_sensor_noise(image):
    noise = np.random.default_rng(0).normal(0, 3, image.shape)
    return (cv2.GaussianBlur(image, (0, 0), 1.2) + noise).clip(0, 255).astype(np.uint8)


def draw_external_eye(_):
    image, rng = np.full((600, 600, 3), (190, 130, 100), np.uint8), np.random.default_rng(0)
    cv2.ellipse(image, (300, 300), (280, 160), 0, 0, 360, (225, 205, 195), -1)
    for angle in rng.uniform(0, 2 * np.pi, 20):
        steps = np.array([6 * np.cos(angle), 3 * np.sin(angle)]) + rng.normal(0, 2, (42, 2))
        cv2.polylines(image, [(300 + steps.cumsum(axis=0)).astype(int)], False, (170, 70, 60), 2)
    for radius, color in (120, (110, 70, 40)), (50, (15, 10, 10)), (10, (255, 255, 255)):
        cv2.circle(image, (300, 300), radius, color, -1)
    for x in range(120, 500, 14):
        cv2.line(image, (x, 160), (x + (x - 300) // 5, 90), (30, 20, 20), 2)
    return add_sensor_noise(image)


def draw_lens_rim(_):
    image = np.full((600, 600, 3), (170, 90, 50), np.uint8)
    for radius in (190, 230, 265):
        cv2.circle(image, (310, 295), radius, (110, 50, 30), 5)
    return crop_to_circle(add_sensor_noise(image))


def invert_to_angiogram(retina):
    return (255 - retina[..., 1]) * (retina.max(axis=2) > 20)


# A function of the `retina` fixture, and a part of the expected message.
UNUSABLE_IMAGES = {
    "black": (np.zeros_like, "blank"),
    "white": (lambda retina: np.full_like(retina, 255), "blank"),
    "one pixel": (lambda retina: retina[:1, :1], "blank"),
    "one row": (lambda retina: retina[300:301], "vessel tree"),
    "thumbnail": (lambda retina: cv2.resize(retina, (96, 96)), "too small"),
    "chart": (draw_chart, "flat color"),
    "portrait": (lambda _: skimage.data.astronaut(), NO_FUNDUS_EVIDENCE),
    "face": (
        lambda _: cv2.resize(skimage.data.astronaut()[60:190, 160:290], (600, 600)),
        NO_FUNDUS_EVIDENCE,
    ),
    "face in a circle": (
        lambda _: crop_to_circle(skimage.data.astronaut()[20:220, 120:320]),
        NO_FUNDUS_EVIDENCE,
    ),
    "cat": (lambda _: skimage.data.chelsea(), NO_FUNDUS_EVIDENCE),
    "coffee in a circle": (lambda _: crop_to_circle(skimage.data.coffee()), NO_FUNDUS_EVIDENCE),
    "moon": (lambda _: skimage.data.moon(), NO_FUNDUS_EVIDENCE),
    "text": (lambda _: skimage.data.text(), NO_FUNDUS_EVIDENCE),
    "noise": (lambda retina: np.random.default_rng(0).integers(0, 256, retina.shape), "blue"),
    "external eye": (draw_external_eye, NO_FUNDUS_EVIDENCE),
    "lens rim": (draw_lens_rim, NO_FUNDUS_EVIDENCE),
    "angiogram": (invert_to_angiogram, NO_FUNDUS_EVIDENCE),
    "out of focus": (lambda retina: cv2.GaussianBlur(retina, (0, 0), 20), "blurred"),
    "BGR": (lambda retina: retina[..., ::-1], "red and blue are swapped"),
}


@pytest.fixture(scope="module")
def valid_masks(retina):
    result = vasculum.measure(retina)
    return {"vessels": result.mask, "arteries-veins": result.arteries_veins, "disc": result.disc}


def resize_masks(masks, image):
    shape = image.shape[1::-1]
    return {
        name: cv2.resize(mask.astype(np.uint8), shape, interpolation=cv2.INTER_NEAREST)
        for name, mask in masks.items()
    }


@pytest.mark.parametrize("case", UNUSABLE_IMAGES)
def test_unusable_image_is_flagged(case, retina):
    create_image, expected = UNUSABLE_IMAGES[case]
    with pytest.warns(UserWarning, match="flagged"):
        result = vasculum.segment(image := create_image(retina))
    assert result.status == "flagged"
    assert expected in result.message
    assert result.mask.shape == image.shape[:2]


@pytest.mark.parametrize("case", ["chart", "face", "external eye", "lens rim", "angiogram", "BGR"])
def test_unusable_image_is_flagged_despite_valid_masks(case, valid_masks, retina):
    create_image, expected = UNUSABLE_IMAGES[case]
    image = create_image(retina)
    result = vasculum.measure(image, masks=resize_masks(valid_masks, image))
    assert result.status == "flagged"
    assert expected in result.message


def test_single_output_model_flags_unusable_image():
    result = vasculum.load_model("maf-net").segment(draw_external_eye(None))
    assert NO_FUNDUS_EVIDENCE in result.message


@pytest.mark.parametrize("model", ["fast", pytest.param("precise", marks=pytest.mark.full)])
@pytest.mark.parametrize("name", ["16_r1", "48_r1", "100_r2"])
def test_ultra_widefield_frame_is_flagged(model, name, data_directory):
    path = data_directory / f"unlabelled/ultra-widefield/{name}.jpg"
    assert NO_FUNDUS_EVIDENCE in vasculum.load_model(model).segment(path).message


@pytest.mark.full
def test_ultra_widefield_frame_is_flagged_despite_valid_masks(valid_masks, data_directory):
    image = read_rgb(data_directory / "unlabelled/ultra-widefield/16_r1.jpg")
    masks = resize_masks({"vessels": valid_masks["vessels"]}, image)
    assert NO_FUNDUS_EVIDENCE in vasculum.measure(image, masks=masks).message


def test_valid_masks_are_not_flagged(valid_masks, retina):
    assert vasculum.measure(retina, masks=valid_masks).status == "ok"


@pytest.mark.parametrize("density", [0.02, 0.1, pytest.param(0.4, marks=pytest.mark.full)])
def test_mask_of_random_pixels_is_flagged(density, retina):
    mask = np.random.default_rng(0).random(retina.shape[:2]) < density
    result = vasculum.measure(retina, masks={"vessels": mask})
    assert result.status == "flagged"
    assert "does not look like a vessel tree" in result.message


def test_unusual_real_photographs_are_ok(data_directory, tmp_path):
    inputs = [data_directory / "unlabelled" / name for name in ("odd", "IDRiD")]
    summary = vasculum.segment(inputs, tmp_path, workers=1)
    assert (summary.ok, summary.flagged, summary.failed) == (10, 0, 0)


@pytest.mark.full
def test_myopic_eyes_are_ok(data_directory, tmp_path):
    paths = sorted(data_directory.glob("reduced/PALM/images/P*"))
    assert vasculum.measure(paths, tmp_path).ok >= 0.9 * len(paths) > 0


@pytest.mark.full
def test_few_real_photographs_are_flagged(data_directory, tmp_path):
    patterns = ["DRIVE/*/images", "STARE/stare-images", "CHASE_DB1/*.jpg", "HRF/images"]
    patterns += ["DRIONS-DB/images", "Drishti-GS/Training/Images"]
    inputs = [path for pattern in patterns for path in data_directory.glob(pattern)]
    summary = vasculum.segment(inputs, tmp_path)
    assert summary.failed == 0
    assert summary.flagged <= 0.02 * (summary.ok + summary.flagged)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda image: np.hstack([image, image[:, ::-1]]), "several fields of view"),
        (lambda image: cv2.resize(image, (600, 480)), "field of view is oval"),
    ],
)
def test_field_that_is_not_one_circle_is_flagged(transform, message, retina, quick_model):
    with pytest.warns(UserWarning, match=message):
        result = vasculum.segment(transform(retina), model=quick_model)
    assert result.status == "flagged"
