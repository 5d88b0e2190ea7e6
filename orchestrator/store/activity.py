"""Which studies are running. This informs people, and guards nothing: two drivers cannot harm a store."""

import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from fairtrain.errors import InputError
from orchestrator.errors import StorageError
from orchestrator.store.objects import Objects
from orchestrator.store.records import Activity, Driver
from orchestrator.store.store import Store

SECONDS_OF_SILENCE = 180  # after which a driver on another machine counts as gone


@dataclass(frozen=True)
class Running:
    driver: Driver
    activity: Activity


class Announcement:
    """A driver's entry in the store. Its name is new, so a worker that finds it shares the driver's store."""

    def __init__(self, store: Store, study: str) -> None:
        self.name = f"drivers/{study}/{uuid.uuid4().hex}"
        self._objects = Objects(store.objects.location)  # without patience: progress is not worth a wait

    def update(self, activity: Activity) -> None:
        with suppress(StorageError):
            self._objects.put(f"{self.name}.activity", activity.model_dump_json().encode())

    def withdraw(self) -> None:
        with suppress(StorageError):
            self._objects.delete(self.name)
            self._objects.delete(f"{self.name}.activity")


@contextmanager
def announced(store: Store, study: str) -> Iterator[Announcement]:
    """Show the study as running. Only a driver that is provably alive keeps another from starting."""
    if (other := running(store, study)) and other.driver.host == socket.gethostname():
        raise InputError(f'The study "{study}" is already running in {store}, as process {other.driver.pid}.')
    for name in () if other else store.index.under(f"drivers/{study}/"):
        store.delete(name)
    process, announcement = psutil.Process(), Announcement(store, study)
    try:
        store.claim_format()
        store.write(
            announcement.name,
            Driver(host=socket.gethostname(), pid=process.pid, started=process.create_time()),
        )
        store.outlast_outages()
        announcement.update(Activity(time=time.time()))
        yield announcement
    finally:
        announcement.withdraw()
        store.index.update(removed=[announcement.name])


def running(store: Store, study: str, besides: str = "") -> Running | None:
    for name in store.index.under(f"drivers/{study}/"):
        if name == besides or name.endswith(".activity") or not (driver := store.read(Driver, name)):
            continue
        activity = Activity(time=time.time() if f"{name}.activity" in store.index else 0)
        with suppress(ValueError):  # it is being rewritten
            activity = Activity.model_validate_json(store.objects.get(f"{name}.activity") or b"")
        here = driver.host == socket.gethostname()
        if _is_alive(driver) if here else time.time() - activity.time < SECONDS_OF_SILENCE:
            return Running(driver, activity)
    return None


def _is_alive(driver: Driver) -> bool:
    try:
        process = psutil.Process(driver.pid)
        return abs(process.create_time() - driver.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
