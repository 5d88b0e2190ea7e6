"""The one way that values and files become keys."""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

from fairtrain.data.cache import stamp

Stamps = dict[Path, tuple[int, ...]]


def digest(*values: Any) -> str:
    """A key for JSON-like values."""
    return xxhash.xxh3_128_hexdigest(_ENCODER.encode(values).encode())


def stamps(path: Path) -> Stamps:
    """What changes when a file, or any file in a folder, does. It is empty if there is none."""
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises on text that is too long for a name)
        return {}
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {file: stamp(file) for file in files if file.is_file() and "__pycache__" not in file.parts}


def contents(files: Stamps) -> dict[Path, str]:
    """The hash of each file's bytes."""
    return {file: _file_digest(file, stamp) for file, stamp in files.items()}


@lru_cache(maxsize=100_000)
def _file_digest(path: Path, _: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _plain(value: Any) -> Any:
    return sorted(value) if isinstance(value, set | frozenset) else repr(value)


_ENCODER = json.JSONEncoder(sort_keys=True, default=_plain)
