"""Each bundled vessel model reaches its scores, and its masks have the documented properties."""

import re
from itertools import product

import cv2
import numpy as np
import pytest
from helpers import ROOT, compute_dice, mark_full, requires_cuda

import vasculum
from vasculum.datasets.loading import load_datasets
from vasculum.io.readers import hash_pixels, read_rgb
from vasculum.models.repository import DEFAULT_MODEL, list_bundled_models, open_bundle

SAMPLE_NAMES = {"DRIVE": "01_test", "STARE": "im0162", "CHASE_DB1": "Image_11L", "HRF": "06_h"}
# Dice inside the field of view on those images, in that order.
SAMPLE_SCORES = {
    "fast": (0.8374, 0.8567, 0.8030, 0.8592),
    "precise": (0.8407, 0.8591, 0.8177, 0.8695),
    "maf-net": (0.8351, 0.8449, 0.7982, 0.8274),
    "mafe-net": (0.8336, 0.8296, 0.8186, 0.7855),
    "msaf-unet-16": (0.8347, 0.8312, 0.8092, 0.7730),
}
MODELS = [name for name in list_bundled_models() if open_bundle(name).card.task == "vessels"]
MODELS_WITHOUT_HRF = ("mafe-net", "msaf-unet-16")  # trained on the papers' combined set


parametrize_models = pytest.mark.parametrize(
    "model", [mark_full(name, condition=name != DEFAULT_MODEL) for name in MODELS]
)


def parametrize_samples(expected_failures=()):
    """Parametrize by model and data set. CI runs the default model on DRIVE."""
    xfail = pytest.mark.xfail(strict=True, raises=AssertionError, reason="see docs/models.md")
    cases = [
        mark_full(
            model,
            dataset,
            condition=model != DEFAULT_MODEL or dataset != "DRIVE",
            marks=[xfail] if (model, dataset) in expected_failures else [],
        )
        for model, dataset in product(MODELS, SAMPLE_NAMES)
    ]
    return pytest.mark.parametrize(("model", "dataset"), cases)


def read_sample(data_directory, dataset):
    examples = load_datasets([data_directory / dataset], ["test"])[0].examples
    example = next(each for each in examples if each.name == SAMPLE_NAMES[dataset])
    rgb = read_rgb(example.image_path)
    return rgb, example.read_label("vessels", rgb.shape[:2])


@pytest.mark.parametrize(
    ("model", "dataset"),
    [
        mark_full(
            model,
            dataset,
            condition=model != DEFAULT_MODEL and (model, dataset) != ("precise", "DRIVE"),
        )
        for model, dataset in product(MODELS, SAMPLE_NAMES)
    ],
)
def test_dice_on_sample_image(model, dataset, data_directory, tmp_path):
    (tmp_path / "split.csv").write_text(f"image,part\n{SAMPLE_NAMES[dataset]},test\n")
    scores = vasculum.evaluate(data_directory / dataset, model, split=tmp_path / "split.csv")
    expected = dict(zip(SAMPLE_NAMES, SAMPLE_SCORES[model], strict=True))[dataset]
    assert scores["fov"]["pooled"]["dice"] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("model", MODELS)
def test_documented_vessel_scores_match_card(model):
    row = re.search(rf"^\| `{model}` \| 0\..*", (ROOT / "docs/models.md").read_text(), re.M)[0]
    documented = [float(figure) for figure in re.findall(r"\| (0\.\d{3})", row)]
    expected = list(open_bundle(model).card.scores["test"].values())
    assert documented == pytest.approx(expected, abs=0.00051)


@pytest.mark.full
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dataset", SAMPLE_NAMES)
def test_dice_on_test_part_matches_card(model, dataset, data_directory):
    expected = open_bundle(model).card.scores["test"][dataset]
    scores = vasculum.evaluate(data_directory / dataset, model)
    assert scores["fov"]["pooled"]["dice"] == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("model", MODELS)
def test_card_lists_training_images_only(model, data_directory):
    seen = open_bundle(model).card.seen
    assert hash_pixels(read_rgb(data_directory / "CHASE_DB1/Image_01L.jpg")) in seen
    assert hash_pixels(read_rgb(data_directory / "CHASE_DB1/Image_11L.jpg")) not in seen
    expected_counts = {"fast": 3028, "precise": 3028, "maf-net": 65}
    assert len(seen) == expected_counts.get(model, 50)


@requires_cuda
@pytest.mark.parametrize("model", MODELS)
def test_cuda_mask_matches_cpu(model, retina):
    cpu, gpu = (vasculum.segment(retina, model=model, device=d).mask for d in ("cpu", "cuda"))
    assert compute_dice(cpu, gpu) >= 0.99


@parametrize_models
def test_mask_is_thresholded_probability_without_short_components(model, retina):
    result, card = vasculum.segment(retina, model=model), open_bundle(model).card
    assert np.array_equal(result.mask, result.probability >= card.threshold)
    statistics = cv2.connectedComponentsWithStats(result.mask.view(np.uint8))[2]
    lengths = np.hypot(statistics[:, cv2.CC_STAT_WIDTH], statistics[:, cv2.CC_STAT_HEIGHT])
    assert (lengths.min() > 5) == bool(card.shortest_piece)


@parametrize_models
def test_black_and_saturated_regions_have_no_vessels(model, retina):
    image = retina.copy()
    image[100:290, 200:420], image[310:500, 200:420] = 0, 255
    mask = vasculum.load_model(model).segment(image).mask
    assert not mask[105:285, 205:415].any()
    assert not mask[315:495, 205:415].any()


@parametrize_models
@pytest.mark.parametrize("background", [0, 255])
def test_rim_and_background_have_no_vessels(model, background, retina):
    rows, columns = np.mgrid[:600, :600]
    radius = np.hypot(rows - 299.5, columns - 299.5)
    image = np.where(radius[..., None] < 280, retina, background).astype(np.uint8)
    cv2.putText(image, "DOE, J.", (5, 30), 0, 1, (128, 128, 128), 2)
    result = vasculum.segment(image, model=model)
    assert result.status == "ok"
    assert not result.probability[radius > 282].any()
    assert not result.overlay()[radius > 282].any()
    assert result.mask[(radius > 274) & (radius < 282)].mean() < result.mask[radius < 274].mean()


@parametrize_samples()
def test_dice_is_invariant_to_padding_and_resolution(model, dataset, data_directory):
    (rgb, label), segment = read_sample(data_directory, dataset), vasculum.load_model(model).segment
    expected = pytest.approx(compute_dice(segment(rgb).mask, label), abs=0.01)
    padded = segment(np.pad(rgb, ((37, 300), (211, 0), (0, 0)))).mask
    assert compute_dice(padded[37:-300, 211:], label) == expected
    # The probability is downscaled, as half of a mask's 2 x 2 block has no right value.
    doubled = segment(cv2.resize(rgb, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC))
    halved = cv2.resize(doubled.probability, label.shape[::-1], interpolation=cv2.INTER_AREA)
    assert compute_dice(halved >= doubled.threshold, label) == expected


@parametrize_samples(expected_failures=[(model, "STARE") for model in MODELS_WITHOUT_HRF])
def test_gray_copy_gives_color_mask(model, dataset, data_directory):
    (rgb, _), segment = read_sample(data_directory, dataset), vasculum.load_model(model).segment
    expected = segment(rgb).mask
    for gray in (rgb[..., 1], cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)):
        assert compute_dice(segment(gray).mask, expected) >= 0.9
