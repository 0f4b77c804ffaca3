"""Single-frame DICOM. pydicom parses the file, and a compressed frame goes to its own decoder.

Where the header and the compressed stream disagree, the stream governs. Only the fields of
`ImageMetadata` leave this module.
"""

import io
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from vasculum.errors import ImageError, UsageError, require_extra
from vasculum.io.bit_depth import invert_samples
from vasculum.io.decoders import jpeg
from vasculum.io.decoders.base import RawImage
from vasculum.io.decoders.jpeg_stream import parse_stream
from vasculum.io.files import DAMAGED_MESSAGE
from vasculum.io.limits import check_size
from vasculum.io.metadata import ImageMetadata
from vasculum.io.signatures import identify_decoder

try:
    require_extra("dicom", "reading DICOM")
except UsageError as error:  # fails this image alone, not the run
    raise ImageError(str(error)) from None

import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, convert_color_space, pixel_array

_OPHTHALMIC_PHOTOGRAPHY = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
)
_LATERALITIES: dict[str, Literal["left", "right"]] = {"L": "left", "R": "right"}
_SQUARE_TOLERANCE = 0.01
_MAX_ASPECT_RATIO = 4  # beyond this, the spacing is not a photograph's

pydicom.config.logger.disabled = True


def decode_image(content: bytes, min_size: int | None = None) -> RawImage:
    """Decode the frame, resampled to square pixels."""
    # pydicom's warnings and errors quote header values, which may identify the patient.
    with warnings.catch_warnings(action="ignore"):
        dataset = _parse_dataset(content)
        image = _apply_photometry(_decode_frame(dataset, min_size), dataset)
        image = _resample_to_square(image, dataset)
        return replace(
            image,
            orientation=1,  # DICOM viewers ignore EXIF in a frame
            icc_profile=dataset.get("ICCProfile") or image.icc_profile,
            metadata=_read_metadata(dataset),
        )


def read_size(content: bytes) -> tuple[int, int]:
    """Return the (width, height), which the header alone does not determine."""
    image = decode_image(content, min_size=1)
    return image.full_size or (image.pixels.shape[1], image.pixels.shape[0])


def _parse_dataset(content: bytes) -> Dataset:
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)  # the preamble is optional
    if "PixelData" not in dataset:
        sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
        if sop_class and "Image Storage" in sop_class.name:
            raise ImageError(DAMAGED_MESSAGE)
        raise ImageError("the DICOM file contains no image; export the photograph itself")
    check_size(dataset.Columns, dataset.Rows)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise ImageError("the DICOM file contains several frames; export the photograph alone")
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, is_little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else explicit
        )
    return dataset


def _decode_frame(dataset: Dataset, min_size: int | None) -> RawImage:
    """Return the frame as gray, palette indices or RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.UncompressedTransferSyntaxes and not dataset["PixelData"].is_undefined_length:
        return RawImage(_decode_native(dataset), dataset.BitsStored)
    frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
    photometry = dataset.get("PhotometricInterpretation", "")
    is_ycbcr = photometry.startswith("YBR_FULL")
    if photometry == "PALETTE COLOR":
        min_size = None  # indices cannot be averaged
    decoder_name = identify_decoder(frame)
    if decoder_name == "jpeg" and syntax not in uid.JPEGLSTransferSyntaxes:
        stream = parse_stream(frame)
        image = jpeg.decode_stream(stream, min_size, is_rgb=photometry == "RGB")
        is_ycbcr &= stream.is_lossless
    elif decoder_name == "jpeg2000":
        from vasculum.io.decoders import jpeg2000

        # DICOM allows only the codestream, so a JP2 header's profile is a leftover.
        image = replace(jpeg2000.decode_image(frame, min_size), icc_profile=None)
        is_ycbcr &= not jpeg2000.has_color_transform(frame)
    else:
        image = RawImage(_decode_lossless(frame, dataset))
    pixels = image.pixels
    if is_ycbcr and pixels.ndim == 3:
        pixels = convert_color_space(pixels, "YBR_FULL", "RGB")
    # Encoders often state the word size as the stream's precision.
    bit_depth = dataset.BitsStored if image.bit_depth in (None, 16) else image.bit_depth
    return replace(image, pixels=pixels, bit_depth=bit_depth)


def _decode_native(dataset: Dataset) -> np.ndarray:
    plane_bytes = dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8
    # OCT-Converter writes interleaved RGB under SamplesPerPixel = 1.
    if dataset.SamplesPerPixel == 1 and len(dataset.PixelData) // plane_bytes == 3:
        dataset.SamplesPerPixel, dataset.PlanarConfiguration = 3, 0
        dataset.PhotometricInterpretation = "RGB"
    dataset.setdefault("PlanarConfiguration", 0)
    return pixel_array(dataset, index=0)  # converts YBR to RGB


def _decode_lossless(frame: bytes, dataset: Dataset) -> np.ndarray:
    import imagecodecs

    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.JPEGLSTransferSyntaxes:
        # SOF55 states the size, for which the decoder allocates.
        start = frame.index(b"\xff\xf7") + 5
        check_size(*(int.from_bytes(frame[at : at + 2]) for at in (start + 2, start)))
        return imagecodecs.jpegls_decode(frame)
    if syntax == uid.RLELossless:
        dtype = np.dtype(f"u{dataset.BitsAllocated // 8}")
        samples = np.frombuffer(bytearray(imagecodecs.dicomrle_decode(frame, dtype)), dtype)
        planes = samples.reshape(dataset.SamplesPerPixel, dataset.Rows, dataset.Columns)
        return planes[0] if len(planes) == 1 else np.moveaxis(planes, 0, -1)
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEG2000TransferSyntaxes):
        raise ImageError(DAMAGED_MESSAGE)  # the frame lacks its format's signature
    name = "a private transfer syntax" if syntax.is_private else syntax.name
    raise ImageError(f"there is no decoder for {name}; export the DICOM file uncompressed")


def _apply_photometry(image: RawImage, dataset: Dataset) -> RawImage:
    """Return `image` as unsigned intensities, with 0 as black."""
    pixels, photometry = image.pixels, dataset.get("PhotometricInterpretation")
    if photometry == "PALETTE COLOR":
        return RawImage(apply_color_lut(pixels, dataset)[..., :3])
    if dataset.get("PixelRepresentation") == 1:  # two's complement
        sign_bit = 2 ** (min(dataset.BitsStored, 8 * pixels.itemsize) - 1)
        pixels = pixels.view(pixels.dtype.str.replace("i", "u")) & (2 * sign_bit - 1)
        pixels = pixels ^ sign_bit if pixels.max() >= sign_bit else pixels
    if photometry == "MONOCHROME1" and pixels.ndim == 2:
        pixels = invert_samples(pixels, image.bit_depth)
    return replace(image, pixels=pixels)


def _resample_to_square(image: RawImage, dataset: Dataset) -> RawImage:
    """Upsample the axis with the coarser spacing, which loses no detail."""
    keywords = ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio")
    spacing = next(filter(None, (_read_spacing(dataset, keyword) for keyword in keywords)), None)
    if spacing is None or _is_square(spacing):
        return image
    y_scale, x_scale = (value / min(spacing) for value in spacing)
    height, width = image.pixels.shape[:2]
    full_width, full_height = image.full_size or (width, height)
    full_size = round(full_width * x_scale), round(full_height * y_scale)
    check_size(*full_size)
    pixels = image.pixels.astype(image.pixels.dtype.newbyteorder("="), copy=False)
    pixels = cv2.resize(pixels, (round(width * x_scale), round(height * y_scale)))
    return replace(image, pixels=pixels, full_size=full_size)


def _read_metadata(dataset: Dataset) -> ImageMetadata:
    spacing = _read_spacing(dataset, "PixelSpacing")
    microns_per_pixel = None
    # In any other class, such as a screen capture, the spacing is not that on the retina.
    if spacing and max(spacing) < 1 and dataset.get("SOPClassUID") in _OPHTHALMIC_PHOTOGRAPHY:
        microns_per_pixel = 1000 * sum(spacing) / 2 if _is_square(spacing) else 1000 * min(spacing)
    laterality = dataset.get("ImageLaterality") or dataset.get("Laterality")
    return ImageMetadata(
        microns_per_pixel,
        _LATERALITIES.get(str(laterality).strip().upper()),
        str(dataset.get("BurnedInAnnotation")).strip().upper() == "YES",
    )


def _read_spacing(dataset: Dataset, keyword: str) -> tuple[float, float] | None:
    """Return the distances between rows and between columns, if they are stated and plausible."""
    try:
        row_spacing, column_spacing = map(float, dataset.get(keyword) or ())
    except ValueError, TypeError:
        return None
    smaller, larger = sorted((row_spacing, column_spacing))
    is_plausible = 0 < smaller <= larger <= _MAX_ASPECT_RATIO * smaller < math.inf
    return (row_spacing, column_spacing) if is_plausible else None


def _is_square(spacing: Sequence[float]) -> bool:
    return math.isclose(spacing[0], spacing[1], rel_tol=_SQUARE_TOLERANCE)
