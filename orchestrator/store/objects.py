"""Named bytes in a folder or a bucket. Nothing here locks or renames, which not every file system can."""

import copy
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pyarrow import fs

from fairtrain.errors import InputError
from orchestrator.errors import StorageError

BUCKET = "s3://"
SECONDS_BETWEEN_ATTEMPTS = 2
T = TypeVar("T")


def locate(place: str | os.PathLike[str]) -> str:
    """An absolute path, or a bucket's URL, without a final slash."""
    text = os.fspath(place)
    if text.startswith(BUCKET) and text.removeprefix(BUCKET).strip("/"):
        return text.rstrip("/")
    if "://" in text or text.startswith("s3:/"):  # pathlib leaves one slash of the two
        raise InputError(f"{text} is neither a folder nor a bucket. Write a bucket as s3://bucket/prefix.")
    path = Path(text).expanduser().resolve()
    if file := next((each for each in (path, *path.parents) if each.is_file()), None):
        raise InputError(f"{file} is not a folder, so it cannot hold results.")
    return str(path)


class Objects:
    """All that lies under one location. A write that is cut short can leave part of an object."""

    def __init__(self, location: str, patience: float = 0) -> None:
        self.location = location
        self.remote = location.startswith(BUCKET)
        self.patience = patience
        """The seconds for which a bucket that does not answer is asked again."""
        self._root = location.removeprefix(BUCKET)
        bucket = BUCKET + self._root.partition("/")[0]
        self._files = (
            self._attempt("reach", "", lambda: fs.FileSystem.from_uri(bucket)[0])
            if self.remote
            else fs.LocalFileSystem()
        )

    def under(self, prefix: str) -> "Objects":
        inner = copy.copy(self)
        inner.location, inner._root = f"{self.location}/{prefix}", f"{self._root}/{prefix}"
        return inner

    def get(self, name: str) -> bytes | None:
        def read() -> bytes | None:
            try:
                with self._files.open_input_file(f"{self._root}/{name}") as file:
                    return file.read()
            except FileNotFoundError:
                return None

        return self._attempt("read", name, read)

    def put(self, name: str, *parts: bytes | memoryview, durable: bool = False) -> None:
        """With `durable`, the object is on the disk when this returns, and so outlasts a power cut."""
        path = f"{self._root}/{name}"

        def write() -> None:
            if not self.remote:
                self._files.create_dir(path.rpartition("/")[0])
            with self._files.open_output_stream(path, compression=None) as file:
                file.writelines(parts)
            if durable and not self.remote:
                with Path(path).open("rb") as written:
                    os.fsync(written.fileno())

        try:
            self._attempt("write", name, write)
        except StorageError:
            if not self.remote:  # give a full disk its room back
                with suppress(OSError):
                    self._files.delete_file(path)
            raise

    def list(self) -> dict[str, int]:
        """The size of every object, by name."""
        everything = fs.FileSelector(self._root, allow_not_found=True, recursive=True)
        found = self._attempt("list", "", lambda: self._files.get_file_info(everything))
        return {each.path[len(self._root) + 1 :]: each.size for each in found if each.is_file}

    def delete(self, name: str) -> None:
        def remove() -> None:
            with suppress(FileNotFoundError):
                self._files.delete_file(f"{self._root}/{name}")

        self._attempt("delete", name, remove)

    def prune(self) -> None:
        """Remove the folders that are empty, this one included. A bucket has none."""
        for folder, _, _ in () if self.remote else os.walk(self._root, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()

    def _attempt(self, verb: str, name: str, action: Callable[[], T]) -> T:
        deadline = time.monotonic() + self.patience * self.remote
        while True:
            try:
                return action()
            except OSError as error:
                if time.monotonic() >= deadline:
                    cause = os.strerror(error.errno) if error.errno else error
                    raise StorageError(f"Cannot {verb} {self.location}/{name}: {cause}") from error
                time.sleep(SECONDS_BETWEEN_ATTEMPTS)
