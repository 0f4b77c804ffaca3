"""The adapters of the public data sets."""

import shutil
import sys

import numpy as np
import pytest
from helpers import save_image

from vasculum import UsageError
from vasculum.datasets import public
from vasculum.datasets.loading import load_datasets

ALL_PARTS = ("train", "validation", "test")
SHAPE = (40, 60)
IMAGE = np.full((*SHAPE, 3), 100, np.uint8)


def link_tree(source, target):
    shutil.copytree(source, target, copy_function=lambda a, b: type(target)(b).symlink_to(a))


def make_box(top, left, bottom, right):
    mask = np.zeros(SHAPE, bool)
    mask[top : bottom + 1, left : right + 1] = True
    return mask


@pytest.mark.parametrize(
    ("name", "counts", "last_train", "first_test"),
    [
        ("DRIVE", (20, 20), "40_training", "01_test"),
        ("STARE", (10, 10), "im0139", "im0162"),
        ("CHASE_DB1", (20, 8), "Image_10R", "Image_11L"),
        ("HRF", (15, 30), "05_h", "06_dr"),
    ],
)
def test_customary_splits(name, counts, last_train, first_test, data_directory):
    train, test = (
        load_datasets([data_directory / name], [part])[0].examples for part in ("train", "test")
    )
    assert (len(train), len(test)) == counts
    assert (train[-1].name, test[0].name) == (last_train, first_test)
    assert all(example.fov_path for example in train + test)
    assert not {e.group for e in train} & {e.group for e in test}


@pytest.mark.parametrize(
    ("name", "count", "outputs"),
    [
        ("RITE", 20, ["arteries-veins"]),
        ("HRF-AV", 15, ["arteries-veins"]),
        ("DRIONS-DB", 60, ["disc"]),
        ("Drishti-GS", 50, ["disc", "cup"]),
    ],
)
def test_other_outputs_load(name, count, outputs, data_directory):
    (dataset,) = load_datasets([data_directory / name], ["train"])
    assert (len(dataset.examples), dataset.outputs) == (count, outputs)
    shape = dataset.examples[0].load_image().rgb.shape
    label = dataset.examples[0].read_label(outputs[0], shape)
    assert label.shape == shape[:2]
    assert 0.02 < (label > 0).mean() < 0.12


def test_drive_without_test_labels_loads_only_for_training(data_directory, tmp_path):
    for part in ("training/images", "training/1st_manual", "test/images"):
        link_tree(data_directory / "DRIVE" / part, tmp_path / "download" / part)
    assert len(load_datasets([tmp_path], ["train"])[0].examples) == 20
    with pytest.raises(UsageError, match=r"1st_manual/01_manual1\.gif is missing"):
        load_datasets([tmp_path], ["test"])


def test_requested_outputs_decide_between_rite_and_drive(data_directory, tmp_path):
    link_tree(data_directory / "DRIVE/test/images", tmp_path / "images")
    link_tree(data_directory / "RITE/test/av", tmp_path / "av")
    outputs = ["vessels", "arteries-veins"]
    assert load_datasets([tmp_path], ["test"], outputs=outputs)[0].name == "RITE"
    link_tree(data_directory / "DRIVE/test/1st_manual", tmp_path / "1st_manual")
    assert load_datasets([tmp_path], ["test"], outputs=outputs)[0].name == "DRIVE"
    assert load_datasets([tmp_path], ["test"])[0].name == "RITE"


def test_stare_loads_from_flat_directory(data_directory, tmp_path):
    for path in (data_directory / "STARE").glob("*/*.gz"):
        (tmp_path / path.name).symlink_to(path)
    (dataset,) = load_datasets([tmp_path], ALL_PARTS)
    assert dataset.examples[0].labels["vessels"].name == "im0001.ah.ppm.gz"
    assert len(dataset.examples) == 20
    assert dataset.examples[0].fov_path is None


def test_directory_of_several_datasets_is_refused(data_directory):
    with pytest.raises(UsageError, match="several data sets"):
        load_datasets([data_directory], ALL_PARTS)


def test_drishti_soft_maps_need_three_of_four_experts(tmp_path):
    levels = np.zeros(SHAPE, np.uint8)
    levels[0, :5] = 0, 64, 128, 191, 255
    save_image(tmp_path / "Images/GLAUCOMA/drishtiGS_002.png", IMAGE)
    save_image(tmp_path / "GT/SoftMap/drishtiGS_002_ODsegSoftmap.png", levels)
    save_image(tmp_path / "GT/SoftMap/drishtiGS_002_cupsegSoftmap.png", levels[::-1])
    (tmp_path / "split.csv").write_text("image,part\ndrishtiGS_002,train\n")
    (example,) = load_datasets([tmp_path], ["train"], tmp_path / "split.csv")[0].examples
    assert np.array_equal(example.read_label("disc", SHAPE), make_box(0, 3, 0, 4))
    assert np.array_equal(example.read_label("cup", SHAPE), make_box(39, 3, 39, 4))


def test_fives_separates_equal_names_and_skips_empty_masks(tmp_path):
    first, second = make_box(1, 1, 3, 30), make_box(9, 1, 12, 30)
    rgba = np.dstack([255 * second.astype(np.uint8)] * 3 + [np.full(SHAPE, 255, np.uint8)])
    for part, stem, mask in [
        ("train", "1_A", first),
        ("train", "2_G", np.zeros(SHAPE, bool)),
        ("test", "1_A", rgba),
    ]:
        save_image(tmp_path / f"FIVES A Fundus/{part}/Original/{stem}.png", IMAGE)
        save_image(tmp_path / f"FIVES A Fundus/{part}/Ground truth/{stem}.png", mask)
    (dataset,) = load_datasets([tmp_path], ALL_PARTS)
    assert [(e.name, e.part) for e in dataset.examples] == [
        ("train/1_A", "train"),
        ("test/1_A", "test"),
    ]
    assert np.array_equal(
        [e.read_label("vessels", SHAPE) for e in dataset.examples], [first, second]
    )
    (tmp_path / "FIVES A Fundus/test/Original/1_A.png").unlink()
    with pytest.raises(UsageError, match=r"test/Original/1_A\.png is missing"):
        load_datasets([tmp_path], ["test"])


def test_papila_fills_contours_and_splits_by_person(tmp_path):
    contours = tmp_path / "ExpertsSegmentations/Contours"
    contours.mkdir(parents=True)
    boxes = {"disc_exp1": (5, 10, 30, 50), "cup_exp1": (9, 20, 20, 30), "disc_exp2": (1, 1, 9, 9)}
    for name in ("RET002OD", "RET002OS", "RET005OD"):
        save_image(tmp_path / f"FundusImages/{name}.jpg", IMAGE)
        for key, (top, left, bottom, right) in boxes.items():
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            np.savetxt(contours / f"{name}_{key}.txt", corners)
    (dataset,) = load_datasets([tmp_path], ALL_PARTS)
    assert dataset.outputs == ["disc", "cup"]
    assert [(e.person, e.part) for e in dataset.examples] == [
        *[("RET002", "train")] * 2,
        ("RET005", "test"),
    ]
    example = dataset.examples[0]
    assert np.array_equal(example.read_label("disc", SHAPE), make_box(*boxes["disc_exp1"]))
    assert np.array_equal(example.read_label("cup", SHAPE), make_box(*boxes["cup_exp1"]))
    assert list(example.second_labels) == ["disc"]


@pytest.mark.parametrize("directory_name", ["G1020", "download"])
def test_g1020_decodes_classes_and_has_partial_cups(directory_name, tmp_path):
    directory, disc, cup = tmp_path / directory_name, make_box(5, 5, 20, 20), make_box(9, 9, 12, 12)
    for name, classes in [("image_0", disc.astype(np.uint8) + cup), ("image_10", disc.view("u1"))]:
        save_image(directory / f"Images/{name}.jpg", IMAGE)
        save_image(directory / f"Masks/{name}.png", classes)
    if directory_name != "G1020":
        assert load_datasets([directory], ALL_PARTS)[0].outputs == ["vessels"]  # a user's own
        (directory / "G1020.csv").touch()
    first, second = load_datasets([directory], ALL_PARTS)[0].examples
    assert (list(first.labels), list(second.labels)) == (["disc", "cup"], ["disc"])
    assert np.array_equal(first.read_label("disc", SHAPE), disc)
    assert np.array_equal(first.read_label("cup", SHAPE), cup)
    (cups,) = load_datasets([directory], ALL_PARTS, outputs=["cup"])
    assert ([e.name for e in cups.examples], cups.unlabelled_count) == (["image_0"], 1)


ADAPTER_SOURCE = """
from vasculum.datasets.spec import DatasetSpec

SPEC = DatasetSpec(
    name="NEW",
    list_parts=lambda _: {"a": "test"},
    image="photos/{name}.png",
    labels={"cup": "excavation/{name}.png"},
    split="all test",
    annotator="",
    terms="",
    credit="",
)
"""


def test_one_new_module_adds_dataset(tmp_path, monkeypatch, request):
    save_image(tmp_path / "data/photos/a.png", IMAGE)
    save_image(tmp_path / "data/excavation/a.png", make_box(1, 2, 3, 4))
    with pytest.raises(UsageError, match="Found no labels"):
        load_datasets([tmp_path / "data"], ["test"])
    (tmp_path / "adapters").mkdir()
    (tmp_path / "adapters/new.py").write_text(ADAPTER_SOURCE)
    monkeypatch.setattr(public, "__path__", [*public.__path__, str(tmp_path / "adapters")])
    request.addfinalizer(lambda: sys.modules.pop(f"{public.__name__}.new", None))
    (dataset,) = load_datasets([tmp_path / "data"], ["test"])
    assert (dataset.name, dataset.outputs) == ("NEW", ["cup"])
    assert dataset.examples[0].read_label("cup", SHAPE).sum() == 9
