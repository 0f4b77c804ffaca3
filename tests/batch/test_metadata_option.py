"""What the rows and columns of a `--metadata` table mean."""

import openpyxl
import pytest
from batch_helpers import STUDY_IMAGES, read_column, read_measurements, write_text

import vasculum
from vasculum import UsageError
from vasculum.batch.metadata import MetadataRow, read_metadata
from vasculum.batch.metadata_columns import get_stated_laterality, rename_cells
from vasculum.batch.records import InputRecord


@pytest.fixture
def read_rows(tmp_path):
    records = [
        InputRecord(image, image, path=tmp_path / "photos" / image) for image in STUDY_IMAGES
    ]
    return lambda text: read_metadata(
        write_text(tmp_path / "t.csv", text), records, {*STUDY_IMAGES}
    )


@pytest.mark.parametrize(
    "text",
    [
        "image,microns_per_pixel,ID,Eye,Sphere\nleft/007.png,18.5,0012,OS,-2.5\nright/a.png,,=1+1,,\n",
        "\ufeffVisits\n\nFile name;µm/px;ID;Eye;Sphere\r\n"
        "7;18,5;0012;OS;-2.5\r\nRIGHT\\A;NA;=1+1;;\r\nx;1;;;",
        None,
    ],
    ids=["commas", "semicolons", "workbook"],
)
def test_metadata_is_joined_by_name(text, measure, output_directory, tmp_path):
    if text:
        path = write_text(tmp_path / "visits.csv", text)
    else:
        sheet = (workbook := openpyxl.Workbook()).active
        sheet.append(["IMAGE", "Microns per pixel", "ID", "Eye", "Sphere"])
        sheet.append(["007.png", 18.5, 12, "OS", -2.5])
        sheet.append(["right/a.png", None, "=1+1"])
        sheet["C2"].number_format, sheet["C3"].data_type = "0000", "s"
        workbook.save(path := tmp_path / "visits.xlsx")
    measure(metadata=path, microns_per_pixel=17)
    rows = read_measurements(output_directory)
    columns = ["microns_per_pixel", "scale_source", "ID", "metadata_Eye", "Sphere"]
    assert [[rows[image][column] for column in columns] for image in STUDY_IMAGES] == [
        ["18.5", "metadata", "0012", "OS", "-2.5"],
        ["17.0", "option", "", "", ""],
        ["17.0", "option", "'=1+1", "", ""],
    ]


@pytest.mark.parametrize("name", ["7.0", r"C:\Study\photos\left\007.png", "/mnt/old/left/007.png"])
def test_image_names_from_other_programs_match(name, read_rows):
    rows = read_rows(f"image,microns_per_pixel\n{name},4.5 µm/px\n")
    assert rows == {"left/007.png": MetadataRow(4.5, {})}


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("image,age\na.png,3\n", "fits left/a.png and right/a.png"),
        ("image,age\nnobody.png,3\n", "no row names a photograph"),
        ("image,age\n007,3\n007.png,4\n", "line 3: '007.png' is listed twice"),
        ("image,microns_per_pixel\n007,-1\n", "has the scale '-1'"),
        ("image,microns_per_pixel\n007,1_0\n", "has the scale '1_0'"),
        ("image,microns_per_pixel\n007,4,7\n", "line 2 has more cells than the header"),
        ("patient,age\n1,2\n", "needs a header row"),
        ("image,eye,metadata_eye\n007,OD,x\n", "column eye is exported as metadata_eye"),
        ("image,eye,Laterality\n007,OD,left\n", "states both eyes, under eye and Laterality"),
        (
            'image,camera\n007,Canon\nleft/a,""""\n',
            "line 3: 'left/a' has a ditto mark under camera",
        ),
        ("image,camera\n007,Canon\n〃,Zeiss\n", "line 3: '〃' has a ditto mark under image"),
        ('image,camera\n007,"\nleft/a,"\n', "line 2"),
    ],
)
def test_ambiguous_metadata_is_refused(text, expected_error, read_rows):
    with pytest.raises(UsageError, match=expected_error):
        read_rows(text)


def test_refused_metadata_changes_nothing(measure, output_directory, tmp_path):
    expected_rows = read_measurements(output_directory)
    table = write_text(tmp_path / "visits.csv", "image,age\n007,3\na.png,4\n")
    with pytest.raises(UsageError, match="fits"):
        measure(metadata=table, microns_per_pixel=18)
    assert read_measurements(output_directory) == expected_rows


def test_subdirectory_run_takes_no_row_of_other_image(measure, output_directory, tmp_path):
    table = write_text(tmp_path / "left.csv", "image;id;HbA1c;HbA1c %\nleft/a.png;1;48;6.5\n")
    expected_rows = read_measurements(output_directory)
    assert measure(tmp_path / "photos/right").already_done == 1
    assert read_measurements(output_directory) == expected_rows
    with pytest.raises(UsageError, match="no row names a photograph"):
        measure(tmp_path / "photos/right", metadata=table)
    measure(metadata=table)
    row = read_measurements(output_directory)["left/a.png"]
    assert (row["id"], row["HbA1c %"]) == ("1", "6.5")


def test_stored_titles_stay_distinct_after_renaming():
    assert rename_cells({"eye": "OD", "metadata_eye": "x"}) == {
        "metadata_metadata_eye": "OD",
        "metadata_eye": "x",
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"eye": "R"}, "right"),
        ({"Eye": "o.d."}, "right"),
        ({"Laterality": "OS"}, "left"),
        ({"eye": "", "laterality": "Left"}, "left"),
        ({"eye": "OU"}, None),
        ({"hand": "left"}, None),
    ],
)
def test_stated_laterality(cells, expected):
    assert get_stated_laterality(cells) == expected


def test_contradicted_laterality_is_used_and_flagged(
    threaded_workers, tmp_path, output_directory, photos
):
    """`a.png` shows a left eye."""
    for cell, expected in [("OS", ("left", "ok")), ("OD", ("right", "flagged"))]:
        table = write_text(tmp_path / "eyes.csv", f"image,eye\na,{cell}\n")
        vasculum.measure(photos / "a.png", output_directory, metadata=table)
        row = read_measurements(output_directory)["a.png"]
        assert (row["eye"], row["status"]) == expected
    assert "the metadata states the right eye" in read_column(output_directory, "message")["a.png"]
