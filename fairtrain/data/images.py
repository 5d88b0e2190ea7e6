"""Where a set's pixels come from, and the one decoder that every source shares."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import simplejpeg
import xxhash
from PIL import Image, ImageOps

from fairtrain.data.alignment import ALIGNED_SIZE, align
from fairtrain.errors import InputError

MAX_IMAGE_BYTES = 64 << 20
MAX_IMAGE_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "WEBP", "TIFF")
JPEG_START = b"\xff\xd8"
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


class Images:
    """Numbered images. A source provides `hashes`, `name` and `encoded`."""

    hashes: np.ndarray
    """A uint64 hash of each image's content."""
    landmarks: np.ndarray | None = None
    """(images, 5, 2) points by which the images are aligned when read."""

    def __len__(self) -> int:
        return len(self.hashes)

    def name(self, row: int) -> str:
        """The file, and the record in it, for messages."""
        raise NotImplementedError

    def encoded(self, row: int) -> bytes:
        """The image as a file's bytes."""
        raise NotImplementedError

    def unchanged(self, row: int, data: bytes) -> bytes:
        """`data`, if it is still what was hashed. No run may be stored under other images' fingerprint."""
        if xxhash.xxh3_64_intdigest(data) != self.hashes.item(row):
            raise ValueError("it has changed since the set was opened")
        return data

    def stored_size(self, row: int) -> tuple[int, int]:
        """Width and height before any alignment or resizing."""
        with readable(self.name(row)):
            return measure(self.encoded(row))

    def read(self, rows: np.ndarray, size: int) -> np.ndarray:
        """RGB uint8 pixels of shape (rows, size, size, 3)."""
        pixels = np.empty((len(rows), size, size, 3), np.uint8)
        for row, out in zip(rows.tolist(), pixels, strict=True):
            try:
                _decode(self.encoded(row), None if self.landmarks is None else self.landmarks[row], out)
            except _UNREADABLE as error:
                raise _unreadable(self.name(row), error) from error
        return pixels


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Report a failure to read or decode as a fault of the image called `name`."""
    try:
        yield
    except _UNREADABLE as error:
        raise _unreadable(name, error) from error


def measure(data: bytes) -> tuple[int, int]:
    """Width and height, from the header alone."""
    if data.startswith(JPEG_START):
        height, width, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    else:
        width, height = Image.open(io.BytesIO(data), formats=FORMATS).size
    if width * height > MAX_IMAGE_PIXELS:
        raise ValueError(f"it is {width}x{height}, and the limit is {MAX_IMAGE_PIXELS:,} pixels")
    return width, height


def _unreadable(name: str, error: Exception) -> InputError:
    unknown = isinstance(error, Image.UnidentifiedImageError)
    cause = f"it is none of {', '.join(FORMATS)}" if unknown else str(error).rstrip(".")
    return InputError(f"{name} cannot be read as an image: {cause}.")


def _decode(data: bytes, landmarks: np.ndarray | None, out: np.ndarray) -> None:
    size = len(out)
    stored = measure(data)
    if data.startswith(JPEG_START) and b"Exif\0\0" not in data[:64]:
        if landmarks is None and stored == (size, size):
            simplejpeg.decode_jpeg(data, buffer=out)
            return
        image = Image.fromarray(simplejpeg.decode_jpeg(data))
    else:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=FORMATS))
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGB")
    if landmarks is not None:
        # A small network gets the usual crop, shrunk: warping straight to its size would alias.
        image = align(image, landmarks, max(size, ALIGNED_SIZE))
    out[:] = image.resize((size, size), Image.Resampling.BILINEAR)
