"""Checksummed objects, and the records and arrays that they hold."""

import io
import json
import os
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import xxhash

from fairtrain.errors import InputError
from orchestrator.store.index import Index, Weights, object_name
from orchestrator.store.objects import Objects, locate
from orchestrator.store.records import Record, RunRecord

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 2
CHECKSUM_LENGTH = 33  # a newline and 32 hex digits, after the content
SECONDS_TO_APPEAR = 120  # a network file system may hide another machine's new file for a minute
SECONDS_OF_OUTAGE = 900  # how long a running study waits for its bucket to come back
BUCKET_READERS = 32
R = TypeVar("R", bound=Record)


class Store:
    """The store of one results folder or bucket, as it was when first listed and as it was told since."""

    def __init__(self, results: str | os.PathLike[str], patience: float = 0) -> None:
        self.results = Objects(locate(results), patience)
        self.objects = self.results.under(".store")
        self._records: dict[str, bytes] = {}
        self._reported: set[str] = set()

    def __str__(self) -> str:
        return self.results.location

    def outlast_outages(self) -> None:
        """Call this once a write has worked. Until then, an error is likelier a wrong address or key."""
        self.results.patience = self.objects.patience = SECONDS_OF_OUTAGE

    @cached_property
    def format(self) -> int:
        """0 for a store that has not been written to."""
        try:
            found = int(json.loads(self.objects.get("format.json") or '{"version": 0}')["version"])
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f"{self.objects.location}/format.json is damaged. "
                "Delete it, and the next run writes it again."
            ) from None
        if found > FORMAT_VERSION:
            raise InputError(
                f"{self.objects.location} has format {found}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade to open it."
            )
        return found

    def claim_format(self) -> None:
        if self.format < FORMAT_VERSION:
            self.objects.put("format.json", json.dumps({"version": FORMAT_VERSION}).encode(), durable=True)
            self.format = FORMAT_VERSION

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The one listing."""
        _ = self.format  # refuses a later one
        return self.objects.list()

    @cached_property
    def index(self) -> Index:
        return Index(self.sizes)

    def remember(self, written: Mapping[str, bytes | None]) -> None:
        """Take a worker's word for what it has written. Records come with their content."""
        self._reported.update(written)
        self._records |= {name: content for name, content in written.items() if content is not None}

    def was_reported(self, name: str) -> bool:
        return name in self._reported

    def get(self, name: str, wait: bool = False) -> bytes | None:
        """An object's content, or None if it is missing or damaged. `wait` is for one known to be there."""
        deadline = time.monotonic() + SECONDS_TO_APPEAR * wait
        while (found := self.objects.get(name)) is None and time.monotonic() < deadline:
            time.sleep(1)
        content = (found or b"")[:-CHECKSUM_LENGTH]
        return content if found and found[-CHECKSUM_LENGTH:] == _checksum(content) else None

    def put(self, name: str, content: bytes | memoryview) -> None:
        self.objects.put(name, content, _checksum(content), durable=True)
        self._records.pop(name, None)
        if "index" in vars(self):  # a worker never lists the store
            self.index.update([name])

    def delete(self, name: str) -> None:
        self.objects.delete(name)
        if "index" in vars(self):
            self.index.update(removed=[name])
            self.index.damaged.discard(name)

    def read(self, model: type[R], name: str) -> R | None:
        self.fetch([name])
        return model.model_validate_json(self._records[name]) if name in self.index else None

    def write(self, name: str, record: Record) -> bytes:
        self.put(name, content := record.model_dump_json().encode())
        self._records[name] = content
        return content

    def arrays(self, score: str, weights: str) -> "dict[str, np.ndarray]":
        """The arrays that go with a score record, for figures."""
        import numpy as np

        name = object_name("arrays", score, weights)
        content = self.get(name, self.was_reported(name)) if name in self.index else None
        return dict(np.load(io.BytesIO(content))) if content else {}

    def fetch(self, names: Iterable[str], keep: bool = True) -> None:
        """Read those of the objects that the index has. One that is damaged leaves the index."""
        wanted = [
            name
            for name in dict.fromkeys(names)
            if name in self.index and name not in self._records and not self.was_reported(name)
        ]
        with ThreadPoolExecutor(BUCKET_READERS) as readers:
            contents = (readers.map if self.objects.remote else map)(self.get, wanted)
            for name, content in zip(wanted, contents, strict=True):
                if content is None:
                    self.index.update(removed=[name])
                    self.index.damaged.add(name)
                elif keep:
                    self._records[name] = content

    def verify(self, runs: Iterable[RunRecord], arrays: bool = False) -> None:
        """Read the runs' records, so that the index says what is sound and not just what is listed."""
        records, scores = [], []
        for run in runs:
            for state, keys in run.scores_by_state().items():
                for weights in self.index.weights(state):
                    records.append(object_name("states", state, weights.hash))
                    scores += [(key, weights.hash) for key in keys]
        self.fetch(records + [object_name("scores", *score) for score in scores])
        if arrays:
            # Format 1 wrote no object where a protocol had no arrays.
            due = [score for score in scores if score[1] or object_name("arrays", *score) in self.sizes]
            self.fetch((object_name("arrays", *score) for score in due), keep=False)
            lost = [score for score in due if object_name("arrays", *score) not in self.index]
            self.index.update(removed=[object_name("scores", *score) for score in lost])

    def weights(self, run: RunRecord) -> dict[str, Weights]:
        """For each state at which the run is scored, the weights that its scores come from."""
        return {state: self.index.weights(state, keys)[0] for state, keys in run.scores_by_state().items()}

    def is_done(self, run: RunRecord) -> bool:
        return all(weights.complete for weights in self.weights(run).values())


def _checksum(content: bytes | memoryview) -> bytes:
    return b"\n" + xxhash.xxh3_128_hexdigest(content).encode()
