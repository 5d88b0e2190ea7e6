"""Finding what no study refers to."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fairtrain.errors import InputError
from orchestrator.store.checkpoints import key_of
from orchestrator.store.files import TEMPORARY_SUFFIX
from orchestrator.store.locks import collecting, running_studies
from orchestrator.store.status import is_done
from orchestrator.store.store import Store


def unneeded_checkpoints(store: Store, forks: bool = False) -> list[Path]:
    """Checkpoints that no study refers to; with `forks`, also those kept only to branch from."""
    needed: set[str] = set()
    for study in map(store.study, store.study_names()):
        for run in study.runs:
            needed.update([run.state], run.trail if not is_done(store, run) else () if forks else run.forks)
            needed.update(run.trail[link.epoch - 1] for link in run.scores if link.epoch and run.trail)
        for search in study.searches:
            needed.update(search.unfinished)
            needed.update(key for trial in search.trials if trial.state == "complete" for key in trial.states)
    return [path for path in sorted(store.checkpoints.folder.glob("[!.]*")) if key_of(path) not in needed]


def drop_unneeded(store: Store, keys: Iterable[str]) -> None:
    """Delete the checkpoints among `keys` that a finished study no longer needs."""
    own = set(keys)
    with collecting(store), suppress(InputError):  # a damaged record might refer to any of them
        if len(running_studies(store)) == 1:
            for path in unneeded_checkpoints(store):
                if key_of(path) in own:
                    path.unlink(missing_ok=True)


def collect_garbage(store: Store, forks: bool, delete: bool) -> dict[Path, int]:
    """The files that can go, with their sizes. Scores and histories are small, and always stay."""
    if not store.study_names():
        raise InputError(f"There is no study in {store.results}.")
    with collecting(store):
        if names := running_studies(store):
            raise InputError(f"Wait until these studies have ended: {', '.join(names)}.")
        paths = unneeded_checkpoints(store, forks) + list(store.root.glob(f"*/.*{TEMPORARY_SUFFIX}"))
        sizes = {path: path.stat().st_size for path in paths}
        for path in sizes if delete else ():
            path.unlink()
    return sizes
