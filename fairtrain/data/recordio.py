"""MXNet RecordIO sets, read in place. Every frame is checked once, when a file is first opened."""

import os
import struct
import weakref
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from fairtrain.data.cache import Arrays, cached, digest, stamp
from fairtrain.data.faceset import FaceSet
from fairtrain.data.images import MAX_IMAGE_BYTES, Images
from fairtrain.data.links import present
from fairtrain.data.tables import read_integers
from fairtrain.errors import InputError

MAGIC = b"\x0a\x23\xd7\xce"
FRAME = struct.Struct("<4sI")  # magic, then the part's kind in 3 bits and its length in 29
HEADER = struct.Struct("<IfQQ")  # number of labels that follow, label if there are none, id, unused
LABEL = struct.Struct("<f")
WHOLE, FIRST, MIDDLE, LAST = range(4)
LENGTH_BITS = 29
LENGTH_MASK = (1 << LENGTH_BITS) - 1
IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"BM", b"RIFF", b"P5", b"P6", b"II*\0", b"MM\0*")
MAX_LABEL = 1 << 24  # float32 skips whole numbers beyond it


class RecordImages(Images):
    def __init__(self, path: Path, index: Arrays) -> None:
        self.path, self.hashes = path, index["hashes"]
        self.keys, self._offsets, self._spans = index["keys"], index["offsets"], index["spans"]
        # pread and not a memory map: threads can share it, and 16 GB of pages do not count against us.
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def name(self, row: int) -> str:
        return f"{self.path}, record {self.keys[row]}"

    def encoded(self, row: int) -> bytes:
        stored = os.pread(self._descriptor, self._spans.item(row), self._offsets.item(row))
        parts, position = [], 0
        while position + FRAME.size <= len(stored):
            length = FRAME.unpack_from(stored, position)[1] & LENGTH_MASK
            position += FRAME.size
            parts.append(stored[position : position + length])
            position += length + -length % 4
        record = MAGIC.join(parts)
        return self.unchanged(row, record[HEADER.size + 4 * int.from_bytes(record[:4], "little") :])


def open_recordio(path: Path) -> FaceSet:
    """The images of a `.rec` file in the order of their keys, each under its own label."""
    idx = path.with_suffix(".idx")
    listed = present(idx)
    key = digest(stamp(path), listed and stamp(idx))
    index = cached("recordio", key, lambda: _index(path, idx if listed else None))
    names = tuple(map(str, index["names"].tolist()))
    faces = FaceSet(RecordImages(path, index), index["labels"], names, str(path), named=False)
    promised = _promised_identities(path.with_name("property"))
    if promised is not None and promised != len(names):
        found = f"has {len(names):,} identities, and the file named property says {promised:,}"
        if promised > int(names[-1]) + 1 and not listed and not index["has_header"]:
            # With no .idx and no record 0, nothing else would reveal a file cut between two records.
            raise InputError(
                f"{path} {found}, so it seems to be incomplete. If it is whole, correct that file."
            )
        faces.notes.append(f"The set {found}.")
    return faces


def _promised_identities(path: Path) -> int | None:
    if not present(path):
        return None
    try:
        return int(path.read_text("utf-8-sig").split(",")[0])
    except (OSError, ValueError):  # it is only a hint
        return None


def _damaged(path: Path, offset: int, cause: str) -> InputError:
    return InputError(f"{path} is damaged or incomplete: the record at byte {offset:,} {cause}.")


def _records(path: Path) -> Iterator[tuple[int, int, bytes]]:
    """Each record's offset, the number of bytes it spans, and its data with the parts joined."""
    with path.open("rb", buffering=1 << 20) as file:
        start = position = 0
        parts: list[bytes] = []
        while len(frame := file.read(FRAME.size)) == FRAME.size:
            magic, word = FRAME.unpack(frame)
            kind, length = word >> LENGTH_BITS, word & LENGTH_MASK
            if magic != MAGIC:
                raise _damaged(path, start, "lacks RecordIO's magic number")
            if kind not in ((MIDDLE, LAST) if parts else (WHOLE, FIRST)):
                raise _damaged(path, start, "has its parts out of order")
            padded = length + -length % 4
            position += FRAME.size + padded
            if position - start > MAX_IMAGE_BYTES:
                raise _damaged(path, start, f"is longer than the limit of {MAX_IMAGE_BYTES >> 20} MB")
            data = file.read(length)
            padding = file.read(padded - length)
            if len(data) + len(padding) < padded:
                break
            if any(padding):
                raise _damaged(path, start, "is longer than its frame says")
            if kind != WHOLE:
                parts.append(data)
                if kind != LAST:
                    continue
                data, parts = MAGIC.join(parts), []
            yield start, position - start, data
            start = position
        if file.tell() != start:
            raise InputError(
                f"{path} is incomplete: it ends inside the record at byte {start:,}. "
                "Download or unpack it again."
            )


@dataclass
class _Scan:
    columns: Arrays
    """An entry for every record, in the file's order."""
    imageless: np.ndarray
    """Which records have labels but no image: record 0 and the identity records."""


def _scan(path: Path, listed: bool) -> _Scan:
    offsets, ids, hashes, spans, labels, imageless = (array(code) for code in "qQQIfq")
    for offset, span, record in _records(path):
        if len(record) < HEADER.size:
            raise _damaged(path, offset, "is too short to have a header")
        count, label, record_id, _ = HEADER.unpack_from(record)
        start = HEADER.size + 4 * count
        if count and start == len(record):
            imageless.append(len(offsets))
        elif not record.startswith(IMAGE_STARTS, start):
            raise _damaged(path, offset, f"(id {record_id}) holds no JPEG or PNG image")
        if not listed:
            ids.append(record_id)
            if MAGIC in record and _swallows_frames(record, span):
                raise _damaged(path, offset, "runs on into the next")
        offsets.append(offset)
        spans.append(span)
        labels.append(LABEL.unpack_from(record, HEADER.size)[0] if count else label)
        hashes.append(xxhash.xxh3_64_intdigest(record[start:]))
    columns = {"offsets": offsets, "spans": spans, "labels": labels, "hashes": hashes, "keys": ids}
    return _Scan({name: np.asarray(values) for name, values in columns.items()}, np.asarray(imageless))


def _swallows_frames(record: bytes, span: int) -> bool:
    """A writer cuts a record at every aligned magic, so one inside a part means that a length is wrong."""
    cuts = (span - FRAME.size - len(record)) // 4
    return int((np.frombuffer(record, "S4", len(record) // 4) == MAGIC).sum()) > cuts


def _listed_keys(path: Path, idx: Path, offsets: np.ndarray) -> np.ndarray:
    """The key of each record, from an `.idx` that must name exactly the records that the file has."""
    entries = read_integers(idx, 2, np.int64)
    if not np.array_equal(entries[:, 1], offsets):
        entries = entries[np.argsort(entries[:, 1])]
    if np.array_equal(entries[:, 1], offsets):
        return entries[:, 0].copy()
    if entries[-1, 1] > offsets[-1]:
        raise InputError(
            f"{path} is incomplete: it has {len(offsets):,} of the {len(entries):,} records in {idx}."
        )
    stray = entries[~np.isin(entries[:, 1], offsets)]
    cause = (
        f"it puts record {stray[0, 0]} at byte {stray[0, 1]:,}, where none starts"
        if len(stray)
        else f"it lists {len(entries):,} records of {len(offsets):,}"
    )
    raise InputError(
        f"{idx} does not match {path}: {cause}. One is damaged or incomplete; the .idx is optional."
    )


def _index(path: Path, idx: Path | None) -> Arrays:
    scan = _scan(path, idx is not None)
    columns = scan.columns
    if len(scan.imageless) == len(columns["offsets"]):
        raise InputError(f"{path} is incomplete: it holds no images.")
    if idx:
        columns["keys"] = _listed_keys(path, idx, columns["offsets"])
    order = np.argsort(columns["keys"], kind="stable")
    repeated = np.flatnonzero(np.diff(columns["keys"][order]) == 0)
    if idx and len(repeated):
        raise InputError(f"{idx} lists the key {columns['keys'][order[repeated[0]]]} more than once.")
    if len(repeated):
        columns["keys"] = order = np.arange(len(order))
    is_image = np.ones(len(order), bool)
    is_image[scan.imageless] = False
    order = order[is_image[order]]
    _check_layout(path, scan, order, by_position=len(repeated) > 0)
    for name in columns:
        columns[name] = columns[name][order]
    del order

    labels = columns["labels"]
    if len(wrong := np.flatnonzero(~((labels >= 0) & (labels <= MAX_LABEL) & (labels == np.floor(labels))))):
        raise InputError(
            f"{path}, record {columns['keys'][wrong[0]]}: its label is {labels[wrong[0]]}, "
            f"and an identity must be a whole number from 0 to {MAX_LABEL:,}."
        )
    names = np.unique(labels)
    return columns | {
        "labels": np.searchsorted(names, labels),
        "names": names.astype(np.int64),
        "has_header": np.array([len(scan.imageless) > 0]),
    }


def _check_layout(path: Path, scan: _Scan, images: np.ndarray, by_position: bool) -> None:
    """Records without an image must be record 0 and what follows the images, and none may be missing."""
    if not len(scan.imageless):
        return
    keys = scan.columns["keys"]
    header, *others = scan.imageless[np.argsort(keys[scan.imageless])]
    last = int(keys[images[-1]])
    if keys[header] != 0 and not by_position:
        raise InputError(f"{path}, record {keys[header]}: it holds no image.")
    if others and keys[others[0]] < last:
        raise InputError(f"{path}, record {keys[others[0]]}: it holds no image.")
    # Record 0 has the key after the last image, as a float32, so ours is rounded in the same way.
    end, promised = len(images) + 1 if by_position else last + 1, scan.columns["labels"][header]
    if np.float32(end) < promised:
        raise InputError(
            f"{path} is incomplete: its images end at key {end - 1:,}, and record 0 says {promised - 1:,.0f}."
        )
