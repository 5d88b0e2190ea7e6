"""Pretrained weights. The driver fetches them, and a node that lacks them gets them from the store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from fairtrain.data.cache import cache_folder
from fairtrain.errors import InputError
from orchestrator.plan.hashing import contents, stamps
from orchestrator.store import Store


@dataclass(frozen=True)
class Pretrained:
    path: Path
    """On the driver."""
    hash: str

    @classmethod
    def of(cls, model: Any) -> "Pretrained | None":
        if not (path := model.pretrained_file()):
            return None
        if not (found := _hash(path)):
            raise InputError(f"model.pretrained is {path}, which is not a file.")
        return cls(path, found)

    @property
    def _name(self) -> str:
        return f"pretrained/{self.hash}"

    def share(self, store: Store) -> None:
        if self._name not in store.index:
            store.put(self._name, self.path.read_bytes())

    def locate(self, store: Store) -> Path:
        """A file on this machine with the very bytes that were planned with."""
        copy = cache_folder() / f"pretrained-{self.hash}{self.path.suffix}"
        if found := next((path for path in (self.path, copy) if _hash(path) == self.hash), None):
            return found
        if content := store.get(self._name, wait=not _hash(self.path)):
            copy.parent.mkdir(parents=True, exist_ok=True)
            (draft := copy.with_suffix(f".{uuid4().hex}")).write_bytes(content)
            draft.replace(copy)
        if _hash(copy) != self.hash:
            raise InputError(f"{self.path} has changed since the study was planned. Run the study again.")
        return copy


def _hash(path: Path) -> str | None:
    try:
        return contents(stamps(path)).get(path) if path.is_file() else None
    except PermissionError:  # the driver's home, as a node sees it
        return None
