"""A user's own data set."""

import numpy as np
import pytest
from helpers import make_synthetic_dataset, make_synthetic_image, save_image

from vasculum import UsageError
from vasculum.datasets.loading import load_datasets

ALL_PARTS = ("train", "validation", "test")
LABEL_NAMES = {
    "a.jpg": "a.png",
    "B.JPG": "b_mask.gif",
    "p.1.2020.tif": "p.1.2020-label.tif",
    "21_training.png": "21_manual1.png",
    "left/1.png": "left/1_vessels.png",
    "right/1.png": "right/1_vessels.png",
    "deep/c.png": "mask_c.png",
    "d.jpg": "d.jpg.png",
    "e.png": "e_gt.png",
    "e_1.png": "e_1_gt.png",
    "caf\u00e9.png": "cafe\u0301.png",
}


def write_dataset(directory, image_names, **names_by_output):
    for name in image_names:
        save_image(directory / f"images/{name}.png", np.full((30, 40, 3), 100, np.uint8))
    for output, names in names_by_output.items():
        for name in names:
            save_image(directory / f"{output}/{name}.png", np.eye(30, 40, dtype=bool))


def load_labels(directory, *outputs):
    (dataset,) = load_datasets([directory], ALL_PARTS, outputs=outputs)
    return {example.name: example.labels for example in dataset.examples}


def test_labels_are_matched_by_name(tmp_path):
    image, label = make_synthetic_image(0)
    for image_name, label_name in LABEL_NAMES.items():
        save_image(tmp_path / "Images" / image_name, image)
        save_image(tmp_path / "vessels" / label_name, label)
    (dataset,) = load_datasets([tmp_path], ALL_PARTS)
    assert {e.image_path: e.labels["vessels"] for e in dataset.examples} == {
        tmp_path / "Images" / a: tmp_path / "vessels" / b for a, b in LABEL_NAMES.items()
    }


def test_all_errors_are_listed_at_once(tmp_path):
    make_synthetic_dataset(tmp_path, range(5))
    (tmp_path / "vessels/eye00.png").unlink()
    (tmp_path / "images/eye01.png").unlink()
    save_image(tmp_path / "vessels/eye02.png", np.zeros((50, 60), bool))
    (tmp_path / "images/eye03.png").write_bytes(b"")
    save_image(tmp_path / "vessels/eye04.gif", np.zeros((160, 160), bool))
    with pytest.raises(UsageError) as raised:
        load_datasets([tmp_path], ALL_PARTS)
    for expected in (
        "eye00.png has no label",
        "eye01.png has no photograph",
        r"eye02.png: .*60 x 50, but .* 160 x 160",
        "eye03.png: the file is empty",
        "eye04.png matches several files",
    ):
        raised.match(expected)


def test_missing_directory_or_labels_error_states_layout(tmp_path):
    with pytest.raises(UsageError, match=r"no directory.*images/ beside vessels/"):
        load_datasets([tmp_path / "none"], ALL_PARTS)
    write_dataset(tmp_path, "a")
    with pytest.raises(UsageError, match=r"no labels.*vasculum segment"):
        load_datasets([tmp_path], ALL_PARTS)


@pytest.mark.parametrize("other_labels", [{}, {"vessels": "a"}])
@pytest.mark.parametrize(
    ("misnomer", "output"), [("av", "arteries-veins"), ("Optic_Disc", "disc"), ("OC", "cup")]
)
def test_misnamed_label_directory_error_states_name(misnomer, output, other_labels, tmp_path):
    write_dataset(tmp_path, "a", **{misnomer: "a"}, **other_labels)
    with pytest.raises(UsageError, match=f"{misnomer}/ holds the labels, rename it to {output}/"):
        load_labels(tmp_path, output)


def test_image_outside_parts_does_not_cancel_split(tmp_path):
    names = ["train/a", "test/b", "extra/c"]
    write_dataset(tmp_path / "set", names, vessels=names)
    with pytest.raises(UsageError, match=r"(?s)Move these into.*extra/c\.png"):
        load_datasets([tmp_path / "set"], ["train"])
    (tmp_path / "split.csv").write_text("image,part\na,train\nb,test\nc,train\n")
    (dataset,) = load_datasets([tmp_path / "set"], ["train"], tmp_path / "split.csv")
    assert [example.name for example in dataset.examples] == ["extra/c", "train/a"]


def test_label_in_other_eye_directory_is_not_matched(tmp_path):
    write_dataset(tmp_path, ["left/1", "right/2"], vessels=["right/1", "right/2"])
    with pytest.raises(UsageError, match=r"left/1\.png has no label"):
        load_datasets([tmp_path], ALL_PARTS)


def test_outputs_are_narrowed_and_ordered_by_dataset(tmp_path):
    write_dataset(tmp_path, "a", cup="a", disc="a")
    (tmp_path / "fovea.csv").write_text("image,x,y\na,3,4\n")
    assert load_datasets([tmp_path], ALL_PARTS)[0].outputs == ["disc", "cup", "fovea"]
    assert list(load_labels(tmp_path, "vessels", "fovea", "cup")["a"]) == ["cup", "fovea"]
    with pytest.raises(UsageError, match="has labels for disc, cup, fovea, not for vessels"):
        load_labels(tmp_path, "vessels")


def test_partial_labels_load(tmp_path):
    write_dataset(tmp_path, "abcd", disc="abcd", cup="bd")
    assert [len(labels) for labels in load_labels(tmp_path).values()] == [1, 2, 1, 2]
    assert list(load_labels(tmp_path, "cup")) == ["b", "d"]


@pytest.mark.parametrize(
    ("labels", "unlabelled_name"),
    [
        ({"disc": "abcd", "cup": "abd"}, "c"),  # one lost file
        ({"cup": "ab"}, "c"),  # no other label either
        ({"disc": "abc", "cup": "ab"}, "d"),
    ],
)
def test_accidental_gap_in_labels_is_refused(labels, unlabelled_name, tmp_path):
    write_dataset(tmp_path, "abcd", **labels)
    with pytest.raises(UsageError, match=rf"{unlabelled_name}\.png has no label in .*cup"):
        load_labels(tmp_path, "cup")


def test_tables_give_keypoints_and_scalars(tmp_path):
    write_dataset(tmp_path, ["007", "b", "c"])
    (tmp_path / "fovea.csv").write_text("Image;X;Y\n7.0;12,5;20\nb.png;;\nc;NaN;NaN\nother;5;5\n")
    (tmp_path / "quality.csv").write_text("image,overall,clarity\n007,1,9\nb,0.25,3\nc,false,1\n")
    assert load_labels(tmp_path) == {
        "007": {"fovea": 12.5 + 20j, "quality": 1},
        "b": {"quality": 0.25},
        "c": {"quality": 0},
    }


@pytest.mark.parametrize(
    ("output", "content", "expected"),
    [
        ("fovea", "image,x,y\na,5,\n", "line 2: 'a' has the fovea '5', ''"),
        ("fovea", "image,x,y\na,0.5,0.4\n", "in pixels"),
        ("fovea", "image,x,y\na,5,35\n", r"\(5, 35\) lies outside its 40 x 30"),
        ("fovea", "image,x,y\na,5,5\na,6,6\n", "line 3: 'a' is listed twice"),
        ("fovea", "image,x,y\na,5,5\n", r"b\.png has no label"),
        ("quality", "image,quality\na,4\n", "line 2: .* from 0 to 1"),
    ],
)
def test_invalid_label_table_is_refused(output, content, expected, tmp_path):
    write_dataset(tmp_path, "ab", vessels="ab")
    (tmp_path / f"{output}.csv").write_text(content)
    with pytest.raises(UsageError, match=expected):
        load_labels(tmp_path, output)
    assert len(load_labels(tmp_path, "vessels")) == 2


@pytest.mark.parametrize(
    ("name", "expected_counts"),
    [
        ("FIVES", {"vessels": 90}),
        ("GAVE", {"vessels": 34, "arteries-veins": 34}),
        ("G1020", {"disc": 44, "cup": 29}),
        ("PAPILA", {"disc": 70, "cup": 70}),
        ("PALM", {"disc": 49}),
        ("IDRiD", {"fovea": 23}),
        ("DeepDRiD", {"quality": 260}),
    ],
)
def test_reduced_datasets_load_with_all_labels(name, expected_counts, data_directory):
    directory = data_directory / "reduced" / name
    (dataset,) = load_datasets([directory], ALL_PARTS, directory / "split.csv")
    counts = {key: sum(key in e.labels for e in dataset.examples) for key in dataset.outputs}
    assert list(counts.items()) == list(expected_counts.items())
