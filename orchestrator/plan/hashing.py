"""The one way that values become keys."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import xxhash


def digest(*values: Any) -> str:
    """A key for JSON-like values. A path stands for its file's content."""
    return xxhash.xxh3_128_hexdigest(_ENCODER.encode(values).encode())


def _plain(value: Any) -> Any:
    if not isinstance(value, Path):
        return sorted(value) if isinstance(value, set | frozenset) else repr(value)
    files = sorted(path for path in value.rglob("*") if path.is_file()) if value.is_dir() else [value]
    return [_file_digest(path, path.stat().st_mtime_ns) for path in files]


@cache
def _file_digest(path: Path, modified: int) -> str:
    return xxhash.xxh3_128_hexdigest(path.read_bytes())


_ENCODER = json.JSONEncoder(sort_keys=True, default=_plain)
