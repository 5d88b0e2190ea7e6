"""Forgetting versions of studies, and finding the checkpoints that none refers to."""

from fairtrain.errors import InputError
from orchestrator.store.activity import running
from orchestrator.store.index import key_of
from orchestrator.store.records import Acceptance, StudyRecord
from orchestrator.store.store import Store
from orchestrator.store.versions import find_version, read_study, sound_versions, study_names, version_objects


def forget(store: Store, study: str, version: str | None) -> list[str]:
    """Delete the record of one version, or of all, and return their ids.

    The code that it accepted is no longer accepted, unless another version of the study has runs of that.
    """
    find_version(store, study, version)
    _require_idle(store, [study])
    chosen = {id: names for id, names in version_objects(store, study).items() if version in (None, id)}
    staying = [each for each in sound_versions(store, study) if each.version not in chosen]
    for name in store.index.under("accepted/"):
        place, _, id = name.rpartition("/")
        if place.split("/", 2)[2] == study and id in chosen:
            acceptance = store.read(Acceptance, name)
            if acceptance and (heir := next((each for each in staying if _uses(each, acceptance)), None)):
                store.write(f"{place}/{heir.version}", acceptance)
            store.delete(name)
    for names in chosen.values():
        for name in names:
            store.delete(name)
    return list(chosen)


def _uses(version: StudyRecord, acceptance: Acceptance) -> bool:
    return any(
        part in run.accepted and (run.accepted[part] == was or version.code.get(part) == now)
        for part, (was, now) in acceptance.changes.items()
        for run in version.runs
    )


def collect_garbage(store: Store, forks: bool, delete: bool) -> dict[str, int]:
    """The checkpoints that can go, with their sizes. Scores and histories are small, and always stay."""
    if not store.format:
        raise InputError(f"There is no study in {store}.")
    _require_idle(store, sorted({name.split("/")[1] for name in store.index.under("drivers/")}))
    needed: set[str] = set()
    for name in study_names(store):
        for version in version_objects(store, name):
            needed |= _needed(store, read_study(store, name, version), forks)
    sizes = {
        name: store.sizes[name] for name in store.index.under("checkpoints/") if key_of(name) not in needed
    }
    sizes |= {name: store.sizes[name] for name in store.index.under("pretrained/")}  # each run puts them back
    for name in sizes if delete else ():
        store.delete(name)
    return sizes


def _needed(store: Store, study: StudyRecord, forks: bool) -> set[str]:
    store.verify(study.runs)
    needed: set[str] = set()
    for run in study.runs:
        needed.update(
            run.scores_by_state(), run.trail if not store.is_done(run) else () if forks else run.forks
        )
    for search in study.searches:
        needed.update(search.unfinished)
        for trial in search.trials:
            needed.update(trial.reached, () if forks and not trial.retry else trial.trail)
    return needed


def _require_idle(store: Store, studies: list[str]) -> None:
    if names := [name for name in studies if running(store, name)]:
        raise InputError(f"Wait until these studies have ended: {', '.join(names)}.")
