"""Arrays that are slow to work out, kept on disk and mapped into memory, so processes share them."""

import os
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
import xxhash
from filelock import FileLock

from fairtrain.errors import InputError

Arrays = dict[str, np.ndarray]


def digest(*parts: object) -> str:
    """A hash of arrays' content and of other values' `repr`."""
    state = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype.str}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            state.update(repr(part).encode())
    return state.hexdigest()


def stamp(path: str | Path) -> tuple[int, int, int, int]:
    """What changes when a file does. The change time also catches an edit that restores the other time."""
    status = os.stat(path)  # noqa: PTH116 (called for millions of files)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def cached(kind: str, key: str, build: Callable[[], Arrays]) -> Arrays:
    """What `build` returns, read-only. It runs once for each key and version of this package."""
    root = Path(os.environ.get("FAIRTRAIN_CACHE") or platformdirs.user_cache_dir("fairtrain"))
    folder = root / f"{kind}-{digest(key, _code_version())}"
    if (arrays := _load(folder)) is not None:
        return arrays
    try:
        root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock"))
        lock.acquire()
    except OSError as error:
        raise InputError(f"Cannot write to the cache {root}: {error}. Set FAIRTRAIN_CACHE.") from error
    try:
        if (arrays := _load(folder)) is None:
            _save(folder, build())
            arrays = _load(folder)
    finally:
        lock.release()
    assert arrays is not None
    return arrays


@cache
def _code_version() -> str:
    return digest(*(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def _load(folder: Path) -> Arrays | None:
    try:
        names = np.load(folder / "contents.npy").tolist()
        return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names}
    except (OSError, ValueError, EOFError):  # not there yet, or partly deleted
        return None


def _save(folder: Path, arrays: Arrays) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    # The list of contents goes last: until it is whole, readers see no entry and wait for the lock.
    for name, values in (arrays | {"contents": np.array(list(arrays))}).items():
        with (folder / f"{name}.npy").open("wb") as file:
            np.save(file, values, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
