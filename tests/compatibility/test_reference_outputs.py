"""Masks and measurements of a real photograph that do not depend on the default models."""

from release_fixtures import REFERENCE_DIRECTORY, assert_masks_match, assert_tables_match

import vasculum

# The columns of measurements.csv that have deliberately changed since the reference was written.
CHANGED_COLUMNS = (
    r".*tortuosity_.*",  # taken on whole vessels, and arc/chord turn by turn
    r"(crae|crve|avr|artery_count|vein_count)_.*",  # whole vessels, in a zone that is in view
    r"quality|fovea_.|disc_fovea_distance_.*|.*_temporal_angle",  # the model predicts these now
    r"made_with",  # the method's version
)


def test_maf_net_predicts_reference_masks(tmp_path):
    vasculum.segment(REFERENCE_DIRECTORY / "photos", tmp_path, model="maf-net", workers=1)
    for name in ("small.png", "mirrored.png"):
        expected_path = REFERENCE_DIRECTORY / "maf-net" / name
        assert_masks_match(tmp_path / "vessels" / name, expected_path, tolerance=0.001)


def test_supplied_masks_give_reference_measurements(tmp_path):
    vasculum.measure(
        REFERENCE_DIRECTORY / "photos",
        tmp_path,
        masks=REFERENCE_DIRECTORY / "masks",
        metadata=REFERENCE_DIRECTORY / "scales.csv",
        segments=True,
        workers=1,
    )
    # Tables have six significant digits, and rounding may change the last one. The tortuosity of
    # one segment changes by up to 3e-5 with the SIMD instructions that OpenCV uses.
    name, pattern = "measurements.csv", "|".join(CHANGED_COLUMNS)
    assert_tables_match(tmp_path / name, REFERENCE_DIRECTORY / name, 1.1e-5, pattern)
    assert_tables_match(tmp_path / "segments.csv", REFERENCE_DIRECTORY / "segments.csv.xz", 2e-4)
