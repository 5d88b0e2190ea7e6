"""From an image file's bytes to upright 8-bit RGB."""

import io
import re
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, ImageOps

MAX_IMAGE_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "WEBP", "TIFF")
JPEG_START, EXIF_START = b"\xff\xd8", b"Exif\0\0"
UPRIGHT, FIRST_SIDEWAYS = 1, 5
"""EXIF orientations. Those from 5 to 8 swap width and height."""
WHITES = (1, 255, 1023, 4095, 16383, 65535)
"""What stands for white in images of floats, and of 8 to 16 bits."""
DARKEST = 1 / 16  # of white: where four bits or more are unused, the image has another depth than we think
_PNG_METADATA = (b"eXIf", b"type exif", b"tiff:Orientation")


class Header(NamedTuple):
    """What is known of an image short of its pixels. The size is that of the upright image."""

    width: int
    height: int
    orientation: int = UPRIGHT


def is_plain_jpeg(data: bytes) -> bool:
    return data.startswith(JPEG_START) and EXIF_START not in data


def read_header(data: bytes) -> Header:
    if is_plain_jpeg(data):
        height, width, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
        _check_size(width, height)
        return Header(width, height)
    image = _open(data)
    if image.format == "PNG" and not any(mark in data for mark in _PNG_METADATA):
        return Header(*image.size)  # Pillow would decode it all in search of EXIF data
    orientation = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    if orientation not in range(UPRIGHT, 9):
        return Header(*image.size)
    swapped = orientation >= FIRST_SIDEWAYS and image.format != "TIFF"  # Pillow swaps a TIFF's size itself
    width, height = image.size[::-1] if swapped else image.size
    return Header(width, height, int(orientation))


def read_peak(data: bytes) -> float:
    """The brightest value of a grey image of more than 8 bits, and 0 for any other image."""
    if data.startswith(JPEG_START) or not _is_deep_grey(image := _open(data)):
        return 0
    return float(_deep_values(image).max())


def white_level(peak: float) -> int:
    """Files do not say how many of their 16 bits a camera used, so a set's brightest value has to."""
    return next(white for white in WHITES if peak <= white)


def check_brightness(peak: float, white: int) -> None:
    if 0 < peak < DARKEST * white:
        raise ValueError(
            f"its values reach only {peak:g} where white is {white:,}, so it would be black. "
            "Save it with 8 bits a channel"
        )


def decode(data: bytes, white: int | None = None) -> Image.Image:
    """`white` is that of the set's deep grey images; by default 65,535, or 1 for floats."""
    if is_plain_jpeg(data):
        read_header(data)
        return Image.fromarray(simplejpeg.decode_jpeg(data))
    stored = _open(data)
    # Of deep colour, Pillow keeps the upper 8 bits, and only its decoder's arguments show that it did.
    deep = any(re.search(r";16|65535", str(tile.args)) for tile in stored.tile)
    image = ImageOps.exif_transpose(stored)
    if _is_deep_grey(image):
        image = _to_8_bits(_deep_values(image), white or WHITES[0 if image.mode == "F" else -1])
    elif deep:
        check_brightness(int(np.max(np.asarray(image.convert("RGB")))) << 8 | 255, WHITES[-1])
    return image.convert("RGB")


def _open(data: bytes) -> ImageFile.ImageFile:
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    _check_size(*image.size)
    return image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise ValueError(f"it is {width}x{height}, and the limit is {MAX_IMAGE_PIXELS:,} pixels")


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _deep_values(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    if not 0 <= values.min() <= values.max() <= WHITES[-1]:
        raise ValueError(
            f"its values run from {values.min():g} to {values.max():g}, so black and white are unknown. "
            "Save it with 8 bits a channel"
        )
    return values


def _to_8_bits(values: np.ndarray, white: int) -> Image.Image:
    if (peak := float(values.max())) > white:
        raise ValueError(f"its values reach {peak:g} where white is {white}. Save it with 8 bits a channel")
    check_brightness(peak, white)
    scaled = np.rint(values * 255) if white == 1 else values // ((white + 1) >> 8)
    return Image.fromarray(scaled.astype(np.uint8))
