"""What all formats share: depth, orientation, color profile, size limits and damage."""

import gzip
import hashlib
import os
import struct
import subprocess
import sys
import tracemalloc
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
from helpers import save_image
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from vasculum import ImageError
from vasculum.io.readers import (
    convert_to_array,
    convert_to_rgb,
    hash_pixels,
    read_image,
    read_image_size,
    read_pixels,
    read_rgb,
)

XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


@pytest.fixture(scope="module")
def rgb(retina):
    return np.ascontiguousarray(retina[100:300, 20:340])


def save_uint16(path, values):
    path.write_bytes(cv2.imencode(path.suffix, values[..., ::-1].astype(np.uint16))[1])


def save_gzipped(path, pixels):
    path.write_bytes(gzip.compress(save_image(path.with_suffix(""), pixels).read_bytes()))


def save_with_alpha(path, pixels):
    save_image(path, np.dstack([pixels, np.full(pixels.shape[:2], 128, np.uint8)]))


def encode_png_chunk(chunk_type, body):
    checksum = zlib.crc32(chunk_type + body)
    return struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", checksum)


def read_with_pillow(path, is_loaded):
    with Image.open(path) as image:
        if is_loaded:
            image.load()
        return convert_to_rgb(convert_to_array(image))


def compute_mean_error(actual, expected):
    return np.abs(actual.astype(int) - expected).mean()


LOSSLESS_WRITERS = {
    "a.png": save_image,
    "a.bmp": save_image,
    "a.ppm": save_image,
    "a.jp2": save_image,
    "a.j2k": save_image,
    "a.ppm.gz": save_gzipped,
    "a.webp": lambda path, p: save_image(path, p, lossless=True),
    "alpha.png": save_with_alpha,
    "alpha.tif": save_with_alpha,
    "alpha.jp2": save_with_alpha,
    "16.png": lambda path, p: save_uint16(path, p * np.uint16(257)),
    "16.ppm": lambda path, p: save_uint16(path, p * np.uint16(257)),
    "shifted.tif": lambda path, p: save_uint16(path, p * np.uint16(256)),
    "12.png": lambda path, p: save_uint16(path, np.rint(p / 255 * 4095)),
    "8-in-16.png": save_uint16,
    "misnamed.jpg": lambda path, p: save_image(path, p, format="PNG"),
    "глаз 眼.png": save_image,
}


@pytest.mark.parametrize("name", LOSSLESS_WRITERS)
def test_lossless_formats_give_same_pixels(name, rgb, tmp_path):
    LOSSLESS_WRITERS[name](path := tmp_path / name, rgb)
    decoded = read_image(path)
    assert np.array_equal(decoded.rgb, rgb)
    assert decoded.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert decoded.metadata.size == read_image_size(path) == (320, 200)


@pytest.mark.parametrize("name", ["12.png", "16.ppm", "alpha.tif"])
def test_opened_pillow_image_equals_its_path(name, rgb, tmp_path):
    LOSSLESS_WRITERS[name](tmp_path / name, rgb)
    assert np.array_equal(read_with_pillow(tmp_path / name, is_loaded=False), rgb)


def test_edited_pillow_image_is_not_read_from_its_file(rgb, tmp_path):
    with Image.open(save_image(tmp_path / "a.png", rgb)) as image:
        image.putpixel((0, 0), (1, 2, 3))
        assert convert_to_array(image)[0, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "name", ["L.png", "LA.png", "P.png", "P.gif", "L.gif", "P.tif", "LA.tif", "1.tif", "P.bmp"]
)
def test_gray_and_palette_files_give_displayed_colors(name, rgb, tmp_path):
    image = Image.fromarray(rgb).convert(name.partition(".")[0])
    image.save(tmp_path / name)
    assert np.array_equal(read_rgb(tmp_path / name), np.array(image.convert("RGB")))


def test_16_bit_gray_is_scaled_not_clipped(rgb, tmp_path):
    path = save_image(tmp_path / "a.png", rgb[..., 1] * np.uint16(257))
    assert np.array_equal(read_rgb(path), rgb[..., [1, 1, 1]])


@pytest.mark.parametrize("suffix", ["ppm", "jp2"])
def test_stated_bit_depth_keeps_dark_image_dark(suffix, rgb, tmp_path):
    samples = rgb // 8 * np.uint16(16) + np.uint16(3)  # 12-bit values that fit in 9 bits
    (path := tmp_path / f"a.{suffix}").write_bytes(
        b"P6 320 200 4095\n" + samples.astype(">u2").tobytes()
        if suffix == "ppm"
        else imagecodecs.jpeg2k_encode(samples, bitspersample=12, reversible=True)
    )
    assert np.array_equal(read_rgb(path), rgb // 8)


def test_depth_estimate_ignores_darkness_and_hot_pixel(rgb):
    assert np.array_equal(convert_to_rgb(rgb // 8 * np.uint16(257)), rgb // 8)
    twelve_bits = rgb * np.uint16(16) + np.uint16(3)
    twelve_bits[0, 0] = 65535
    assert np.array_equal(convert_to_rgb(twelve_bits)[1:], rgb[1:])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation_is_applied(suffix, orientation, rgb, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save_image(tmp_path / f"a.{suffix}", rgb[:40, 100:164], exif=exif)
    with Image.open(path) as image:
        expected = np.array(ImageOps.exif_transpose(image))
    assert np.array_equal(read_rgb(path), expected)
    assert read_image_size(path) == ((40, 64) if orientation > 4 else (64, 40))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_xmp_orientation_is_applied(suffix, rgb, tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    options = {"png": {"pnginfo": text}, "tif": {"tiffinfo": {700: XMP}}}
    path = tmp_path / f"a.{suffix}"
    save_image(path, np.rot90(rgb), **options.get(suffix, {"xmp": XMP, "quality": 98}))
    assert compute_mean_error(read_rgb(path), rgb) < 2
    assert np.array_equal(read_with_pillow(path, is_loaded=True), read_rgb(path))


def test_png_exif_after_pixel_data_is_applied(rgb, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = (path := save_image(tmp_path / "a.png", np.rot90(rgb))).read_bytes()
    path.write_bytes(content[:-12] + encode_png_chunk(b"eXIf", exif.tobytes()[6:]) + content[-12:])
    assert np.array_equal(read_rgb(path), rgb)
    assert read_image_size(path) == (320, 200)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_wide_gamut_profile_is_converted_to_srgb(suffix, rgb, tmp_path):
    adobe_rgb = imagecodecs.cms_profile("adobergb")
    stored = imagecodecs.cms_transform(rgb, imagecodecs.cms_profile("srgb"), adobe_rgb)
    options = {"jpg": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}}
    path = tmp_path / f"a.{suffix}"
    save_image(path, stored, icc_profile=adobe_rgb, **options.get(suffix, {}))
    assert compute_mean_error(read_pixels(path), rgb) > 5
    assert compute_mean_error(read_rgb(path), rgb) < 1
    assert np.array_equal(read_with_pillow(path, is_loaded=True), read_rgb(path))


@pytest.mark.parametrize(
    "profile",
    [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"x" * 500],
    ids=["srgb", "invalid"],
)
def test_srgb_or_invalid_profile_changes_no_pixel(profile, rgb, tmp_path):
    path = save_image(tmp_path / "a.tif", rgb, icc_profile=profile)
    assert hash_pixels(read_rgb(path)) == hash_pixels(rgb)


@pytest.mark.parametrize("suffix", ["jpg", "jp2", "png"])
def test_max_size_downscales_and_reports_full_size(suffix, rgb, tmp_path):
    path = save_image(tmp_path / f"a.{suffix}", rgb)
    decoded = read_image(path, max_size=72)
    assert decoded.metadata.size == (320, 200)
    assert (
        compute_mean_error(decoded.rgb, cv2.resize(rgb, (72, 45), None, 0, 0, cv2.INTER_AREA)) < 4
    )
    assert np.array_equal(read_image(path, max_size=320).rgb, read_rgb(path))


@pytest.mark.parametrize(("max_size", "max_copies"), [(None, 1.1), (250, 0.1)])
def test_jpeg_is_decoded_without_full_size_copies(max_size, max_copies, tmp_path):
    pixels = np.zeros((1500, 2000, 3), np.uint8)
    read_image(path := save_image(tmp_path / "a.jpg", pixels), 8)  # imports the decoder
    tracemalloc.start()
    read_image(path, max_size)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < max_copies * pixels.nbytes


def test_jpeg_and_png_import_no_other_decoder(rgb, tmp_path):
    script = (
        "import sys, pathlib; from vasculum.io.readers import read_image\n"
        "for name in sys.argv[1:]: read_image(pathlib.Path(name))\n"
        "print(*sys.modules)"
    )
    paths = [save_image(tmp_path / name, rgb) for name in ("a.jpg", "a.png")]
    modules = subprocess.check_output([sys.executable, "-c", script, *paths], text=True).split()
    assert not {"tifffile", "imagecodecs", "pydicom", "openpyxl"}.intersection(modules)


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "tif", "bmp", "gif", "webp", "jp2", "j2k", "ppm", "ppm.gz"]
)
def test_truncated_file_is_refused(suffix, rgb, tmp_path):
    path = tmp_path / f"a.{suffix}"
    (save_gzipped if suffix.endswith("gz") else save_image)(path, rgb)
    content = path.read_bytes()
    for fraction in (0, 0.005, 0.5, 0.95):
        path.write_bytes(content[: int(fraction * len(content))])
        with pytest.raises(ImageError, match="damaged" if fraction else "empty"):
            read_rgb(path)


@pytest.mark.parametrize("name", ["a.jp2", "a.png"])
def test_zero_filled_copy_is_refused(name, rgb, tmp_path):
    content = (path := save_image(tmp_path / name, rgb)).read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3].ljust(len(content), b"\0"))
    with pytest.raises(ImageError, match="damaged"):
        read_rgb(path)


def test_unsupported_format_is_not_called_damaged(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(200))
    with pytest.raises(ImageError, match=r"^the file is not in a supported image format; expected"):
        read_rgb(tmp_path / "a.jpg")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
@pytest.mark.parametrize("create_path", ["mkfifo", "mkdir"])
def test_only_regular_files_are_opened(create_path, tmp_path):
    getattr(os, create_path)(tmp_path / "a.jpg")
    with pytest.raises(ImageError, match="not a regular file"):
        read_image(tmp_path / "a.jpg")


def test_gzip_with_huge_tail_is_refused_in_bounded_memory(rgb, tmp_path):
    content = save_image(tmp_path / "a.webp", rgb).read_bytes()
    (tmp_path / "a.webp.gz").write_bytes(gzip.compress(content) + gzip.compress(bytes(2**24)) * 256)
    tracemalloc.start()
    with pytest.raises(ImageError, match="expands to more than 256 MB"):
        read_rgb(tmp_path / "a.webp.gz")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100e6


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [15_000, 60_000])
def test_huge_image_is_refused_from_its_header(size, tmp_path):
    header = encode_png_chunk(b"IHDR", struct.pack(">IIBBBBB", size, size, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_png_chunk(b"IDAT", b""))
    with pytest.raises(ImageError, match="limit of 200 megapixels"):
        read_rgb(tmp_path / "a.png")


def test_arrays_of_usual_types_give_same_pixels(rgb):
    for array in (rgb / 255, rgb.astype("f4"), rgb.astype(int), rgb * np.uint16(257)):
        original = array.copy()
        assert np.array_equal(convert_to_rgb(array), rgb)
        assert np.array_equal(array, original)
    assert np.array_equal(convert_to_rgb(rgb[..., 1]), rgb[..., [1, 1, 1]])


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((3, 50, 50)),
        np.zeros(9),
        np.zeros((0, 5)),
        np.full((9, 9), np.nan),
        -np.ones((9, 9)),
    ],
)
def test_invalid_array_is_refused(array):
    with pytest.raises(ImageError, match="expected"):
        convert_to_rgb(array)
