"""The commands that work from the store alone."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fairtrain.errors import InputError
from orchestrator.cli.text import count, duration

if TYPE_CHECKING:
    from orchestrator.store import Store
    from orchestrator.store.status import StudyStatus

MOST_RUNS_LISTED = 40


def status(study: Path = Path("results"), /) -> None:
    """Show done, running and failed runs.

    Parameters
    ----------
    study
        DIR/NAME for one study, or DIR for all of its studies.
    """
    from orchestrator.store import Store
    from orchestrator.store.status import study_status

    store = Store(study)
    names = store.study_names()
    if not names:
        store, name = _locate(study)
        names = [name]
    for name in names:
        print("\n".join(_status_lines(study_status(store, name))))


def report(study: Path, /) -> None:
    """Rebuild a study's outputs from the store.

    Parameters
    ----------
    study
        DIR/NAME, the study's folder among the results.
    """
    from rich.console import Console

    from orchestrator.report.outputs import write_outputs
    from orchestrator.report.terminal import terminal_table

    store, name = _locate(study)
    write_outputs(store, name)
    Console().print(terminal_table(store, name))
    print(f"Tables and report.html are in {store.results / name}")


def export(
    study: Path,
    /,
    *,
    format: Literal["md", "csv", "tex", "json", "parquet", "xlsx", "weights", "onnx"],
    output: Path | None = None,
    row: str | None = None,
    seed: int | None = None,
) -> None:
    """Write a study's table, or one run's network.

    Parameters
    ----------
    study
        DIR/NAME, the study's folder among the results.
    format
        A table format; or `weights` (a state dict) or `onnx`, for the run that --row and --seed name.
    output
        The file to write.
    row
        The run's row. Needed if the study has several.
    seed
        The run's seed. By default the study's first.
    """
    store, name = _locate(study)
    if format in ("weights", "onnx"):
        from orchestrator.execution.weights import export_run

        print(f"Wrote {export_run(store, name, row, seed, format, output)}")
    elif row is not None or seed is not None:
        raise InputError("--row and --seed choose a run's network, so they go with --format weights or onnx.")
    else:
        from orchestrator.report.export import export_table

        print(f"Wrote {export_table(store, name, format, output)}")


def gc(results: Path = Path("results"), /, *, delete: bool = False, forks: bool = False) -> None:
    """List the checkpoints that no study refers to.

    Parameters
    ----------
    results
        The results folder.
    delete
        Delete them.
    forks
        Include the checkpoints that are kept only so that later rows can branch from them.
    """
    from rich.filesize import decimal

    from orchestrator.store import Store
    from orchestrator.store.garbage import collect_garbage

    sizes = collect_garbage(Store(results), forks, delete)
    for path, size in sizes.items():
        print(f"{decimal(size):>10}  {path}")
    total = f"{count(len(sizes), 'file')}, {decimal(sum(sizes.values()))}"
    print(f"Deleted {total}." if delete else f"With --delete, this would remove {total}.")


def _locate(study: Path) -> tuple["Store", str]:
    from orchestrator.store import Store

    folder = study.absolute() if study.name not in ("", "..") else study.resolve()
    if not (store := Store(folder.parent)).study_names():
        raise InputError(
            f"{study} is not a study's folder. Give DIR/NAME, such as results/lambda_sweep, "
            "of a study that has been run."
        )
    return store, folder.name


def _status_lines(status: "StudyStatus") -> list[str]:
    states = Counter(run.state for run in status.runs)
    parts = [
        f"{states[state]} {state}" for state in ("done", "running", "waiting", "failed") if states[state]
    ]
    activity = status.activity
    if activity and activity.seconds_left is not None:
        parts.append(f"about {duration(activity.seconds_left)} left")
    if not status.running and (
        states["waiting"] or any(len(each.trials) < each.budget for each in status.study.searches)
    ):
        parts.append("not running")
    lines = [f"{status.study.name}: {', '.join(parts) or 'no runs'}"]
    if activity and activity.dashboard:
        lines.append(f"  Dashboard: {activity.dashboard}")
    for search in status.study.searches:
        lines.append(f"  {search.variant}: {len(search.trials)} of {search.budget} trials")
        lines += [f"    trial {trial.number} failed: {trial.error}" for trial in search.trials if trial.error]
    listed = [each for each in status.runs if each.state in ("running", "failed")]
    for each in listed[:MOST_RUNS_LISTED]:
        line = (
            f"  {each.state:8}{each.run.row} / seed {each.run.seed}: "
            f"{each.epochs_done} of {each.run.epochs} epochs"
        )
        lines.append(f"{line}. {each.reason}" if each.reason else line)
    return lines + [f"  and {len(listed) - MOST_RUNS_LISTED} more"] * (len(listed) > MOST_RUNS_LISTED)
