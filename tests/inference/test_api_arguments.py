"""Valid and invalid arguments of `segment` and `measure` for one image."""

import numpy as np
import pytest
from PIL import ExifTags, Image

import vasculum
from vasculum import ImageError, UsageError
from vasculum.transforms.image import load_image


@pytest.mark.parametrize(("mode", "suffix"), [("P", "gif"), ("CMYK", "tif"), ("LA", "png")])
def test_pillow_image_equals_its_file(mode, suffix, retina, tmp_path):
    Image.fromarray(retina).convert(mode).save(path := tmp_path / f"a.{suffix}")
    with Image.open(path) as image:
        assert np.array_equal(load_image(image).rgb, load_image(path).rgb)


def test_pillow_image_orientation_is_applied(retina, quick_model, tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.fromarray(retina[:500]).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        result = vasculum.segment(image, model=quick_model)
    assert result.mask.shape == (600, 500)
    assert "500 x 600 pixels, ok" in repr(result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, out: vasculum.segment([a], out), "leave `output` out"),
        (lambda a, out: vasculum.segment(a, out), "leave `output` out"),
        (lambda a, out: vasculum.segment(Image.fromarray(a), out), "leave `output` out"),
        (lambda _, out: vasculum.segment(out.glob("*")), "give an `output` directory"),
        (lambda a, _: vasculum.segment(a, device="gpu"), "Invalid device 'gpu'"),
        (lambda a, _: vasculum.measure(a, masks=a), '{"vessels": '),
        (lambda a, _: vasculum.measure(a, microns_per_pixel="4.2"), "must be a number"),
    ],
)
def test_invalid_argument_error_gives_remedy(call, message, retina, tmp_path):
    with pytest.raises(UsageError, match=message):
        call(retina, tmp_path)


def test_image_error_names_file_or_mask(retina):
    with pytest.raises(ImageError, match=r"nope\.jpg: the file cannot be read"):
        vasculum.segment("nope.jpg")
    with pytest.raises(ImageError, match="the disc mask: it is 9 x 9"):
        vasculum.measure(retina, masks={"disc": np.zeros((9, 9), bool)})
