"""`duplicate_of`, and the other findings that need the whole cohort."""

import shutil

import cv2
import numpy as np
import pytest
from batch_helpers import read_measurements

import vasculum
from vasculum.batch.cohort_checks import examine_cohort
from vasculum.batch.fingerprints import compute_fingerprint, find_duplicates
from vasculum.morphometry.plausibility import IMAGE_SIZE
from vasculum.morphometry.records import ImageFeatures
from vasculum.transforms.image import FundusImage, load_image


def fingerprint_pixels(rgb):
    image = FundusImage(np.ascontiguousarray(rgb))
    return compute_fingerprint(image.rgb, image.fov_mask)


def recompress(rgb, width, quality):
    size = width, round(width * rgb.shape[0] / rgb.shape[1])
    bgr = cv2.resize(rgb[..., ::-1], size, interpolation=cv2.INTER_AREA)
    encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)


def test_only_resized_and_recompressed_copies_are_duplicates(retina):
    images = {
        "original": retina,
        "mirrored": retina[:, ::-1],
        "moved": np.roll(retina, len(retina) // 100, axis=1),
        "darker": (retina * 0.95).astype(np.uint8),
        "recompressed": recompress(retina, retina.shape[1], 60),
        "resized": recompress(retina, 400, 80),
    }
    duplicates = find_duplicates({name: fingerprint_pixels(rgb) for name, rgb in images.items()})
    assert duplicates == {"recompressed": "original", "resized": "original"}


def test_blank_image_has_no_fingerprint():
    assert fingerprint_pixels(np.full((300, 300, 3), 90, np.uint8)) is None
    assert find_duplicates({}) == {}


def test_near_copies_are_found_among_many_fingerprints():
    generator = np.random.default_rng(0)
    codes = generator.integers(256, size=(5000, 128), dtype=np.uint8)
    codes[-100:] = codes[:100]
    codes[-100:, :64] ^= np.packbits(generator.random((100, 512)) < 0.05, axis=1)
    duplicates = find_duplicates({str(i): code.tobytes().hex() for i, code in enumerate(codes)})
    assert duplicates == {str(4900 + index): str(index) for index in range(100)}


@pytest.mark.full
def test_repeat_photographs_are_not_duplicates(data_directory):
    paths = sorted((data_directory / "repeats/RIDB").glob("*.JPG"))
    fingerprints, expected = {}, {}
    for path in paths:
        rgb = load_image(path).rgb
        fingerprints[path.name] = fingerprint_pixels(rgb)
        fingerprints[f"copy of {path.name}"] = fingerprint_pixels(recompress(rgb, 512, 75))
        expected[f"copy of {path.name}"] = path.name
    assert paths
    assert find_duplicates(fingerprints) == expected


def test_copy_names_earlier_row(photos, quick_model, threaded_workers, output_directory, caplog):
    shutil.copy(photos / "a.png", photos / "copy.png")
    vasculum.measure(photos, output_directory, model=quick_model, workers=1)
    rows = read_measurements(output_directory)
    assert [row["duplicate_of"] for row in rows.values()] == ["", "", "a.png"]
    assert "duplicate" in rows["copy.png"]["reason_codes"].split()
    assert "duplicate_of names an earlier copy for 1 of the rows" in caplog.text


@pytest.mark.parametrize(
    ("size", "diameter", "codes"),
    [
        ("800x600", 140.0, []),
        ("800x600", 190.0, ["disc_size_unusual"]),
        ("800x600", 50.0, ["disc_size_unusual"]),
        ("1600x1200", 190.0, []),
    ],
)
def test_disc_size_is_compared_within_camera(size, diameter, codes):
    usual = ImageFeatures({IMAGE_SIZE: "800x600", "disc_diameter": 100.0})
    features = ImageFeatures({IMAGE_SIZE: size, "disc_diameter": diameter})
    images = [*((str(index), usual) for index in range(10)), ("last", features)]
    examine_cohort(images).add_reasons("last", features)
    assert [warning.code for warning in features.warnings] == codes
