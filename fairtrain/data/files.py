"""Images that are separate files."""

import os
import posixpath
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from fairtrain.data.cache import Arrays, cached, digest, stamp
from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.images import MAX_IMAGE_BYTES, Images, measure, readable
from fairtrain.data.tables import comparable
from fairtrain.errors import InputError


class FileImages(Images):
    """Files under `root`. Each is hashed and measured once, and again only if one of them changes."""

    def __init__(self, root: Path, paths: Sequence[str], listed_in: Path | None = None) -> None:
        self.root = root
        folder = f"{root}/"

        def build() -> Arrays:
            hashes, sizes = array("Q"), array("I")
            for path in paths:
                with readable(name := posixpath.join(folder, path)):
                    data = _read(name)
                    sizes.extend(measure(data))
                hashes.append(xxhash.xxh3_64_intdigest(data))
            return {
                "hashes": np.asarray(hashes),
                "sizes": np.asarray(sizes).reshape(-1, 2),
                "text": text,
                "ends": np.flatnonzero(text == 0),
            }

        stamps = _stamps(folder, paths, listed_in or root)
        text = np.frombuffer(os.fsencode("\0".join(["", *paths, ""])), np.uint8)
        index = cached("files", digest(text, stamps), build)
        self.hashes, self.sizes, self._text, self._ends = (
            index[k] for k in ("hashes", "sizes", "text", "ends")
        )

    def path(self, row: int) -> str:
        """The file's path as listed: relative to `root`, or absolute."""
        return os.fsdecode(self._text[self._ends[row] + 1 : self._ends[row + 1]].tobytes())

    def name(self, row: int) -> str:
        return posixpath.join(self.root, self.path(row))

    def encoded(self, row: int) -> bytes:
        return self.unchanged(row, _read(self.name(row)))

    def stored_size(self, row: int) -> tuple[int, int]:
        width, height = self.sizes[row].tolist()
        return width, height


def named_faces(images: Images, people: Sequence[str], source: Path) -> FaceSet:
    """A set whose images show those people, numbered in the order of their names."""
    identities = Attribute.of([comparable(person) for person in people])
    return FaceSet(images, identities.codes.astype(np.int64), identities.names, str(source))


def forward_slashes(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _read(name: str) -> bytes:
    with open(name, "rb", buffering=0) as file:  # noqa: PTH123 (called for millions of files)
        return file.readall()


def _stamps(folder: str, paths: Sequence[str], origin: Path) -> np.ndarray:
    stamps, missing = array("Q"), []
    for path in paths:
        name = posixpath.join(folder, path)
        try:
            size, *rest = stamp(name)
        except (OSError, ValueError):
            missing.append(name)
            continue
        if not 0 < size <= MAX_IMAGE_BYTES:
            raise InputError(f"{name} has {size:,} bytes; an image must have from 1 to {MAX_IMAGE_BYTES:,}.")
        stamps.append(hash((size, *rest)) % 2**64)
    if missing:
        raise InputError(
            f"{origin}: {len(missing):,} of its {len(paths):,} images are missing, such as {missing[0]}."
        )
    return np.asarray(stamps)
