"""Units, scales and stated laterality in the rows of the tables."""

import zlib

import pytest

from vasculum.morphometry.laterality import DICOM_LATERALITY
from vasculum.morphometry.pixel_spacing import DICOM_SCALE, Scale
from vasculum.morphometry.records import ImageFeatures
from vasculum.morphometry.table_rows import IMAGE_COLUMNS, build_rows
from vasculum.reasons import Reason


def create_features(**values):
    features = ImageFeatures()
    features.add_values(**values)
    return features


def test_lengths_are_converted_to_each_unit():
    features = create_features(disc_diameter=200.0, width=10.0, tortuosity_hart=0.01)
    row, _ = build_rows(features, Scale(8, "option"))
    assert [row[f"width_{unit}"] for unit in ("px", "dd", "um")] == [10, 0.05, 80]
    assert [row[f"tortuosity_hart_per_{unit}"] for unit in ("px", "dd", "um")] == [0.01, 2, 0.00125]


@pytest.mark.parametrize(
    ("scale", "expected"), [(None, (70, "dicom")), (Scale(9, "metadata"), (90, "metadata"))]
)
def test_user_scale_overrides_dicom_scale(scale, expected):
    row, _ = build_rows(create_features(width=10.0, **{DICOM_SCALE: 7.0}), scale)
    assert (row["width_um"], row["scale_source"]) == expected


def test_scale_error_flags_row_and_removes_scale():
    row, _ = build_rows(create_features(width=10.0), Scale(8, "option"), "too large")
    assert (row["status"], row["message"]) == ("flagged", "its scale is not used: too large")
    assert (row["width_um"], row["scale_source"]) == (None, None)


@pytest.mark.parametrize(
    ("metadata", "dicom", "estimate", "expected_eye", "expected_message"),
    [
        (None, None, None, None, ""),
        (None, None, "left", "left", ""),
        (None, "right", None, "right", ""),
        ("left", None, None, "left", ""),
        ("left", "left", "left", "left", ""),
        (
            None, "right", "left", "right",
            "the DICOM header states the right eye, but the image appears to show a left eye, "
            "so it may be mirrored or mislabelled",
        ),
        (
            "left", None, "right", "left",
            "the metadata states the left eye, but the image appears to show a right eye, "
            "so it may be mirrored or mislabelled",
        ),
        (
            "left", "right", "left", "left",
            "the metadata states the left eye, but the DICOM header states the right eye",
        ),
    ],
)  # fmt: skip
def test_stated_laterality(metadata, dicom, estimate, expected_eye, expected_message):
    features = create_features(eye=estimate, **{DICOM_LATERALITY: dicom})
    row, _ = build_rows(features, None, laterality=metadata)
    assert (row["eye"], row["message"]) == (expected_eye, expected_message)
    assert row["status"] == ("flagged" if expected_message else "ok")
    assert tuple(row) == IMAGE_COLUMNS


def test_pack_round_trip_keeps_gradable_boolean():
    features = ImageFeatures({"gradable": False}, ["note"], ["warning"], [{"length": 2.5}])
    unpacked = ImageFeatures.unpack(*features.pack())
    assert unpacked == features
    assert build_rows(unpacked, None)[0]["gradable"] is False


def test_row_stored_without_gradable_unpacks():
    blob = zlib.compress(b'[{"quality": 0.5, "eye": "left"}, ["note"], ["warning"]]')
    row, _ = build_rows(ImageFeatures.unpack(blob), None)
    assert (row["quality"], row["gradable"], row["eye"]) == (0.5, None, "left")
    assert (row["status"], row["message"]) == ("flagged", "warning; note")


def test_pack_round_trip_keeps_vessel_points_and_codes():
    features = ImageFeatures(
        notes=[Reason("no_cup", "text")],
        vessel_widths=[{"width": 1 / 3, "points": [[1.5, 2.0]]}],
        regions=[{"region": "nasal"}],
    )
    blob, _ = features.pack()
    unpacked = ImageFeatures.unpack(blob)
    assert unpacked == features
    assert unpacked.notes[0].code == "no_cup"
    assert ImageFeatures.unpack(blob, with_points=False).vessel_widths == [{"width": 1 / 3}]
