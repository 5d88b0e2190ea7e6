"""Arrays that are slow to work out, kept on disk and mapped into memory, so processes share them."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import numpy as np
import platformdirs
import xxhash

from fairtrain.errors import InputError

Arrays = dict[str, np.ndarray]
BOUNDED = "features"
LIMIT_VARIABLE, DEFAULT_LIMIT_GB = "FAIRTRAIN_CACHE_GB", 16
SECONDS_IN_USE = 600


class UnwritableCacheError(InputError):
    pass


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


def cache_folder() -> Path:
    return Path(os.environ.get("FAIRTRAIN_CACHE") or platformdirs.user_cache_dir("fairtrain"))


def cached(kind: str, key: str, build: Callable[[], Arrays]) -> Arrays:
    """What `build` returns, read-only. It is kept for each key and version of this package.

    An entry appears whole, by one rename, so nothing is locked. Of several builders the first to finish wins.
    """
    root = cache_folder()
    folder = root / f"{kind}-{digest(key, _code_version())}"
    if (arrays := _load(folder)) is not None:
        with suppress(OSError):
            os.utime(folder)  # the time of its last use
        return arrays
    draft = folder.with_suffix(f".{uuid4().hex}")
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise _unwritable(root, error) from error
    try:
        built = build()
        try:
            _save(draft, built)
            if folder.exists() and _load(folder) is None:
                shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
        except OSError as error:
            if _load(folder) is None:
                raise _unwritable(root, error) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for abandoned in root.glob(f"{folder.name}.*"):  # left by builders that were killed, or have lost
        shutil.rmtree(abandoned, ignore_errors=True)
    return _load(folder) or built


def kept(key: str, size: int, compute: Callable[[], np.ndarray] | None) -> np.ndarray | None:
    """An array of that many bytes that can be computed again, in the part of the cache that is bounded.

    None if it is not there, and there is no room for it or no way to compute it.
    """

    def build() -> Arrays:
        if compute is None or not _make_room(size):
            raise UnwritableCacheError
        return {"rows": compute()}

    try:
        return cached(BOUNDED, key, build)["rows"]
    except UnwritableCacheError:
        return None


def _make_room(size: int) -> bool:
    """Delete the entries that were used longest ago. Those in use stay, or a large set would churn."""
    entries = sorted(_entries(BOUNDED))
    total = sum(each for _, each, _ in entries)
    excess = total + size - min(_limit_bytes(), (shutil.disk_usage(cache_folder()).free + total) // 2)
    idle = [entry for entry in entries if entry[0] < time.time() - SECONDS_IN_USE]
    if excess > sum(each for _, each, _ in idle):
        return False
    for _, each, folder in idle:
        if excess > 0:
            shutil.rmtree(folder, ignore_errors=True)  # its readers can read on
            excess -= each
    return True


def _limit_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB
    try:
        return int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f'{LIMIT_VARIABLE} is "{text}", and must be a number of gigabytes.') from None


def _entries(kind: str) -> list[tuple[float, int, Path]]:
    """The time of last use, the size and the folder of each."""
    found = []
    for folder in cache_folder().glob(f"{kind}-*"):
        with suppress(OSError):  # another process has just deleted it
            size = sum(file.stat().st_size for file in folder.iterdir())
            found.append((folder.stat().st_mtime, size, folder))
    return found


def _unwritable(root: Path, error: OSError) -> InputError:
    return UnwritableCacheError(f"Cannot write to the cache {root}: {error}. Set FAIRTRAIN_CACHE.")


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
    for name, values in (arrays | {"contents": np.array(list(arrays))}).items():
        with (folder / f"{name}.npy").open("wb") as file:
            np.save(file, values, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
