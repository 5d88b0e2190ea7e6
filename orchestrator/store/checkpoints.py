"""Saved training states. The store treats their content as bytes."""

from contextlib import suppress
from pathlib import Path

from orchestrator.store.files import read_checked, write_atomic, write_checked

KEPT = ""
ROLLING = ".rolling"  # the end of a run's latest epoch; replaced by the next
PARTIAL = ".partial"  # some way into the epoch that leads to the key
DAMAGED = ".damaged"  # marks a kept state that has to be trained again


def key_of(checkpoint: Path) -> str:
    return checkpoint.stem


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, key: str, kind: str = KEPT) -> Path:
        return self.folder / f"{key}{kind}"

    def has(self, key: str) -> bool:
        return self.path(key, ROLLING).exists() or self.path(key).exists()

    def is_damaged(self, key: str) -> bool:
        return self.path(key, DAMAGED).exists()

    def read(self, key: str, kinds: tuple[str, ...] = (ROLLING, KEPT)) -> bytes | None:
        """The state, or None if there is no sound copy. A damaged one is removed, to be trained again."""
        for kind in kinds:
            path = self.path(key, kind)
            if content := read_checked(path):
                return content
            if path.exists():
                path.unlink(missing_ok=True)
                if kind == KEPT:
                    self.ask_for(key)
        return None

    def write(self, key: str, kind: str, content: bytes | memoryview) -> None:
        write_checked(self.path(key, kind), content)
        if kind != PARTIAL:
            self.remove(key, PARTIAL)
            self.remove(key, DAMAGED)

    def ask_for(self, key: str) -> None:
        """Have a finished run's state trained again, although its scores are stored."""
        write_atomic(self.path(key, DAMAGED))

    def keep(self, key: str) -> None:
        """Turn a rolling checkpoint into a kept one."""
        with suppress(FileNotFoundError):
            self.path(key, ROLLING).replace(self.path(key))

    def remove(self, key: str, kind: str) -> None:
        self.path(key, kind).unlink(missing_ok=True)
