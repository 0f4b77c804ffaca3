"""`evaluate` on vessels: stored predictions, models, workers, and the output directory."""

import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import load_image, make_synthetic_image, read_csv_rows, save_image
from sklearn.metrics import f1_score, roc_auc_score
from typer.testing import CliRunner

import vasculum
from vasculum import UsageError
from vasculum.cli import app
from vasculum.evaluation import scorer

SEEDS = range(20, 24)
RED, GREEN, BLUE, ROC_COLOR = (255, 0, 0), (0, 255, 0), (0, 0, 255), (31, 119, 180)

PROBABILITY_WRITERS = {
    "{}.png": lambda path, p: save_image(path, np.rint(255 * p).astype(np.uint8)),
    "{}_prob.tif": lambda path, p: save_image(path, np.rint(65535 * p).astype(np.uint16)),
    "{}.npy": lambda path, p: np.save(path, p[None].astype(np.float32)),
    "{}_map.npy": lambda path, p: np.save(path, p.astype(np.float16)),
}
WRITERS = PROBABILITY_WRITERS | {
    "{}_out.png": lambda path, p: save_image(path, (p >= 0.5).astype(np.uint8) + (p > 0.8)),
    "{}_mask.png": lambda path, p: save_image(path, p >= 0.5),
    "{}_seg.png": lambda path, p: save_image(path, (p >= 0.5).astype(np.uint8)),
    "{}.jpg": lambda path, p: save_image(path, p >= 0.5, quality=90),
    "{}_pred.npy": lambda path, p: np.save(path, (p >= 0.5) * 255.0),
}


def make_probability(seed):
    """Return a noisy probability map, in multiples of 1/255 so that every format holds it."""
    label = make_synthetic_image(seed)[1].astype(np.float32)
    noise = np.random.default_rng(seed).normal(0, 0.2, label.shape)
    return np.rint(255 * (cv2.GaussianBlur(label, (0, 0), 1) + noise).clip(0, 1)) / 255


def write_predictions(directory, name_format="{}.png"):
    directory.mkdir()
    for seed in SEEDS:
        WRITERS[name_format](directory / name_format.format(f"eye{seed}"), make_probability(seed))
    return directory


def find_color(path, color):
    return (np.abs(load_image(path)[..., :3].astype(int) - color) < 12).all(axis=2)


@pytest.mark.parametrize("name_format", WRITERS)
def test_prediction_formats_score_equally(name_format, synthetic_test_dataset, tmp_path):
    predictions = write_predictions(tmp_path / "p", name_format)
    scores = vasculum.evaluate(synthetic_test_dataset, predictions=predictions)
    labels = np.ravel([make_synthetic_image(seed)[1] for seed in SEEDS])
    probabilities = np.ravel([make_probability(seed) for seed in SEEDS])
    pooled = scores["whole_image"]["pooled"]
    assert pooled["dice"] == pytest.approx(f1_score(labels, probabilities >= 0.5))
    if name_format in PROBABILITY_WRITERS:
        assert pooled["auc"] == pytest.approx(roc_auc_score(labels, probabilities), abs=1e-6)
    else:
        assert pooled["auc"] is None
        assert scores["fov"]["per_image_mean"]["pr_auc"] is None
    assert scores["protocol"]["field_of_view"] == "derived from the photographs"


@pytest.mark.parametrize(
    ("corrupt_file", "expected"),
    [
        (lambda path: path.unlink(), "eye21 has no prediction"),
        (lambda path: np.save(path, np.zeros((80, 80))), "80 x 80, but its photograph is 160"),
        (lambda path: np.save(path, 9 * np.load(path) - 4), "from -4 to 5"),
        (lambda path: np.save(path, np.load(path) * np.nan), "NaN"),
        (lambda path: np.save(path, np.array([{}])), "not a NumPy array of numbers"),
        (lambda path: shutil.copy(path, path.with_suffix(".png")), "eye21 has several"),
        (lambda path: shutil.copy(path, path.with_stem("eye21_gt")), "eye21 has several"),
        (lambda path: np.save(path, (np.load(path) * 255).astype(np.uint16)), "whole range"),
        (
            lambda path: save_image(path, make_synthetic_image(21)[0], format="PNG").rename(
                path.with_suffix(".png")
            ),
            "color image",
        ),
    ],
)
def test_invalid_prediction_is_refused(corrupt_file, expected, synthetic_test_dataset, tmp_path):
    corrupt_file(write_predictions(tmp_path / "p", "{}.npy") / "eye21.npy")
    with pytest.raises(UsageError, match=expected):
        vasculum.evaluate(synthetic_test_dataset, predictions=tmp_path / "p")


def test_probabilities_in_percent_are_refused(synthetic_test_dataset, tmp_path):
    for seed in SEEDS:
        save_image(tmp_path / f"eye{seed}.png", (100 * make_probability(seed)).astype(np.uint8))
    with pytest.raises(UsageError, match="not in percent"):
        vasculum.evaluate(synthetic_test_dataset, predictions=tmp_path)


def test_predictions_of_other_output_are_refused(synthetic_test_dataset, tmp_path):
    write_predictions(tmp_path / "disc")
    with pytest.raises(UsageError, match="holds disc/, but no vessels/"):
        vasculum.evaluate(synthetic_test_dataset, predictions=tmp_path)


def test_equal_names_in_two_parts_match_only_scored_part(tmp_path):
    for seed, part in enumerate(("train", "test")):
        image, label = make_synthetic_image(seed)
        save_image(tmp_path / f"set/images/{part}/1.png", image)
        save_image(tmp_path / f"set/vessels/{part}/1.png", label)
        save_image(tmp_path / f"nested/{part}/Original/1.png", label)
    save_image(tmp_path / "flat/1.png", label)
    scores = vasculum.evaluate(
        tmp_path / "set", predictions=[tmp_path / "flat", tmp_path / "nested"]
    )
    assert [result["fov"]["pooled"]["dice"] for result in scores["results"]] == [1, 1]
    save_image(tmp_path / "nested/train/1.png", label)
    shutil.rmtree(tmp_path / "nested/test")
    with pytest.raises(UsageError, match="test/1 has no prediction"):
        vasculum.evaluate(tmp_path / "set", predictions=tmp_path / "nested")


def test_inverted_labels_are_refused(tmp_path):
    save_image(tmp_path / "images/1.png", make_synthetic_image(0)[0])
    save_image(tmp_path / "vessels/1.png", ~make_synthetic_image(0)[1])
    with pytest.raises(UsageError, match="white on black"):
        vasculum.evaluate(tmp_path, predictions=tmp_path / "vessels")


def test_padding_changes_no_score_inside_fov(synthetic_test_dataset, tmp_path):
    shutil.copytree(synthetic_test_dataset, tmp_path / "padded")
    predictions = write_predictions(tmp_path / "p")
    original = vasculum.evaluate(synthetic_test_dataset, predictions=predictions)
    for path in tmp_path.rglob("*.png"):
        pixels = load_image(path)
        save_image(path, np.pad(pixels, [(70, 20), (5, 90), (0, 0)][: pixels.ndim]))
    padded = vasculum.evaluate(tmp_path / "padded", predictions=predictions)
    assert padded["fov"]["pooled"] == pytest.approx(original["fov"]["pooled"], nan_ok=True)
    accuracies = [each["whole_image"]["pooled"]["accuracy"] for each in (padded, original)]
    assert accuracies[0] > accuracies[1]


def test_seen_image_is_refused_after_renaming(trained_run, synthetic_dataset, tmp_path):
    save_image(tmp_path / "images/other.tif", load_image(synthetic_dataset / "images/eye03.png"))
    save_image(tmp_path / "vessels/other.png", load_image(synthetic_dataset / "vessels/eye03.png"))
    with pytest.raises(UsageError, match="trained or tuned on"):
        vasculum.evaluate(tmp_path, trained_run)
    allowed = vasculum.evaluate(tmp_path, trained_run, allow_seen=True)
    assert "trained or tuned on 1 of these images" in str(allowed)
    assert allowed["fov"]["intervals"]["pooled"]["dice"] is None  # one image has no spread


def test_result_directory_scores_as_its_model(trained_run, synthetic_test_dataset, tmp_path):
    images = synthetic_test_dataset / "images"
    vasculum.segment(images, tmp_path, model=trained_run, probability=True)
    scores = vasculum.evaluate(synthetic_test_dataset, trained_run, predictions=tmp_path)
    (comparison,) = scores["comparisons"]
    assert comparison["fov"]["intervals"]["pooled"]["dice"] == [0, 0]
    assert comparison["fov"]["pooled"]["auc"] == pytest.approx(0, abs=0.01)


def test_worker_processes_match_one_thread(trained_run, synthetic_dataset, tmp_path, monkeypatch):
    options = {"predictions": synthetic_dataset / "vessels", "allow_seen": True}
    expected = vasculum.evaluate(synthetic_dataset, trained_run, workers=1, **options)
    monkeypatch.setattr(scorer, "_MIN_IMAGES_FOR_PROCESSES", 2)
    monkeypatch.setattr(scorer, "open_thread_executor", None)
    actual = vasculum.evaluate(
        synthetic_dataset, trained_run, workers=2, output=tmp_path, **options
    )
    assert actual == expected
    assert len(actual["results"][0]["seen_images"]) == 8
    assert len(list(tmp_path.glob("errors/*/*.png"))) == 16


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"workers": 0}, "--workers must be"),
        ({"part": "tset"}, "Invalid part 'tset'"),
        ({"task": "av"}, "Invalid task 'av'.*arteries-veins"),
        ({"threshold": 50}, "between 0 and 1, not 50"),
    ],
)
def test_invalid_argument_is_refused(options, expected, synthetic_test_dataset):
    with pytest.raises(UsageError, match=expected):
        vasculum.evaluate(synthetic_test_dataset, **options)


def test_command_writes_json_tables_and_figures(trained_run, synthetic_test_dataset, tmp_path):
    predictions, output = write_predictions(tmp_path / "=my_tool & $co|"), tmp_path / "out"
    rows = (f"eye{seed},test,{'Smith' if seed < 22 else 'MRN4711x'}\n" for seed in SEEDS)
    (tmp_path / "split.csv").write_text("image,part,person\n" + "".join(rows))
    arguments = [synthetic_test_dataset, "--model", trained_run, "--predictions", predictions]
    arguments += ["--split", tmp_path / "split.csv", "--workers", 2, "--json", "-o", output]
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    scores = json.loads(result.stdout)
    assert scores == json.loads((output / "scores.json").read_text())
    dice = scores["fov"]["pooled"]["dice"]
    low, high = scores["fov"]["intervals"]["pooled"]["dice"]
    assert low < dice < high
    assert len(scores["results"][0]["per_image"][0]["counts"]["fov"]) == 12  # as experiments store

    rows = read_csv_rows(output / "scores.csv")
    assert float(rows[0]["dice"]) == dice
    assert rows[0]["annotator"] == "the directory's vessels/"
    assert float(rows[0]["threshold"]) == vasculum.load_model(trained_run).card.threshold
    assert (rows[4]["name"], rows[4]["threshold"]) == ("'=my_tool & $co|", "0.5")
    people = [row["person"] for row in read_csv_rows(output / "per_image.csv")]
    assert people == (["person-1"] * 4 + ["person-2"] * 4) * 2
    assert f"{dice:.4f}" in (output / "scores.md").read_text()
    assert r"| =my\_tool \& $co\| |" in (output / "scores.md").read_text()
    assert r"=my\_tool \& \$co\textbar{} & " in (output / "scores.tex").read_text()
    for path in output.glob("*.*"):
        for private_text in ("smith", "mrn4711x", str(tmp_path.parent).lower()):
            assert private_text.encode() not in path.read_bytes().lower(), path.name

    assert find_color(output / "roc.png", ROC_COLOR).sum() > 500  # more than the legend's line
    assert find_color(output / "crops.png", BLUE).sum() > 500
    assert find_color(output / "masks.png", GREEN).sum() > 500
    error_path = output / "errors/_my_tool _ _co_/eye20.png"
    mask, label = make_probability(20) >= 0.5, make_synthetic_image(20)[1]
    assert np.array_equal(find_color(error_path, RED)[:160], mask & ~label)
    assert np.array_equal(find_color(error_path, BLUE)[:160], ~mask & label)


@pytest.mark.parametrize("has_fov_boundary", [True, False])
def test_figures_hide_burned_in_text(has_fov_boundary, tmp_path):
    image, label = make_synthetic_image(0)
    if not has_fov_boundary:
        image, label = image[30:130, 30:130].copy(), label[30:130, 30:130]
    text, text_color = np.zeros_like(label), (255, 0, 255)
    text[2:10, 2:14] = True
    image[text] = text_color
    for name, pixels in {"images": image, "vessels": label, "fov": label | True}.items():
        save_image(tmp_path / f"set/{name}/a.png", pixels)
    save_image(tmp_path / "tool/a.png", label | text)
    vasculum.evaluate(tmp_path / "set", predictions=tmp_path / "tool", output=tmp_path / "out")
    for name in ("crops.png", "masks.png"):
        assert not find_color(tmp_path / "out" / name, text_color).any()
        assert (find_color(tmp_path / "out" / name, (200, 110, 50)).sum() > 999) == has_fov_boundary
    if has_fov_boundary:
        assert not find_color(tmp_path / "out/errors/tool/a.png", RED)[:160].any()


def test_similar_source_names_get_separate_error_images(synthetic_test_dataset, tmp_path):
    directories = [write_predictions(tmp_path / name) for name in ("v1.0", "v1_0")]
    vasculum.evaluate(synthetic_test_dataset, predictions=directories, output=tmp_path / "out")
    assert len(list(tmp_path.glob("out/errors/*/*.png"))) == 8


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"scores.csv": "mine"}, r"scores\.csv was not written by this command"),
        ({".vasculum-evaluation": "", "scores.json": '{"format_version": 99}'}, "version 99"),
    ],
)
def test_foreign_output_is_not_overwritten(files, expected, synthetic_test_dataset, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    predictions = synthetic_test_dataset / "vessels"
    with pytest.raises(UsageError, match=expected):
        vasculum.evaluate(synthetic_test_dataset, predictions=predictions, output=tmp_path)
    assert {name: (tmp_path / name).read_text() for name in files} == files


@pytest.mark.parametrize(
    ("name", "pattern", "part", "expected"),
    [
        ("DRIVE", "test/2nd_manual/*", "test", {"whole_image": 0.7879, "fov": 0.7881}),
        pytest.param(
            "STARE", "labels-vk/*", "all", {"whole_image": 0.7401}, marks=pytest.mark.full
        ),
        pytest.param(
            "CHASE_DB1", "*2ndHO.png", "all", {"whole_image": 0.7765}, marks=pytest.mark.full
        ),
    ],
)
def test_second_observer_has_known_dice(name, pattern, part, expected, data_directory, tmp_path):
    for path in (data_directory / name).glob(pattern):
        (tmp_path / path.name).symlink_to(path)
    scores = vasculum.evaluate(data_directory / name, predictions=tmp_path, part=part)
    for region, dice in expected.items():
        assert scores[region]["per_image_mean"]["dice"] == pytest.approx(dice, abs=5e-5)
        assert scores["second_observer"][region] == scores[region]
