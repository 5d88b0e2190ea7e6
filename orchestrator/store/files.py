"""Atomic, checksummed files."""

import os
import uuid
from pathlib import Path

import xxhash

CHECKSUM_LENGTH = 33  # a newline and 32 hex digits, after the content
TEMPORARY_SUFFIX = ".writing"


def write_atomic(path: Path, *parts: bytes | memoryview) -> None:
    """Replace `path` in one step: a reader sees the old content or the new, even after a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        with temporary.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_checked(path: Path, content: bytes | memoryview) -> None:
    write_atomic(path, content, _checksum(content))


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote, or None if the file is missing or damaged."""
    try:
        with path.open("rb") as file:
            content = file.read(max(0, os.fstat(file.fileno()).st_size - CHECKSUM_LENGTH))
            return content if file.read() == _checksum(content) else None
    except FileNotFoundError:
        return None


def _checksum(content: bytes | memoryview) -> bytes:
    return b"\n" + xxhash.xxh3_128_hexdigest(content).encode()
