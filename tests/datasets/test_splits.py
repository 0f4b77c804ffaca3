"""Split tables, pseudonyms and the validation cut."""

from dataclasses import replace
from zipfile import ZipFile

import pytest
from helpers import make_synthetic_image, save_image
from openpyxl import Workbook

from vasculum import UsageError
from vasculum.datasets.loading import load_datasets
from vasculum.datasets.splits import assign_validation_split

ALL_PARTS = ("train", "validation", "test")
TABLE = "image,part,person\neye00.png,train,ann\neye01.png,train,ann\neye02.png,test,zoë\n"


@pytest.fixture
def load_examples(synthetic_dataset, tmp_path):
    def load_with_table(content):
        table = tmp_path / "split.csv"
        table.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_datasets([synthetic_dataset], ALL_PARTS, table)[0].examples

    return load_with_table


def format_training_table(person_ids):
    rows = (f"eye{number:02},train,{each}\n" for number, each in enumerate(person_ids))
    return "image,part,person\n" + "".join(rows)


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace(",", "\t").encode("utf-16"),
        TABLE.replace(",", " , ").upper(),
        f"Our split,,\n\n{TABLE},,\n\n",
        TABLE.replace(".png", "").replace(",train", ",Training"),
        TABLE.replace("eye", "images\\eye"),
        TABLE.replace("eye", "C:\\Study\\images\\eye"),
        TABLE.replace("image,part,person", "Filename,Split,Patient_ID"),
    ],
)
def test_table_variants_are_equivalent(content, load_examples):
    assert [(e.name, e.part, e.person) for e in load_examples(content)] == [
        ("eye00", "train", "person-1"),
        ("eye01", "train", "person-1"),
        ("eye02", "test", "person-2"),
    ]


def test_workbook_numbers_match_names_with_leading_zeros(tmp_path):
    image, label = make_synthetic_image(0)
    for name in ("007", "010"):
        save_image(tmp_path / "images" / f"{name}.png", image)
        save_image(tmp_path / "vessels" / f"{name}.png", label)
    workbook = Workbook()
    for row in (["Image", "Part"], [7, "train"], [10, "val"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "split.xlsx")
    (dataset,) = load_datasets([tmp_path], ALL_PARTS, tmp_path / "split.xlsx")
    assert [(e.name, e.part) for e in dataset.examples] == [("007", "train"), ("010", "validation")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (TABLE + "eye03.png,test,Ann\n", "'ann' is in both test and train"),
        (TABLE + "eye99.png,test,cy\n", "line 5: 'eye99.png' names no image"),
        (TABLE + "eye03.png,tset,cy\n", "line 5: .* has the part 'tset'"),
        (TABLE + "eye03.png,test,\n", "line 5: .* has no person"),
        (TABLE + "eye03.png,test,NaN\n", "line 5: .* has no person"),
        (TABLE + "eye02.png,train,cy\n", "line 5: .* is listed twice"),
        ("image,part,PatientID\neye00,train,01\neye01,test,1\n", "'1' is in both"),
        ("image,part,person\neye00,train,12\neye01,test,12.0\n", "'12' is in both"),
        ("image;part;person\neye00;train;012\neye01;test;12,00\n", "'12' is in both"),
        ('image,part,note\neye00,test,"dim\neye01,test,\n', "line 2: a quotation mark"),
        ("eye00.png,train\n", "needs a header row"),
        ("image_id,file_name,part\n1,eye00,train\n", "image_id and file_name could each be image"),
    ],
)
def test_invalid_table_is_refused(content, expected, load_examples):
    with pytest.raises(UsageError, match=expected):
        load_examples(content)


def test_missing_value_markers_are_no_person(load_examples):
    examples = load_examples(
        "image,part,person\neye00,train,NaN\neye01,test,NaN\neye02,test,#N/A\n"
    )
    assert [example.person for example in examples] == [None] * 3


def test_pseudonyms_do_not_depend_on_person_ids(load_examples):
    first = load_examples(format_training_table(["smith", "adams", "smith", "jones"]))
    second = load_examples(format_training_table([1, 3, 1, 2]))
    expected = ["person-1", "person-2", "person-1", "person-3"]
    assert [e.person for e in first] == [e.person for e in second] == expected
    assert "smith" not in repr(first)


@pytest.mark.parametrize(
    ("id_format", "expected"),
    [("p{}", ["eye05", "eye07"]), ("{:03}", ["eye06", "eye07"]), ("{}.0", ["eye00", "eye02"])],
)
def test_validation_cut_matches_stored_runs(id_format, expected, load_examples):
    """The expected names are those that version 0.1 held out, so its runs can be resumed."""
    examples = load_examples(format_training_table(map(id_format.format, range(8))))
    split = assign_validation_split(examples, 0.25)
    assert [example.name for example in split if example.part == "validation"] == expected


def test_eyes_of_one_child_cannot_be_split(data_directory, tmp_path):
    (tmp_path / "split.csv").write_text("image,part\nImage_01L,train\nImage_01R,test\n")
    with pytest.raises(UsageError, match="in both"):
        load_datasets([data_directory / "CHASE_DB1"], ALL_PARTS, tmp_path / "split.csv")


def test_validation_cut_takes_whole_people_in_any_order(synthetic_dataset):
    examples = load_datasets([synthetic_dataset], ALL_PARTS)[0].examples
    examples = [replace(example, person=f"p{i // 2}") for i, example in enumerate(examples)]
    forward, backward = (
        [e for e in assign_validation_split(each, 0.25) if e.part == "validation"]
        for each in (examples, examples[::-1])
    )
    assert [example.person for example in forward] == [forward[0].person] * 2
    assert backward == forward[::-1]
    assert {e.part for e in assign_validation_split(examples, 0)} == {"train"}


def test_workbook_with_damaged_sheet_is_refused(synthetic_dataset, tmp_path):
    Workbook().save(tmp_path / "valid.xlsx")
    with ZipFile(tmp_path / "valid.xlsx") as valid, ZipFile(tmp_path / "cut.xlsx", "w") as damaged:
        for name in valid.namelist():
            damaged.writestr(name, valid.read(name)[: 200 if "sheet1" in name else None])
    with pytest.raises(UsageError, match="cannot be read as a workbook"):
        load_datasets([synthetic_dataset], ["train"], tmp_path / "cut.xlsx")
