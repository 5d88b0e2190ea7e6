"""Verification `.bin` files: pickles of `(images, same)`, read without calling anything that they name."""

import math
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from fairtrain.data.faceset import Attribute, FaceSet, Pairs
from fairtrain.data.folders import RACES
from fairtrain.data.images import MAX_IMAGE_BYTES, Images, readable
from fairtrain.data.pixels import read_header
from fairtrain.errors import InputError

MAX_BIN_BYTES = 8 << 30


class HeldImages(Images):
    """Encoded images in memory, which are decoded a batch at a time."""

    def __init__(self, files: dict[Path, list[bytes]]) -> None:
        self._data = [data for images in files.values() for data in images]
        self._places = [(path, number) for path, images in files.items() for number in range(len(images))]
        self.hashes = np.array([xxhash.xxh3_64_intdigest(data) for data in self._data], np.uint64)
        for row, data in enumerate(self._data):
            with readable(self.name(row)):
                read_header(data)

    def name(self, row: int) -> str:
        path, number = self._places[row]
        return f"{path}, image {number}"

    def encoded(self, row: int) -> bytes:
        return self._data[row]


def race_of(path: Path) -> str | None:
    """The race of one of RFW's files, which are named like `African_test.bin`."""
    return next((race for race in RACES if path.name.lower() == f"{race.lower()}_test.bin"), None)


def open_bins(paths: Sequence[Path], source: Path) -> FaceSet:
    """One file's pairs, or those of RFW's files as a set with a group for each."""
    loaded = {path: _load(path) for path in paths}
    images = HeldImages({path: data for path, (data, _) in loaded.items()})
    same = np.concatenate([flags for _, flags in loaded.values()])
    races = Attribute.of([race_of(path) or "" for path, (_, flags) in loaded.items() for _ in flags])
    numbers = np.arange(len(images))
    return FaceSet(
        images,
        numbers,
        tuple(map(str, range(len(images)))),
        str(source),
        {"race": races.take(numbers // 2)} if races.names else {},
        pairs=Pairs(numbers[0::2], numbers[1::2], same, races if races.names else None),
        labelled=False,
        named=False,
    )


class _Dtype:
    """Stands in for `numpy.dtype`. NumPy's own constructors can be made to read arbitrary memory."""

    def __init__(self, name: str | bytes, *_: object) -> None:
        self.name = name.decode() if isinstance(name, bytes) else name

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] in (">", b">") else "<"


class _Array:
    """Stands in for `numpy.ndarray`. Its `values` are a list for an array of objects."""

    values: np.ndarray | list[Any]

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, _, data = state
        self.values = data if isinstance(data, list) else _from_buffer(data, dtype, shape)


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...] = (), *_: object) -> np.ndarray:
    if dtype.name[0] not in "biuf" or math.prod(shape) != max(shape, default=1):
        raise ValueError(
            f"it holds an array of {dtype.name} with shape {shape}, and not an image file's bytes"
        )
    return np.frombuffer(data, dtype.order + dtype.name)


def _latin1(text: str, encoding: str) -> bytes:
    if encoding != "latin1":
        raise ValueError(f"it asks for the encoding {encoding}")
    return text.encode("latin1")


_STAND_INS = {
    ("_codecs", "encode"): _latin1,
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: _from_buffer(data, dtype).item(),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("numpy._core.", "numpy.core."), name))
        if stand_in is None:
            raise pickle.UnpicklingError(
                f"it names {module}.{name}, which is refused because it could run code"
            )
        # Wrapped, because a pickle can also set attributes on whatever it is handed.
        return lambda *arguments: stand_in(*arguments)  # type: ignore[operator]


def _load(path: Path) -> tuple[list[bytes], np.ndarray]:
    if path.stat().st_size > MAX_BIN_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BIN_BYTES >> 30} GB for a .bin file.")
    with path.open("rb") as file:
        try:
            return _checked(_Unpickler(file, encoding="bytes").load())
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(
                f"{path} is not a whole .bin file of pairs: {str(error) or 'it ends early'}."
            ) from error


def _checked(content: Any) -> tuple[list[bytes], np.ndarray]:
    parts = (
        [_unwrap(part) for part in content] if isinstance(content, tuple | list) and len(content) == 2 else []
    )
    if not parts or not all(isinstance(part, tuple | list | np.ndarray) for part in parts):
        raise ValueError("it must hold two lists, of images and of flags")
    images, flags = list(parts[0]), parts[1]
    if len(images) != 2 * len(flags) or not images:
        raise ValueError(f"it has {len(images):,} images for {len(flags):,} pairs")
    for number, flag in enumerate(flags):
        if not isinstance(flag, int | float | np.generic) or flag not in (0, 1):
            raise ValueError(f"the flag of pair {number} is neither true nor false")
    converted: dict[int, bytes] = {}  # a pickle may repeat one array any number of times
    for number, image in enumerate(map(_unwrap, images)):
        is_bytes = isinstance(image, bytes | bytearray) or (
            isinstance(image, np.ndarray) and image.dtype == np.uint8
        )
        if not is_bytes or len(image) > MAX_IMAGE_BYTES:
            raise ValueError(
                f"image {number} is not an image file's bytes, of up to {MAX_IMAGE_BYTES >> 20} MB"
            )
        if id(image) not in converted:
            converted[id(image)] = bytes(image)
    return [converted[id(_unwrap(image))] for image in images], np.array(flags, bool)


def _unwrap(value: Any) -> Any:
    return value.values if isinstance(value, _Array) else value
