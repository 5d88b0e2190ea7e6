"""Images that are separate files."""

import os
import posixpath
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import xxhash

from fairtrain.data.cache import Arrays, cached, digest, stamp
from fairtrain.data.images import MAX_IMAGE_BYTES, Images, readable
from fairtrain.data.links import present
from fairtrain.data.pixels import (
    EXIF_START,
    JPEG_START,
    UPRIGHT,
    WHITES,
    check_brightness,
    read_header,
    read_peak,
    white_level,
)
from fairtrain.errors import InputError


def pack_paths(paths: Iterable[str]) -> np.ndarray:
    """Paths as one array of bytes, with a zero before and after each. Millions of strings take far more."""
    packed = bytearray(1)
    for path in paths:
        packed += os.fsencode(path) + b"\0"
    return np.frombuffer(packed, np.uint8)


def forward_slashes(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


class FileImages(Images):
    """Files under `root`. They are hashed and measured once, and again only if one of them changes."""

    def __init__(self, root: Path, packed_paths: np.ndarray, listed_in: Path | None = None) -> None:
        self.root, self._prefix = root, f"{root}/"
        self._paths, self._ends = packed_paths, np.flatnonzero(packed_paths == 0)
        index = cached("files", digest(packed_paths, self._stamps(listed_in or root)), self._index)
        self._paths, self._ends = index["paths"], index["ends"]  # the mapped copies, which processes share
        self.hashes, self.sizes, self.orientations = index["hashes"], index["sizes"], index["orientations"]
        white, late_exif = index["decoding"].tolist()
        self.white = white or None
        # Stores may hold results of a decoder that missed these, and they must not be reused.
        if late_exif or white not in (0, WHITES[-1]):
            self.decoding = white, late_exif

    def path(self, row: int) -> str:
        """The file's path as listed: relative to `root`, or absolute."""
        return os.fsdecode(self._paths[self._ends.item(row) + 1 : self._ends.item(row + 1)].tobytes())

    def name(self, row: int) -> str:
        path = self.path(row)
        return path if path.startswith("/") else self._prefix + path

    def encoded(self, row: int) -> bytes:
        return self.unchanged(row, _read(self.name(row)))

    def stored_size(self, row: int) -> tuple[int, int]:
        width, height = self.sizes[row].tolist()
        return width, height

    def _names(self) -> Iterator[str]:
        return map(self.name, range(len(self._ends) - 1))

    def _stamps(self, origin: Path) -> np.ndarray:
        stamps, missing = array("q"), []
        for name in self._names():
            try:
                status = stamp(name)
            except OSError:
                missing.append(name)
                continue
            if not 0 < status[0] <= MAX_IMAGE_BYTES:
                raise InputError(f"{name} has {status[0]:,} bytes; an image has 1 to {MAX_IMAGE_BYTES:,}.")
            stamps.append(hash(status))
        if missing:
            present(Path(missing[0]))
            total = len(missing) + len(stamps)
            raise InputError(
                f"{origin}: {len(missing):,} of its {total:,} images are missing, such as {missing[0]}."
            )
        return np.asarray(stamps)

    def _index(self) -> Arrays:
        hashes, headers, peaks, late_exif = array("Q"), array("I"), array("f"), False
        for name in self._names():
            with readable(name):
                data = _read(name)
                headers.extend(header := read_header(data))
                peaks.append(read_peak(data))
            hashes.append(xxhash.xxh3_64_intdigest(data))
            if header.orientation != UPRIGHT and data.startswith(JPEG_START):
                late_exif |= EXIF_START not in data[:64]
        white = white_level(max(peaks)) if any(peaks) else 0
        for row in np.flatnonzero(peaks).tolist():
            with readable(self.name(row)):
                check_brightness(peaks[row], white)
        columns = np.asarray(headers).reshape(-1, 3)
        return {
            "hashes": np.asarray(hashes),
            "sizes": columns[:, :2],
            "orientations": columns[:, 2].astype(np.uint8),
            "decoding": np.array([white, late_exif]),
            "paths": self._paths,
            "ends": self._ends,
        }


def _read(name: str) -> bytes:
    with open(name, "rb", buffering=0) as file:  # noqa: PTH123 (called for millions of files)
        return file.readall()
