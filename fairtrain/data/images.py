"""Where a set's pixels come from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import simplejpeg
import xxhash
from PIL import Image

from fairtrain.data.alignment import ALIGNED_SIZE, align
from fairtrain.data.pixels import FORMATS, decode, is_plain_jpeg, read_header
from fairtrain.errors import InputError

MAX_IMAGE_BYTES = 64 << 20
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


class Images:
    """Numbered images. A source provides `hashes`, `name` and `encoded`."""

    hashes: np.ndarray
    """A uint64 hash of each image's content."""
    landmarks: np.ndarray | None = None
    """(images, 5, 2) points by which the images are aligned when read."""
    white: int | None = None
    """The value of white in grey images of more than 8 bits, where it is not their type's own."""
    decoding: tuple[object, ...] = ()
    """What shapes the pixels and is not fixed by each image's hash, for the set's fingerprint."""
    readable = True
    """False where only the labels are at hand."""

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
        """The upright width and height, before any alignment or resizing."""
        with readable(self.name(row)):
            return read_header(self.encoded(row))[:2]

    def read(self, rows: np.ndarray, size: int) -> np.ndarray:
        """RGB uint8 pixels of shape (rows, size, size, 3)."""
        pixels = np.empty((len(rows), size, size, 3), np.uint8)
        for row, out in zip(rows.tolist(), pixels, strict=True):
            try:
                self._read_into(row, out)
            except _UNREADABLE as error:
                raise _unreadable(self.name(row), error) from error
        return pixels

    def _read_into(self, row: int, out: np.ndarray) -> None:
        data, size = self.encoded(row), len(out)
        if self.landmarks is None and is_plain_jpeg(data) and read_header(data)[:2] == (size, size):
            simplejpeg.decode_jpeg(data, buffer=out)
            return
        image = decode(data, self.white)
        if self.landmarks is not None:
            # A small network gets the usual crop, shrunk: warping straight to its size would alias.
            image = align(image, self.landmarks[row], max(size, ALIGNED_SIZE))
        out[:] = image.resize((size, size), Image.Resampling.BILINEAR)


class AbsentImages(Images):
    """Those of a table of labels, whose embeddings were computed elsewhere."""

    readable = False

    def __init__(self, table: Path, count: int) -> None:
        self._table = table
        self.hashes = np.uint64(xxhash.xxh3_64_intdigest(table.read_bytes())) + np.arange(
            count, dtype=np.uint64
        )

    def name(self, row: int) -> str:
        return f"row {row + 1:,} of {self._table}"

    def encoded(self, row: int) -> bytes:
        raise ValueError("the table has no column path")


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Report a failure to read or decode as a fault of the image called `name`."""
    try:
        yield
    except _UNREADABLE as error:
        raise _unreadable(name, error) from error


def _unreadable(name: str, error: Exception) -> InputError:
    unknown = isinstance(error, Image.UnidentifiedImageError)
    cause = f"it is none of {', '.join(FORMATS)}" if unknown else str(error).rstrip(".")
    return InputError(f"{name} cannot be read as an image: {cause}.")
