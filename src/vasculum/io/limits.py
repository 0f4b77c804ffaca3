"""The largest images and files that are decoded."""

from vasculum.errors import ImageError

MAX_MEGAPIXELS = 200
MAX_FILE_BYTES = 2**31 - 1  # the most that OpenCV decodes


def check_size(width: int, height: int) -> None:
    """Raise `ImageError` above `MAX_MEGAPIXELS`. Call it on the header, before decoding."""
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise ImageError(
            f"the image is {width} x {height} pixels, above the limit of {MAX_MEGAPIXELS} "
            "megapixels; downscale it first"
        )
