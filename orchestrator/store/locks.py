"""Who is working on what. The operating system frees a lock when its process dies."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from fairtrain.errors import InputError
from orchestrator.store.store import Store


class Claim:
    """The sole right to produce some keys, among all the studies that use a store."""

    def __init__(self, locks: dict[str, FileLock]) -> None:
        self._locks = locks

    @classmethod
    def take(cls, store: Store, keys: Iterable[str]) -> "Claim | None":
        """All of the keys, or None if any is taken."""
        claim = cls({})
        for key in keys:
            lock = FileLock(store.path("claims", key), thread_local=False)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                claim.release()
                return None
            claim._locks[key] = lock
        return claim

    def release(self, keys: Iterable[str] | None = None) -> None:
        for key in list(self._locks) if keys is None else keys:
            if lock := self._locks.pop(key, None):
                lock.release()


@contextmanager
def running(store: Store, name: str) -> Iterator[None]:
    """Mark the study as running."""
    lock = FileLock(store.path("running", name))
    try:
        with collecting(store):
            lock.acquire(timeout=1)  # `is_running` holds it for an instant
    except Timeout:
        raise InputError(f'The study "{name}" is already running in {store.results}.') from None
    try:
        yield
    finally:
        store.path("activity", name).unlink(missing_ok=True)
        lock.release()


def running_studies(store: Store) -> list[str]:
    return [path.name for path in sorted(store.root.glob("running/*")) if _is_held(FileLock(path))]


def collecting(store: Store) -> FileLock:
    """While this is held, no study starts."""
    return FileLock(store.path("claims", "collecting"))


def _is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # a store that we may only read
        return False
