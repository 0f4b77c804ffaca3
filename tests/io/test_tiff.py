"""TIFF as cameras, scanners and scientific software write it."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from vasculum import ImageError
from vasculum.io.readers import read_image_size, read_rgb


@pytest.fixture(scope="module")
def rgb(retina):
    return np.ascontiguousarray(retina[100:196, 100:228])


def write_pages(path, *pages, **options):
    with tifffile.TiffWriter(path) as writer:
        for page in pages:
            writer.write(page, metadata=None, **options)


def write_planar(path, pixels, **options):
    planes = np.moveaxis(pixels, -1, 0)
    tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate", **options)


def write_subifd(path, pixels):
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels[::4, ::4], subifds=1, subfiletype=1)
        writer.write(pixels)


def write_ycbcr_422(path, pixels, orientation):
    """Write uncompressed YCbCr 4:2:2, which no installed library encodes."""
    luma, blue, red = np.moveaxis(np.array(Image.fromarray(pixels).convert("YCbCr")), -1, 0)
    packed = np.dstack([luma[:, ::2], luma[:, 1::2], blue[:, ::2], red[:, ::2]])
    buffer = np.resize(packed, pixels.shape)  # pads the strip to the size that tifffile expects
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(path, buffer, photometric="ycbcr", subsampling=(1, 1), extratags=tags)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["YCbCrSubSampling"].overwrite((2, 1))


LOSSLESS_WRITERS = {
    "lzw": lambda path, p: Image.fromarray(p).save(path, compression="tiff_lzw"),
    "lzw 16-bit": lambda path, p: tifffile.imwrite(path, p * np.uint16(257), compression="lzw"),
    "big-endian BigTIFF": lambda path, p: tifffile.imwrite(
        path, p * np.uint16(257), byteorder=">", bigtiff=True
    ),
    "planar": write_planar,
    "planar 16-bit": lambda path, p: write_planar(path, p * np.uint16(257), compression="lzw"),
    "planar with extra sample": lambda path, p: write_planar(
        path, np.dstack([p, p[..., 0]]), extrasamples=["unspecified"]
    ),
    "cmyk": lambda path, p: Image.fromarray(p).convert("CMYK").save(path),
    "float": lambda path, p: tifffile.imwrite(path, (p / 255).astype("f4"), photometric="rgb"),
    "float with predictor": lambda path, p: tifffile.imwrite(
        path, (p / 255).astype("f4"), photometric="rgb", compression="zlib", predictor=3
    ),
    "float lzw with predictor": lambda path, p: tifffile.imwrite(
        path, (p / 255).astype("f4"), photometric="rgb", compression="lzw", predictor=3
    ),
    "big-endian lzw tiles": lambda path, p: tifffile.imwrite(
        path, p * np.uint16(256), byteorder=">", compression="lzw", predictor=2, tile=(80, 80)
    ),
    "lzw pages": lambda path, p: write_pages(path, *np.moveaxis(p, -1, 0), compression="lzw"),
    "thumbnail first": lambda path, p: write_pages(path, p[::3, ::3], p),
    "thumbnail last": lambda path, p: write_pages(path, p, p[::3, ::3]),
    "image in SubIFD": write_subifd,
    "page for each channel": lambda path, p: write_pages(path, *np.moveaxis(p, -1, 0)),
    "ImageJ channels": lambda path, p: tifffile.imwrite(path, np.moveaxis(p, -1, 0), imagej=True),
    "several color pages": lambda path, p: write_pages(path, p, ~p, ~p),
}


@pytest.mark.parametrize("name", LOSSLESS_WRITERS)
def test_lossless_layouts_give_same_pixels(name, rgb, tmp_path):
    LOSSLESS_WRITERS[name](path := tmp_path / "a.tif", rgb)
    assert np.array_equal(read_rgb(path), rgb)
    assert read_image_size(path) == (128, 96)


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK"])
def test_compressed_modes_equal_pillow(compression, mode, rgb, tmp_path):
    image = Image.fromarray(rgb[:, :125]).convert(mode)
    image.save(tmp_path / "a.tif", compression=compression)
    assert np.array_equal(read_rgb(tmp_path / "a.tif"), image.convert("RGB"))


def test_time_series_gives_first_frame(rgb, tmp_path):
    frames = np.moveaxis(rgb, -1, 0)
    tifffile.imwrite(tmp_path / "a.tif", frames, imagej=True, metadata={"axes": "TYX"})
    assert np.array_equal(read_rgb(tmp_path / "a.tif"), rgb[..., [0, 0, 0]])


@pytest.mark.parametrize("mode", ["RGB", "YCbCr", "L"])
def test_jpeg_compression_equals_pillow(mode, rgb, tmp_path):
    Image.fromarray(rgb).convert(mode).save(path := tmp_path / "a.tif", compression="jpeg")
    with Image.open(path) as image:
        assert np.array_equal(read_rgb(path), image.convert("RGB"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_applies_to_every_layout(orientation, rgb, tmp_path):
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(path := tmp_path / "a.tif", rgb, extratags=tags, compression="zlib")
    with Image.open(path) as image:
        expected = np.array(image)
    tifffile.imwrite(path, rgb * np.uint16(257), tile=(64, 64), extratags=tags)
    assert np.array_equal(read_rgb(path), expected)
    write_ycbcr_422(path, rgb, orientation)
    assert np.abs(read_rgb(path).astype(int) - expected).mean() < 1.5


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_min_is_white_is_inverted(scale, compression, rgb, tmp_path):
    negative = ~(rgb[..., 1] * scale)
    tifffile.imwrite(
        tmp_path / "a.tif", negative, photometric="miniswhite", compression=compression
    )
    assert np.array_equal(read_rgb(tmp_path / "a.tif")[..., 0], rgb[..., 1])


@pytest.mark.parametrize("options", [{"bitspersample": 12}, {"extratags": [(281, "H", 1, 4095)]}])
def test_stated_12_bits_keep_dark_image_dark(options, rgb, tmp_path):
    dark = rgb[..., 1] // 4
    tifffile.imwrite(tmp_path / "a.tif", dark * np.uint16(16) + np.uint16(3), **options)
    assert np.array_equal(read_rgb(tmp_path / "a.tif")[..., 0], dark)


@pytest.mark.parametrize("compression", ["zlib", "lzw", "packbits", "jpeg"])
@pytest.mark.parametrize("fraction", [0.66, 0.95])
def test_zero_filled_strips_are_refused(compression, fraction, rgb, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", rgb, compression=compression, rowsperstrip=16)
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * fraction)].ljust(len(content), b"\0"))
    with pytest.raises(ImageError, match="damaged"):
        read_rgb(path)


def test_unsupported_compression_is_named(rgb, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", rgb)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION.JBIG)
    with pytest.raises(ImageError, match="TIFF compression JBIG is not supported"):
        read_rgb(path)
