"""BUPT's sets as MixFairFace repacks them: numbered images and an index, in a zip file."""

import os
import struct
import weakref
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xxhash

from fairtrain.data.bupt import with_races
from fairtrain.data.cache import Arrays, cached, digest, stamp
from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.files import FileImages, pack_paths
from fairtrain.data.folders import RACES
from fairtrain.data.images import MAX_IMAGE_BYTES, Images
from fairtrain.data.tables import read_list, whole_number
from fairtrain.errors import InputError


class ZipImages(Images):
    """Members of a zip file, read in place from offsets that were noted once."""

    LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and the extra field that follow it

    def __init__(self, path: Path, index: Arrays) -> None:
        self.path, self.hashes, self._members = path, index["hashes"], index["members"]
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def name(self, row: int) -> str:
        return f"{self.path}, {_member(self._members[row, 0])}"

    def encoded(self, row: int) -> bytes:
        _, offset, length, method = self._members[row].tolist()
        offset += self.LOCAL_HEADER.size + sum(
            self.LOCAL_HEADER.unpack(os.pread(self._descriptor, 30, offset))
        )
        data = os.pread(self._descriptor, length, offset)
        if method == zipfile.ZIP_DEFLATED:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, MAX_IMAGE_BYTES)
        return self.unchanged(row, data)


def open_repacked(path: Path, races: Sequence[str] | None) -> FaceSet:
    """A zip of `data/index.txt` and `data/img/0000000.jpg`, ..., or the folder that it unpacks to."""
    images: Images
    if path.is_dir():
        index = _read_index(path / "data/index.txt")
        images = FileImages(path, pack_paths(map(_member, index["numbers"])))
    else:
        index = cached("zip", digest(stamp(path)), lambda: _index_zip(path))
        images = ZipImages(path, index)
    names, labels = np.unique(index["labels"], return_inverse=True)
    codes = Attribute(index["codes"], tuple(map(str, range(index["codes"].max() + 1))))
    faces = FaceSet(images, labels, tuple(map(str, names.tolist())), str(path), {"race": codes}, named=False)
    if absent := index["absent"].item():
        faces.notes.append(f"The set's index marks {absent:,} images as absent.")
    return with_races(faces, faces.identity_attribute("race").codes, races or RACES, path)


def _member(number: int) -> str:
    return f"data/img/{number:07d}.jpg"


def _read_index(path: Path) -> Arrays:
    """Line n is `name race label exists` for image n."""
    rows = read_list(path, [4], [])
    cells = (whole_number(text, where) for where, row in rows for text in row[1:])
    codes, labels, exists = np.fromiter(cells, np.int32).reshape(-1, 3).T
    numbers = np.flatnonzero(exists)
    if not len(numbers) or codes.max() > 99:
        raise InputError(f"{path} must have lines of name, race code, label, and 1 for an image that exists.")
    absent = np.array([len(exists) - len(numbers)])
    return {"numbers": numbers, "codes": codes[numbers], "labels": labels[numbers], "absent": absent}


def _index_zip(path: Path) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
            if archive.getinfo("data/index.txt").file_size > 16 * MAX_IMAGE_BYTES:
                raise zipfile.BadZipFile("its index is larger than the limit of 1 GB")
            index = _read_index(Path(archive.extract("data/index.txt", folder)))
            members = np.empty((len(index["numbers"]), 4), np.int64)
            hashes = np.empty(len(members), np.uint64)
            for row, number in enumerate(index["numbers"]):
                entry = archive.getinfo(_member(number))
                if entry.file_size > MAX_IMAGE_BYTES:
                    raise zipfile.BadZipFile(
                        f"{entry.filename} is over the limit of {MAX_IMAGE_BYTES >> 20} MB"
                    )
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise zipfile.BadZipFile(f"{entry.filename} is neither stored nor deflated")
                members[row] = number, entry.header_offset, entry.compress_size, entry.compress_type
                hashes[row] = xxhash.xxh3_64_intdigest(archive.read(entry))
    except (zipfile.BadZipFile, KeyError, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(
            f"{path} is not a whole zip in MixFairFace's layout: {error}. Unpack any other zip."
        ) from error
    return index | {"members": members, "hashes": hashes}
