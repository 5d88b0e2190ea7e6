"""Reading and writing the store's records and arrays."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fairtrain.errors import InputError, suggest
from orchestrator.store.checkpoints import Checkpoints
from orchestrator.store.files import read_checked, write_atomic, write_checked
from orchestrator.store.records import (
    AcceptedCode,
    Activity,
    FailureRecord,
    Record,
    ScoreRecord,
    StateRecord,
    StudyRecord,
)

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 1
R = TypeVar("R", bound=Record)


class Store:
    """The store of one results folder. A record that is missing or damaged reads as None."""

    def __init__(self, results: Path) -> None:
        self.results = results.resolve()
        if file := next((path for path in (self.results, *self.results.parents) if path.is_file()), None):
            raise InputError(f"{file} is not a folder, so it cannot hold results.")
        self.root = self.results / ".store"
        self.checkpoints = Checkpoints(self.root / "checkpoints")
        self._format = self.root / "format.json"
        try:
            found = int(json.loads(self._format.read_bytes())["version"])
        except FileNotFoundError:
            found = FORMAT_VERSION
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f"{self._format} is damaged. Delete it, and the next run writes it again."
            ) from None
        if found > FORMAT_VERSION:
            raise InputError(
                f"{self.root} has format {found}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade to open it."
            )

    def path(self, kind: str, name: str) -> Path:
        return self.root.joinpath(kind, name)

    def study_names(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("studies/[!.]*"))

    def find_study(self, name: str) -> StudyRecord | None:
        return self._read(StudyRecord, "studies", name)

    def study(self, name: str) -> StudyRecord:
        if record := self.find_study(name):
            return record
        names = self.study_names()
        if name in names:
            raise InputError(f"{self.path('studies', name)} is damaged. Run the study again to rebuild it.")
        hint = suggest(name, names) if names else "Run one first."
        raise InputError(f'There is no study "{name}" in {self.results}. {hint}')

    def put_study(self, study: StudyRecord) -> None:
        if not self._format.exists():
            write_atomic(self._format, json.dumps({"version": FORMAT_VERSION}).encode())
        self._write(study, "studies", study.name)

    def state(self, key: str) -> StateRecord | None:
        return self._read(StateRecord, "states", key)

    def put_state(self, key: str, state: StateRecord) -> None:
        self._write(state, "states", key)

    def scores(self, key: str) -> ScoreRecord | None:
        return self._read(ScoreRecord, "scores", key)

    def has_scores(self, key: str) -> bool:
        return read_checked(self.path("scores", key)) is not None

    def arrays(self, key: str) -> "dict[str, np.ndarray]":
        """The arrays stored with a score record, for figures."""
        import numpy as np

        content = read_checked(self.path("arrays", key))
        return dict(np.load(io.BytesIO(content))) if content else {}

    def put_scores(self, key: str, scores: ScoreRecord, arrays: Mapping[str, Any] | None = None) -> None:
        if arrays:
            import numpy as np

            content = io.BytesIO()
            np.savez(content, allow_pickle=False, **arrays)
            write_checked(self.path("arrays", key), content.getbuffer())
        self._write(scores, "scores", key)

    def failure(self, state: str) -> FailureRecord | None:
        return self._read(FailureRecord, "failures", state)

    def put_failure(self, state: str, failure: FailureRecord) -> None:
        self._write(failure, "failures", state)

    def clear_failure(self, state: str) -> None:
        self.path("failures", state).unlink(missing_ok=True)

    def accepted_code(self) -> dict[str, str]:
        record = self._read(AcceptedCode, "code", "accepted")
        return record.stands_for if record else {}

    def put_accepted_code(self, stands_for: dict[str, str]) -> None:
        self._write(AcceptedCode(stands_for=stands_for), "code", "accepted")

    def activity(self, name: str) -> Activity | None:
        return self._read(Activity, "activity", name)

    def put_activity(self, name: str, activity: Activity) -> None:
        self._write(activity, "activity", name)

    def _read(self, model: type[R], kind: str, name: str) -> R | None:
        content = read_checked(self.path(kind, name))
        return model.model_validate_json(content) if content else None

    def _write(self, record: Record, kind: str, name: str) -> None:
        write_checked(self.path(kind, name), record.model_dump_json().encode())
