"""A study's versions. Each different way of running it is one, and the latest to be run is current.

A version is the object `versions/STUDY/SEQUENCE.ID`. A newer record of it gets a higher sequence number,
and the older is deleted only afterwards, so a write that is cut short loses nothing.
"""

import os
from collections.abc import Iterator

from fairtrain.errors import InputError, suggest
from orchestrator.store import format1
from orchestrator.store.objects import locate
from orchestrator.store.records import SearchRecord, StudyRecord, TrialRecord
from orchestrator.store.store import Store


def open_study(folder: str | os.PathLike[str]) -> tuple[Store, str]:
    """The store and the name of the study whose outputs are at DIR/NAME."""
    results, _, name = locate(folder).rpartition("/")
    if results == "s3:/" or not study_names(store := Store(results or "/")):
        raise InputError(
            f"{folder} is not a study's folder. Give DIR/NAME, such as results/lambda_sweep, "
            "of a study that has been run."
        )
    return store, name


def study_names(store: Store) -> list[str]:
    names = {name.split("/")[1] for name in store.index.under("versions/") + store.index.under("studies/")}
    return sorted(name for name in names if not name.startswith("."))


def version_objects(store: Store, study: str) -> dict[str, list[str]]:
    """The objects of each version, by its id. The latest comes first in both."""
    found: dict[str, list[str]] = {}
    for name in reversed(store.index.under(f"versions/{study}/", damaged=True)):
        found.setdefault(name.rpartition(".")[2], []).append(name)
    if f"studies/{study}" in store.index or f"studies/{study}" in store.index.damaged:
        found[format1.VERSION] = [f"studies/{study}"]
    return found


def sound_versions(store: Store, study: str) -> Iterator[StudyRecord]:
    """The study's versions that can be read, latest first."""
    return filter(None, (_read(store, names) for names in version_objects(store, study).values()))


def find_version(store: Store, study: str, version: str | None = None) -> str:
    """The id of a version, by default the current one."""
    if not (known := version_objects(store, study)):
        hint = suggest(study, names) if (names := study_names(store)) else "Run one first."
        raise InputError(f'There is no study "{study}" in {store}. {hint}')
    if version not in (None, *known):
        raise InputError(f'The study "{study}" has no version "{version}". {suggest(version, known)}')
    return version or next(iter(known))


def read_study(store: Store, study: str, version: str | None = None) -> StudyRecord:
    version = find_version(store, study, version)
    if record := _read(store, version_objects(store, study)[version]):
        return record
    raise InputError(
        f'The record of version {version} of "{study}" is damaged. '
        "Run the study again to rebuild it, or forget that version."
    )


def write_study(store: Store, study: StudyRecord) -> None:
    """Store a version, and make it the current one."""
    store.claim_format()
    earlier = store.index.under(f"versions/{study.name}/", damaged=True)
    sequence = 1 + int(earlier[-1].rpartition("/")[2].partition(".")[0]) if earlier else 1
    searches = [
        each.model_copy(update={"trials": [], "unfinished": []}) if each.id else each
        for each in study.searches
    ]
    store.write(
        f"versions/{study.name}/{sequence:08d}.{study.version}",
        study.model_copy(update={"searches": searches}),
    )
    for name in earlier:
        if name.endswith(f".{study.version}"):
            store.delete(name)


def read_trials(store: Store, search: str, budget: int) -> list[TrialRecord]:
    """A search's first trials, with those that have started and not ended."""
    names = [f"trials/{search}/{number}" for number in range(budget)]
    store.fetch(names)
    return [trial for name in names if (trial := store.read(TrialRecord, name))]


def write_trial(store: Store, search: SearchRecord, trial: TrialRecord) -> None:
    store.write(f"trials/{search.id}/{trial.number}", trial)


def delete_trial(store: Store, search: SearchRecord, trial: TrialRecord) -> None:
    store.delete(f"trials/{search.id}/{trial.number}")


def _read(store: Store, names: list[str]) -> StudyRecord | None:
    study = next(filter(None, (store.read(StudyRecord, name) for name in names)), None)
    if study and names[0].startswith("studies/"):
        return format1.migrate(study)
    for search in study.searches if study else ():
        if search.id:
            trials = read_trials(store, search.id, search.budget)
            search.trials = [trial for trial in trials if trial.state != "running"]
            search.unfinished = [key for trial in trials if trial.state == "running" for key in trial.trail]
    return study
