"""DICOM as devices and converters write it."""

import gzip
import io

import imagecodecs
import numpy as np
import pytest
from helpers import read_results, run_command, save_image
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

import vasculum
from vasculum import ImageError
from vasculum.io.metadata import ImageMetadata
from vasculum.io.readers import read_image, read_image_size, read_rgb

PATIENT_NAME = "Roe^Zebedee"
LOSSLESS_ENCODERS = {
    uid.JPEG2000Lossless: lambda pixels, bits: imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", bitspersample=bits, reversible=True
    ),
    uid.JPEGLSLossless: lambda pixels, bits: imagecodecs.jpegls_encode(pixels),
    uid.JPEGLosslessSV1: lambda pixels, bits: imagecodecs.jpeg8_encode(
        pixels, lossless=True, bitspersample=bits, colorspace="RGB", outcolorspace="RGB"
    ),
}


@pytest.fixture(scope="module")
def rgb(retina):
    return np.ascontiguousarray(retina[100:196, 100:228])


@pytest.fixture
def write_dataset(tmp_path):
    def write_file(dataset, name="a.dcm"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        dataset.save_as(path, enforce_file_format=True)
        return path

    return write_file


def create_dataset(pixels, photometry="RGB", bits=8, **elements):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    dataset.PatientName = dataset.PatientID = PATIENT_NAME
    dataset.set_pixel_data(pixels, photometry, bits)
    dataset.update(elements)
    return dataset


def replace_frame(dataset, syntax, frame):
    dataset.PixelData = encapsulate([bytes(frame)], fragments_per_frame=2)
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def encode_jpeg(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=98, **options)
    return file.getvalue()


def remove_first_segment(content):
    """Remove the JFIF or Adobe segment that states a JPEG's color space."""
    return content[:2] + content[4 + int.from_bytes(content[4:6]) :]


def compute_mean_error(actual, expected):
    return np.abs(actual.astype(int) - expected).mean()


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, *LOSSLESS_ENCODERS])
@pytest.mark.parametrize("bits", [8, 12, 16])
def test_lossless_syntaxes_give_same_pixels(syntax, bits, rgb, write_dataset):
    pixels = rgb if bits == 8 else rgb * np.uint16(2 ** (bits - 8))
    dataset = create_dataset(pixels, bits=bits)
    if syntax == uid.RLELossless:
        dataset.compress(syntax, encoding_plugin="pydicom")
    elif syntax:
        replace_frame(dataset, syntax, LOSSLESS_ENCODERS[syntax](pixels, bits))
        dataset.PlanarConfiguration = 1  # meaningless for these syntaxes, but devices write it
    assert np.array_equal(read_rgb(write_dataset(dataset, "IM0001")), rgb)


@pytest.mark.parametrize("syntax", LOSSLESS_ENCODERS)
@pytest.mark.parametrize("bits", [8, 12])
def test_half_of_lossless_frame_is_refused(syntax, bits, rgb, write_dataset):
    pixels = rgb if bits == 8 else rgb * np.uint16(16)
    frame = LOSSLESS_ENCODERS[syntax](pixels, bits)
    dataset = create_dataset(pixels, bits=bits)
    replace_frame(dataset, syntax, frame[: len(frame) // 2] + b"\xff\xd9")
    with pytest.raises(ImageError, match="damaged"):
        read_rgb(write_dataset(dataset))


def test_12_bit_jpeg_is_read_whole_or_refused(rgb, write_dataset):
    gray = rgb[..., 1] * np.uint16(16)
    frame = imagecodecs.jpeg8_encode(gray, 98, bitspersample=12)
    dataset = create_dataset(gray, "MONOCHROME2", 12)
    for complete in (frame, frame[:-2]):
        path = write_dataset(replace_frame(dataset, uid.JPEGExtended12Bit, complete))
        assert compute_mean_error(read_rgb(path)[..., 0], rgb[..., 1]) < 1
    replace_frame(dataset, uid.JPEGExtended12Bit, frame[: len(frame) // 2] + b"\xff\xd9")
    with pytest.raises(ImageError, match="damaged"):
        read_rgb(write_dataset(dataset))


@pytest.mark.parametrize("photometry", ["RGB", "YBR_FULL_422"])
@pytest.mark.parametrize("has_jfif", [False, True])
def test_jpeg_stream_governs_color_space(photometry, has_jfif, rgb, write_dataset):
    frame = encode_jpeg(rgb, subsampling=1)
    dataset = create_dataset(rgb, PhotometricInterpretation=photometry, PlanarConfiguration=1)
    replace_frame(dataset, uid.JPEGBaseline8Bit, frame if has_jfif else remove_first_segment(frame))
    assert np.array_equal(read_rgb(write_dataset(dataset)), Image.open(io.BytesIO(frame)))


@pytest.mark.parametrize(
    "segment", [b"", b"\xff\xee\x00\x0cAdobe" + bytes(5)], ids=["none", "short"]
)
def test_header_decides_color_space_that_stream_leaves_open(segment, rgb, write_dataset):
    frame = b"\xff\xd8" + segment + remove_first_segment(encode_jpeg(rgb, keep_rgb=True))[2:]
    frame = frame.replace(b"R\x11\x00G\x11\x00B", b"\x01\x11\x00\x02\x11\x00\x03", 1)
    frame = frame.replace(b"R\x00G\x00B", b"\x01\x00\x02\x00\x03", 1)
    dataset = replace_frame(create_dataset(rgb), uid.JPEGBaseline8Bit, frame)
    assert compute_mean_error(read_rgb(write_dataset(dataset)), rgb) < 1


@pytest.mark.parametrize("syntax", [None, uid.JPEGLosslessSV1, uid.JPEGLSLossless])
def test_ybr_is_converted_once(syntax, rgb, write_dataset):
    dataset = create_dataset(ybr := convert_color_space(rgb, "RGB", "YBR_FULL"), "YBR_FULL")
    if syntax:
        replace_frame(dataset, syntax, LOSSLESS_ENCODERS[syntax](ybr, 8))
    assert compute_mean_error(read_rgb(write_dataset(dataset)), rgb) < 1


@pytest.mark.parametrize(("used_bits", "stored_bits"), [(8, 8), (12, 12), (12, 16), (16, 16)])
def test_monochrome1_is_inverted(used_bits, stored_bits, rgb, write_dataset):
    pixels = 2**used_bits - 1 - (rgb[..., 1].astype(np.uint16) << used_bits - 8)
    pixels = pixels.astype(np.uint8) if used_bits == 8 else pixels
    path = write_dataset(create_dataset(pixels, "MONOCHROME1", stored_bits))
    assert np.array_equal(read_rgb(path)[..., 0], rgb[..., 1])


def test_signed_samples_are_offset(rgb, write_dataset):
    pixels = rgb[..., 1] * np.int16(16) - np.int16(2048)
    path = write_dataset(create_dataset(pixels, "MONOCHROME2", 12))
    assert np.array_equal(read_rgb(path)[..., 0], rgb[..., 1])


def test_palette_is_applied(rgb, write_dataset):
    dataset = create_dataset(rgb[..., 1], "PALETTE COLOR")
    for color, step in (("Red", 256), ("Green", 0), ("Blue", 256)):
        dataset.add_new(f"{color}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        table = np.arange(256, dtype="<u2") * step
        dataset.add_new(f"{color}PaletteColorLookupTableData", "OW", table.tobytes())
    assert np.array_equal(read_rgb(write_dataset(dataset)), rgb[..., [1]] * [1, 0, 1])


def test_icc_profile_is_applied(rgb, write_dataset):
    adobe_rgb = imagecodecs.cms_profile("adobergb")
    stored = imagecodecs.cms_transform(rgb, imagecodecs.cms_profile("srgb"), adobe_rgb)
    path = write_dataset(create_dataset(stored, ICCProfile=adobe_rgb))
    assert compute_mean_error(read_rgb(path), rgb) < 1


def test_bits_stored_keeps_dark_image_dark(rgb, write_dataset):
    dataset = create_dataset(rgb // 8 * np.uint16(16) + np.uint16(3), bits=12)
    assert np.array_equal(read_rgb(write_dataset(dataset)), rgb // 8)


def test_interleaved_rgb_stated_as_one_sample(rgb, write_dataset):
    dataset = create_dataset(rgb.astype(np.uint16), bits=16, SamplesPerPixel=1)
    del dataset.PlanarConfiguration
    assert np.array_equal(read_rgb(write_dataset(dataset)), rgb)


@pytest.mark.parametrize("is_implicit", [False, True])
def test_preamble_and_file_meta_are_optional(is_implicit, rgb, tmp_path):
    dataset = create_dataset(rgb)
    del dataset.file_meta
    dataset.save_as(tmp_path / "a.dcm", implicit_vr=is_implicit, little_endian=True)
    assert np.array_equal(read_rgb(tmp_path / "a.dcm"), rgb)


def test_gzipped_file_keeps_its_metadata(rgb, write_dataset, tmp_path):
    content = write_dataset(create_dataset(rgb, ImageLaterality="L")).read_bytes()
    (tmp_path / "a.dcm.gz").write_bytes(gzip.compress(content))
    decoded = read_image(tmp_path / "a.dcm.gz")
    assert np.array_equal(decoded.rgb, rgb)
    assert decoded.metadata.laterality == "left"


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({}, ImageMetadata()),
        ({"ImageLaterality": "R", "Laterality": "L"}, ImageMetadata(laterality="right")),
        ({"ImageLaterality": "", "Laterality": "L"}, ImageMetadata(laterality="left")),
        ({"ImageLaterality": "B"}, ImageMetadata()),
        ({"BurnedInAnnotation": "YES"}, ImageMetadata(has_burned_in_text=True)),
        ({"BurnedInAnnotation": "NO"}, ImageMetadata()),
        ({"PixelSpacing": [0.02, 0.02]}, ImageMetadata(20)),
        ({"PixelSpacing": [0.02, 0.03]}, ImageMetadata(20)),
        ({"PixelSpacing": [0, 0]}, ImageMetadata()),
        ({"PixelSpacing": 0.02}, ImageMetadata()),
    ],
)
def test_metadata_is_read(elements, expected, rgb, write_dataset):
    assert read_image(write_dataset(create_dataset(rgb, **elements))).metadata == expected


@pytest.mark.parametrize(
    ("elements", "steps"),
    [
        ({"PixelSpacing": [0.04, 0.02]}, (2, 1)),
        ({"PixelSpacing": [0.02, 0.04]}, (1, 2)),
        ({"PixelAspectRatio": [2, 1]}, (2, 1)),
    ],
)
def test_non_square_pixels_are_resampled(elements, steps, rgb, write_dataset):
    squashed = np.array(Image.fromarray(rgb).reduce(steps[::-1]))
    path = write_dataset(create_dataset(squashed, **elements))
    assert compute_mean_error(read_rgb(path), rgb) < 2
    assert read_image_size(path) == read_image(path, max_size=32).metadata.size == (128, 96)


def test_refusal_names_its_cause(rgb, write_dataset):
    truncated = encode_jpeg(rgb)[:2000] + b"\xff\xd9"
    report = create_dataset(rgb, SOPClassUID=uid.EncapsulatedPDFStorage)
    del report.PixelData
    for dataset, cause in [
        (replace_frame(create_dataset(rgb), uid.JPEGBaseline8Bit, truncated), "truncated"),
        (replace_frame(create_dataset(rgb), uid.MPEG2MPML, b"film"), "no decoder for MPEG2"),
        (create_dataset(np.stack([rgb, rgb])), "several frames"),
        (create_dataset(rgb, Rows=20_000, Columns=20_000), "limit of 200 megapixels"),
        (report, "contains no image"),
    ]:
        with pytest.raises(ImageError, match=cause):
            read_rgb(write_dataset(dataset))


def test_patient_name_reaches_no_output(retina, quick_model, write_dataset, tmp_path):
    input_directory, output_directory = tmp_path / "photos", tmp_path / "out"
    content = write_dataset(create_dataset(retina), "photos/IM0001").read_bytes()
    (input_directory / "1.2.840.5").write_bytes(content[: len(content) // 2])
    exif = Image.Exif()
    exif[0x010E] = exif[0x013B] = PATIENT_NAME
    save_image(input_directory / "a.jpg", retina, exif=exif, comment=PATIENT_NAME)
    options = ["--overlay", "--probability", "--model", quick_model]

    process = run_command("segment", input_directory, "-o", output_directory, *options)

    statuses = {image: row["status"] for image, row in read_results(output_directory).items()}
    assert statuses == {"IM0001": "ok", "a.jpg": "ok", "1.2.840.5": "failed"}
    written = b"".join(path.read_bytes() for path in output_directory.rglob("*") if path.is_file())
    assert b"Zebedee" not in written + (process.stdout + process.stderr).encode()


@pytest.mark.parametrize(
    ("sop_class", "spacing", "expected"),
    [
        (uid.OphthalmicPhotography8BitImageStorage, [0.02, 0.02], 20),
        (uid.OphthalmicPhotography8BitImageStorage, [0.3, 0.3], None),  # an impossible disc
        (uid.OphthalmicPhotography8BitImageStorage, None, None),
        (uid.SecondaryCaptureImageStorage, [0.02, 0.02], None),
    ],
)
def test_only_ophthalmic_spacing_gives_scale(sop_class, spacing, expected, retina, write_dataset):
    dataset = create_dataset(retina, SOPClassUID=sop_class, PixelSpacing=spacing)
    rows, columns = np.ogrid[:600, :600]
    masks = {
        "vessels": np.zeros((600, 600), bool),
        "disc": np.hypot(rows - 270, columns - 100) < 45,
    }
    row = vasculum.measure(write_dataset(dataset), masks=masks)
    assert (row["microns_per_pixel"], row["scale_source"]) == (expected, expected and "dicom")
    assert row["disc_diameter_um"] == (expected and pytest.approx(1800, rel=0.01))
