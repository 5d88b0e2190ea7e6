"""The commands that work from the store alone."""

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fairtrain.errors import InputError
from orchestrator.text import count, duration

if TYPE_CHECKING:
    from orchestrator.store import Store
    from orchestrator.store.records import RunRecord, StudyRecord
    from orchestrator.store.status import RunStatus

MOST_RUNS_LISTED = 40


def status(study: str = "results", /) -> None:
    """Show done, running, stalled and failed runs.

    Parameters
    ----------
    study
        DIR/NAME for one study, or DIR for all of its studies.
    """
    from orchestrator.store import Store
    from orchestrator.store.versions import open_study, study_names

    store = Store(study)
    if not (names := study_names(store)):
        store, name = open_study(study)
        names = [name]
    for name in names:
        print("\n".join(_status_lines(store, name)))


def versions(study: str, /) -> None:
    """List a study's versions, latest first.

    Parameters
    ----------
    study
        DIR/NAME, the study's folder among the results.
    """
    from orchestrator.store.status import run_statuses
    from orchestrator.store.versions import find_version, open_study, sound_versions

    store, name = open_study(study)
    current = find_version(store, name)
    for each in sound_versions(store, name):
        mark = "*" if each.version == current else " "
        summary = f"{count(len(each.rows), 'row')}, {_counts(run_statuses(store, each))}"
        command = " ".join([each.spec_file, *each.options])
        print(f"{mark} {each.version:8}  {each.started[:16].replace('T', ' '):16}  {summary}  {command}")


def report(study: str, /, *, version: str | None = None) -> None:
    """Rebuild a study's outputs from the store.

    Parameters
    ----------
    study
        DIR/NAME, the study's folder among the results.
    version
        An earlier version, as `versions` lists it. Its outputs go to DIR/NAME/versions.
    """
    from rich.console import Console

    from orchestrator.report.outputs import write_outputs
    from orchestrator.report.results import load_results
    from orchestrator.report.terminal import terminal_table

    results = load_results(study, version)
    folder = write_outputs(results)
    Console().print(terminal_table(results))
    print(f"Tables and report.html are in {folder}")


def export(
    study: str,
    /,
    *,
    format: Literal["md", "csv", "tex", "json", "parquet", "xlsx", "weights", "onnx"],
    output: Path | None = None,
    row: str | None = None,
    seed: int | None = None,
    version: str | None = None,
) -> None:
    """Write a study's table, or one run's network.

    Parameters
    ----------
    study
        DIR/NAME, the study's folder among the results.
    format
        A table format; or `weights` (a state dict) or `onnx`, for the run that --row and --seed name.
    output
        The file to write. By default it goes beside the study's other outputs.
    row
        The run's row. Needed if the study has several.
    seed
        The run's seed. By default the study's first.
    version
        An earlier version, as `versions` lists it.
    """
    from orchestrator.store.outputs import output_folder
    from orchestrator.store.versions import open_study, read_study

    store, name = open_study(study)
    record = read_study(store, name, version)
    if output and output.is_dir():
        raise InputError(f"{output} is a folder. Name a file to write.")
    if format in ("weights", "onnx"):
        from orchestrator.networks import export_network, find_run

        run = find_run(record, row, seed)
        content = export_network(store, record, run, format)
        file = f"{_stem(record, run)}.{'onnx' if format == 'onnx' else 'pt'}"
    elif row is not None or seed is not None:
        raise InputError("--row and --seed choose a run's network, so they go with --format weights or onnx.")
    else:
        from orchestrator.report.export import export_table
        from orchestrator.report.results import Results

        content, file = export_table(Results(store, name, version), format), f"table.{format}"

    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(content)
    else:
        (folder := output_folder(store, name, record.version)).put(file, content)
    print(f"Wrote {output or f'{folder.location}/{file}'}")


def forget(study: str, /, *, version: str | None = None) -> None:
    """Forget a study, or one of its versions, so that `gc` can free its checkpoints.

    Parameters
    ----------
    study
        DIR/NAME, the study's folder among the results. The folder itself may be gone.
    version
        The one version to forget, as `versions` lists it. By default all.
    """
    from orchestrator.store import garbage
    from orchestrator.store.versions import open_study, version_objects

    store, name = open_study(study)
    forgotten = garbage.forget(store, name, version)
    if version_objects(store, name):  # the folder may have shown the forgotten one
        from orchestrator.report.outputs import write_outputs
        from orchestrator.report.results import Results

        write_outputs(Results(store, name))
    print(f'Forgot {count(len(forgotten), "version")} of "{name}". `gc --delete` frees the checkpoints.')


def gc(results: str = "results", /, *, delete: bool = False, forks: bool = False) -> None:
    """List the checkpoints that no version of any study refers to.

    Parameters
    ----------
    results
        The results folder or bucket.
    delete
        Delete them.
    forks
        Include the checkpoints that are kept only so that later rows or trials can start from them.
    """
    from rich.filesize import decimal

    from orchestrator.store import Store
    from orchestrator.store.garbage import collect_garbage

    sizes = collect_garbage(store := Store(results), forks, delete)
    for name, size in sizes.items():
        print(f"{decimal(size):>10}  {store.objects.location}/{name}")
    total = f"{count(len(sizes), 'file')}, {decimal(sum(sizes.values()))}"
    print(f"Deleted {total}." if delete else f"With --delete, this would remove {total}.")


def _stem(study: "StudyRecord", run: "RunRecord") -> str:
    """A file name for the run. Rows that differ only in their punctuation are told apart by number."""
    stems = {row.name: re.sub(r"[^\w.=-]+", "_", f"{row.name} seed {run.seed}")[-150:] for row in study.rows}
    clashes = list(stems.values()).count(stems[run.row]) > 1
    return f"{list(stems).index(run.row) + 1}_" * clashes + stems[run.row]


def _counts(runs: "list[RunStatus]") -> str:
    states = Counter[str](run.state for run in runs)
    order = ("done", "running", "stalled", "waiting", "failed")
    return ", ".join(f"{states[state]} {state}" for state in order if states[state]) or "no runs"


def _status_lines(store: "Store", name: str) -> list[str]:
    from orchestrator.store.activity import running
    from orchestrator.store.status import run_statuses
    from orchestrator.store.versions import read_study

    study, now = read_study(store, name), running(store, name)
    runs = run_statuses(store, study, now.activity if now else None)
    parts = [_counts(runs)]
    if now and now.activity.seconds_left is not None:
        parts.append(f"about {duration(now.activity.seconds_left)} left")
    searching = any(len(each.trials) < each.budget for each in study.searches)
    if not now and (searching or any(run.state == "waiting" for run in runs)):
        parts.append("not running")
    lines = [f"{name}: {', '.join(parts)}"]
    if now and now.activity.dashboard:
        lines.append(f"  Dashboard: {now.activity.dashboard}")
    for search in study.searches:
        lines.append(f"  {search.variant}: {len(search.trials)} of {search.budget} trials")
        lines += [f"    trial {trial.number} failed: {trial.error}" for trial in search.trials if trial.error]
    listed = [each for each in runs if each.state in ("running", "stalled", "failed")]
    for each in listed[:MOST_RUNS_LISTED]:
        line = (
            f"  {each.state:8}{each.run.row} / seed {each.run.seed}: "
            f"{each.epochs_done} of {each.run.epochs} epochs"
        )
        lines.append(f"{line}. {each.failure.reason}" if each.failure else line)
    return lines + [f"  and {len(listed) - MOST_RUNS_LISTED} more"] * (len(listed) > MOST_RUNS_LISTED)
