"""`evaluate` on the outputs other than vessels, and its choice of task."""

import numpy as np
import pytest
from helpers import save_image
from sklearn.metrics import roc_auc_score

import vasculum
from vasculum import UsageError
from vasculum.models.repository import open_bundle

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
SIZE = 200


def draw_stripes(*stripes):
    pixels = np.zeros((40, 40, 3), np.uint8)
    for row, columns, color in stripes:
        pixels[row, columns] = color
    return pixels


def draw_circle(radius):
    return np.hypot(*np.ogrid[-SIZE // 2 : SIZE // 2, -SIZE // 2 : SIZE // 2]) <= radius


@pytest.fixture
def score_av(tmp_path):
    full = slice(None)
    label = draw_stripes((5, full, RED), (15, full, BLUE), (25, full, GREEN), (35, full, WHITE))
    save_image(tmp_path / "set/images/a.png", np.full_like(label, 100))
    save_image(tmp_path / "set/arteries-veins/a.png", label)

    def score_prediction(*stripes, **options):
        save_image(tmp_path / "tool/a.png", draw_stripes(*stripes))
        scores = vasculum.evaluate(tmp_path / "set", predictions=tmp_path / "tool", **options)
        return scores["fov"]["pooled"]

    return score_prediction


@pytest.fixture
def dataset(tmp_path):
    """Five images whose field is 180 pixels wide, without labels."""
    for name in "abcde":
        image = draw_circle(90)[..., None] * np.array([200, 110, 50], np.uint8)
        save_image(tmp_path / f"set/images/{name}.png", image)
    (tmp_path / "tool").mkdir()
    return tmp_path / "set"


def test_av_half_recall(score_av, tmp_path):
    half = slice(20)
    stripes = (5, half, RED), (15, half, BLUE), (25, half, RED), (35, half, BLUE)
    assert score_av(*stripes, output=tmp_path / "out") == pytest.approx(
        {"dice": 2 / 3, "artery_dice": 2 / 3, "vein_dice": 2 / 3, "kind_accuracy": 1}
    )


def test_av_wrong_classes_and_false_vessels(score_av):
    scores = score_av(
        (5, slice(30), RED), (5, slice(30, 40), BLUE), (15, slice(40), BLUE), (0, slice(10), RED)
    )
    actual = [scores[name] for name in ("artery_dice", "vein_dice", "kind_accuracy")]
    assert actual == pytest.approx([60 / 80, 80 / 90, 70 / 80])


def test_av_undecided_false_vessel_counts_against_both_classes(score_av):
    scores = score_av((5, slice(40), RED), (15, slice(40), BLUE), (0, slice(20), WHITE))
    assert scores["dice"] == pytest.approx(0.8)


def test_av_invalid_colors_and_threshold_are_refused(score_av):
    with pytest.raises(UsageError, match=r"tool.a\.png: .*red for arteries"):
        score_av((5, slice(40), (255, 255, 0)), (15, slice(40), (0, 255, 255)))
    with pytest.raises(UsageError, match="has no threshold"):
        score_av((5, slice(40), RED), threshold=0.4)


def test_cup_is_scored_on_labelled_images(dataset, tmp_path):
    for name in "abcde":
        save_image(dataset / f"disc/{name}.png", draw_circle(20))
        save_image(tmp_path / f"tool/disc/{name}.png", draw_circle(20))
    for name in "abc":
        save_image(dataset / f"cup/{name}.png", draw_circle(10))
        save_image(tmp_path / f"tool/cup/{name}.png", draw_circle(5))
    assert vasculum.evaluate(dataset, predictions=tmp_path / "tool")["protocol"]["task"] == "disc"
    scores = vasculum.evaluate(dataset, predictions=tmp_path / "tool", task="cup")
    assert scores["fov"]["pooled"]["dice"] == pytest.approx(2 * 81 / (81 + 317))  # lattice points
    assert scores["protocol"]["images"] == 3
    assert "2 images have no cup label" in str(scores)


@pytest.mark.parametrize("task", ["disc", "cup"])
@pytest.mark.parametrize("levels", [(0, 127, 255), (255, 128, 0), (0, 1, 2)])
def test_prediction_with_rim_and_cup_levels(levels, task, dataset, tmp_path):
    masks = {"disc": draw_circle(20), "cup": draw_circle(10)}
    for name in "abcde":
        save_image(dataset / f"{task}/{name}.png", masks[task])
        save_image(tmp_path / f"tool/{name}.png", np.array(levels, np.uint8)[sum(masks.values())])
    assert vasculum.evaluate(dataset, predictions=tmp_path / "tool")["fov"]["pooled"]["dice"] == 1


def test_fovea_hit_rate_and_error(dataset, tmp_path):
    (dataset / "fovea.csv").write_text("image,x,y\n" + "".join(f"{n},60,90\n" for n in "abcde"))
    (tmp_path / "tool/measurements.csv").write_text(
        "image,status,x,fovea_x,fovea_y\n"
        "a.png,ok,0,60,90\nb.png,ok,0,66,98\nc.png,ok,0,60,103\nd.png,ok,0,90,50\ne.png,failed,0,,\n"
    )
    # The errors are 0, 10, 13 and 50 pixels, and the nominal disc radius is 11.7.
    scores = vasculum.evaluate(dataset, predictions=tmp_path / "tool")
    expected = {"hit_rate": 0.4, "detection_rate": 0.8, "error_px": 18.25, "error_dd": 18.25 / 23.4}
    assert scores["fov"]["pooled"] == pytest.approx(expected, rel=0.02)
    assert scores["results"][0]["per_image"][4]["fov"]["error_px"] is None
    assert "Hit rate" in str(scores)
    save_image(dataset / "disc/c.png", draw_circle(14))
    scores = vasculum.evaluate(dataset, predictions=tmp_path / "tool", task="fovea")
    assert scores["fov"]["pooled"]["hit_rate"] == 0.6


@pytest.mark.parametrize(("threshold", "expected"), [(None, (2 / 3, 0.5)), (0.3, (1, 0.5))])
def test_quality_auc_and_operating_point(threshold, expected, dataset, tmp_path):
    labels, values = [1, 1, 1, 0, 0], [0.9, 0.7, 0.4, 0.6, 0.1]
    for directory, column in ((dataset, labels), (tmp_path / "tool", values)):
        rows = (f"{name},{value}\n" for name, value in zip("abcde", column, strict=True))
        (directory / "quality.csv").write_text("image,quality\n" + "".join(rows))
    scores = vasculum.evaluate(dataset, predictions=tmp_path / "tool", threshold=threshold)
    pooled = scores["fov"]["pooled"]
    assert pooled["auc"] == pytest.approx(roc_auc_score(labels, values))
    assert (pooled["sensitivity"], pooled["specificity"]) == pytest.approx(expected)
    assert scores["results"][0]["threshold"] == (threshold or 0.5)


@pytest.mark.parametrize(
    ("task", "content", "expected"),
    [
        ("fovea", "image,x,y\na,5,5\n", "b has no prediction"),
        ("quality", "image,quality\na,1\nb,\n", "b has no prediction"),
        ("quality", None, r"neither .*quality\.csv nor .*measurements\.csv"),
    ],
)
def test_missing_table_prediction_is_refused(task, content, expected, dataset, tmp_path):
    rows = "".join(f"{name},60,90,1\n" for name in "abcde")
    (dataset / f"{task}.csv").write_text(f"image,x,y,quality\n{rows}")
    if content:
        (tmp_path / f"tool/{task}.csv").write_text(content)
    with pytest.raises(UsageError, match=expected):
        vasculum.evaluate(dataset, predictions=tmp_path / "tool")


def test_repeated_evaluation_deletes_stale_figures(dataset, tmp_path):
    for name in "abcde":
        save_image(dataset / f"disc/{name}.png", draw_circle(20))
    (dataset / "quality.csv").write_text("image,quality\na,1\nb,0\nc,1\nd,1\ne,0\n")
    output = tmp_path / "out"
    vasculum.evaluate(dataset, predictions=dataset, output=output)
    assert len(list(output.rglob("*.png"))) == 5 + 2
    vasculum.evaluate(dataset, predictions=dataset, task="quality", output=output)
    assert [path.name for path in output.rglob("*.png")] == ["roc.png"]
    assert vasculum.report(output).is_file()


def test_drions_experts_agree_as_published(data_directory, tmp_path):
    rows = "".join(f"{number},test\n" for number in range(61, 71))
    (tmp_path / "split.csv").write_text(f"image,part\n{rows}")
    scores = vasculum.evaluate(data_directory / "DRIONS-DB", split=tmp_path / "split.csv")
    observer_dice = scores["second_observer"]["fov"]["per_image_mean"]["dice"]
    assert observer_dice == pytest.approx(0.958, abs=0.015)
    assert scores["protocol"]["task"] == "disc"
    assert scores["fov"]["pooled"]["dice"] > 0.93


@pytest.mark.parametrize(
    ("name", "image_name", "task", "metric", "min_score"),
    [
        ("PAPILA", "RET010OD", "cup", "dice", 0.6),
        ("IDRiD", "IDRiD_001", "fovea", "hit_rate", 1),
        ("DeepDRiD", "100_l1", "quality", "sensitivity", 1),
    ],
)
def test_default_model_is_scored_on_each_kind_of_output(
    name, image_name, task, metric, min_score, data_directory, tmp_path
):
    (tmp_path / "split.csv").write_text(f"image,part\n{image_name},test\n")
    options = {"task": task, "split": tmp_path / "split.csv", "allow_seen": True}
    scores = vasculum.evaluate(data_directory / "reduced" / name, **options)
    assert scores["fov"]["pooled"][metric] >= min_score
    assert scores["results"][0]["threshold"] == open_bundle("fast").card.outputs[task].threshold


@pytest.mark.full
def test_default_task_follows_dataset_and_model(tmp_path, retina, trained_run):
    save_image(tmp_path / "images/a.png", retina)
    save_image(tmp_path / "disc/a.png", np.pad(draw_circle(20), 200))
    (tmp_path / "quality.csv").write_text("image,quality\na,1\n")
    assert vasculum.evaluate(tmp_path, "fast")["protocol"]["task"] == "disc"
    with pytest.raises(UsageError, match="has labels for disc, quality, not for vessels"):
        vasculum.evaluate(tmp_path, trained_run)
    save_image(tmp_path / "vessels/a.png", np.eye(600, dtype=bool))
    assert vasculum.evaluate(tmp_path, vasculum.load_model("disc"))["protocol"]["task"] == "disc"
    with pytest.raises(UsageError, match="not for arteries-veins"):
        vasculum.evaluate(tmp_path, "arteries-veins")
