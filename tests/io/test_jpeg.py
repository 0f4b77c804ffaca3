"""Harmless defects in a JPEG change no pixel, and hide no damage."""

import io

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image

from vasculum import ImageError
from vasculum.io.readers import read_rgb

END_MARKER = b"\xff\xd9"
ENCODER_OPTIONS = {
    "baseline": {},
    "optimized": {"optimize": True},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_rows": 1},
}


def encode_jpeg(pixels, mode="RGB", **options):
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), "JPEG", quality=95, **options)
    return file.getvalue()


def zero_spectral_selection(content):
    """Provoke "Invalid SOS parameters for sequential JPEG", as some cameras do."""
    return content.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1)


HEADER_DEFECTS = {
    "none": lambda content: content,
    "gap between segments": lambda content: content.replace(b"\xff\xc4", b"..\xff\xc4", 1),
    "unknown JFIF version": lambda content: content.replace(b"JFIF\0\x01", b"JFIF\0\x07", 1),
    "invalid scan parameters": zero_spectral_selection,
}
ENDINGS = {
    "no end marker": b"",
    "half an end marker": b"\xff",
    "trailer": END_MARKER + b"a camera's \xff\xda trailer" * 100,
    "short padding": b"padding by the camera" + END_MARKER,
    "zero padding": bytes(3000) + END_MARKER,
    "zero padding without end marker": bytes(3000),
}
DAMAGES = {
    "truncated": lambda content: content[: len(content) * 2 // 3],
    "last bytes missing": lambda content: content[:-12],
    "closed": lambda content: content[: len(content) // 2] + END_MARKER,
    "zero-filled": lambda content: content[: len(content) * 2 // 3] + bytes(40_000),
    "hole": lambda content: content[: len(content) // 2] + content[len(content) // 2 + 1500 :],
    "repeated block": lambda c: c[: len(c) * 7 // 8] + c[len(c) * 7 // 8 - 1000 :],
}


@pytest.fixture(scope="module")
def rgb(retina):
    return np.ascontiguousarray(retina[100:300, 20:340])


@pytest.fixture
def decode_bytes(tmp_path):
    def write_and_read(content):
        (tmp_path / "a.jpg").write_bytes(content)
        return read_rgb(tmp_path / "a.jpg")

    return write_and_read


def decode_with_opencv(content):
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize("encoding", ENCODER_OPTIONS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_harmless_defects_change_no_pixel(encoding, ending, rgb, decode_bytes):
    content = encode_jpeg(rgb, **ENCODER_OPTIONS[encoding])
    expected = decode_with_opencv(content)
    for name, add_defect in HEADER_DEFECTS.items():
        actual = decode_bytes(add_defect(content)[:-2] + ENDINGS[ending])
        assert np.array_equal(actual, expected), name


@pytest.mark.parametrize("encoding", ENCODER_OPTIONS)
@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_refused_after_any_header_defect(encoding, damage, rgb, decode_bytes):
    content = encode_jpeg(rgb, **ENCODER_OPTIONS[encoding])
    for add_defect in HEADER_DEFECTS.values():
        with pytest.raises(ImageError, match="damaged"):
            decode_bytes(DAMAGES[damage](add_defect(content)))


@pytest.mark.parametrize(
    ("encoding", "marker"), [("progressive", b"\xff\xc4"), ("restarts", b"\xff\xd2")]
)
def test_truncation_at_marker_is_refused(encoding, marker, rgb, decode_bytes):
    content = encode_jpeg(rgb, **ENCODER_OPTIONS[encoding])
    with pytest.raises(ImageError, match="damaged"):
        decode_bytes(content[: content.rindex(marker)] + END_MARKER)


def test_gray_surround_is_not_missing_data(rgb, decode_bytes):
    content = encode_jpeg(np.pad(rgb, ((0, 56), (0, 0), (0, 0)), constant_values=128))
    actual = decode_bytes(content[:-2] + ENDINGS["short padding"])
    assert np.array_equal(actual, decode_with_opencv(content))


@pytest.mark.parametrize("sampling", ["411", "420", "422", "440", "444"])
def test_subsampled_pixels_equal_opencv(sampling, rgb, decode_bytes):
    """Model cards store hashes of pixels that OpenCV decoded."""
    factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
    content = cv2.imencode(".jpg", rgb[:199, :317], [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1]
    assert np.array_equal(decode_bytes(content.tobytes()), decode_with_opencv(content))


@pytest.mark.parametrize(
    ("mode", "options"), [("CMYK", {}), ("L", {}), ("RGB", {"keep_rgb": True})]
)
def test_color_spaces_equal_pillow(mode, options, rgb, decode_bytes):
    content = encode_jpeg(rgb, mode, **options)
    assert np.array_equal(decode_bytes(content), Image.open(io.BytesIO(content)).convert("RGB"))


def test_12_bit_color_is_read(rgb, decode_bytes):
    content = imagecodecs.jpeg8_encode(rgb * np.uint16(16), 98, bitspersample=12, subsampling="444")
    assert np.abs(decode_bytes(content).astype(int) - rgb).mean() < 1


def test_unsupported_process_is_named(rgb, decode_bytes):
    with pytest.raises(ImageError, match="coding process SOF5 is not supported"):
        decode_bytes(encode_jpeg(rgb).replace(b"\xff\xc0", b"\xff\xc5", 1))
