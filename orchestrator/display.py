"""What a study shows while it runs, and when it ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.errors import StorageError
from orchestrator.execution.progress import Progress
from orchestrator.store import Store
from orchestrator.store.activity import Announcement
from orchestrator.text import count, duration

if TYPE_CHECKING:
    from orchestrator.report.results import Results
    from orchestrator.report.tensorboard import LiveCurves

MOST_RUNS_SHOWN = 12
SECONDS_BETWEEN_DRAFTS = SECONDS_BETWEEN_CURVES = 5
SECONDS_BETWEEN_LINES = 15  # where the output is a file, a pipe or a notebook
REPORT_MODULES = ("orchestrator.report.outputs", "orchestrator.report.figures.drawing", "scipy.special")


class Display:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, force_jupyter=False)
        self.failures = 0
        self.token: str | None = None
        self._dashboard: str | None = None
        self._next_draft = self._next_line = self._next_curves = 0.0
        self._curves: LiveCurves | None = None
        self._drafted: int | None = None

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True)

    def failed(self, label: str, reason: str) -> None:
        self.failures += 1
        self.console.print(Text.assemble((f"Failed: {label}. ", "bold red"), reason), soft_wrap=True)

    def epochs_ended(self, row: int | None, name: str, seed: int, entries: list[dict[str, float]]) -> None:
        if self._curves:
            self._curves.add(row, name, seed, entries)

    @contextmanager
    def watching(
        self, store: Store, name: str, announcement: Announcement, live: bool
    ) -> Iterator[Callable[[Progress], None]]:
        """Gives the function that shows progress: here, to `status`, and as a draft of the table."""
        from orchestrator.report.tensorboard import LiveCurves

        curves = self._curves = LiveCurves(store.results.under(f"{name}/tensorboard"))
        screen = Live(Text("Starting Ray ..."), console=self.console, transient=True, auto_refresh=False)

        def show(progress: Progress) -> None:
            announcement.update(progress.activity(time.time()))
            if progress.dashboard != self._dashboard:
                self._dashboard = progress.dashboard
                hint = f"  (sign in with the token {self.token})" if self.token else ""
                self.say(f"Dashboard: {progress.dashboard}{hint}")
            if screen.is_started:
                screen.update(_render(name, progress), refresh=True)
            elif live and time.monotonic() > self._next_line:
                self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES
                self.say(_headline(progress))
                for run in filter(lambda run: run.validation, progress.running[:MOST_RUNS_SHOWN]):
                    self.say(f"  {run.label}, epoch {int(run.epochs_done)}: {run.validation}")
            if time.monotonic() > self._next_curves:
                with suppress(StorageError):  # if it lasts, a worker will say so
                    curves.flush()
                self._next_curves = time.monotonic() + SECONDS_BETWEEN_CURVES
            self._draft(store, name, progress)

        self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES
        with screen if live and self.console.is_terminal else nullcontext():
            if screen.is_started:
                screen.refresh()
            for module in REPORT_MODULES if live else ():  # while Ray starts, there is nothing else to do
                import_module(module)
            yield show

    def finish(self, store: Store, name: str) -> "Results":
        from orchestrator.report.outputs import write_outputs
        from orchestrator.report.results import Results
        from orchestrator.report.terminal import terminal_table

        results = Results(store, name)
        folder = write_outputs(results)
        self.console.print(terminal_table(results))
        self.say(f"Tables and report.html are in {folder}")
        if self.failures:
            self.say(
                f"{count(self.failures, 'failure')}, shown above. "
                "Repeating the command retries only what failed."
            )
        return results

    def _draft(self, store: Store, name: str, progress: Progress) -> None:
        now = time.monotonic()
        if self._drafted is None:
            self._drafted = progress.runs_done
        if progress.runs_done > self._drafted and now > self._next_draft and progress.epochs_left:
            from orchestrator.report.outputs import write_outputs
            from orchestrator.report.results import Results

            with suppress(StorageError):  # if it lasts, a worker will say so
                write_outputs(Results(store, name), draft=True)
            self._drafted = progress.runs_done
            self._next_draft = now + max(SECONDS_BETWEEN_DRAFTS, 20 * (time.monotonic() - now))


def _headline(progress: Progress) -> str:
    trials = f", {progress.trials_done} of {progress.trials} trials" if progress.trials else ""
    left = "" if progress.seconds_left is None else f", about {duration(progress.seconds_left)} left"
    waiting = (
        ", waiting for workers"
        if progress.shortfall or (progress.epochs_left and not progress.running)
        else ""
    )
    why = f": {progress.shortfall}" if progress.shortfall else ""
    stalls = "".join(
        f"\nStalled: {run.label} has made no progress for {duration(run.silence)}."
        for run in progress.running[:MOST_RUNS_SHOWN]
        if run.stalled
    )
    return f"{progress.runs_done} of {progress.runs} runs{trials}{left}{waiting}{why}{stalls}"


def _render(name: str, progress: Progress) -> Group:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True, overflow="ellipsis", max_width=48)
    total = progress.epochs_done + progress.epochs_left
    grid.add_row(
        Text(name, "bold"),
        ProgressBar(total or 1, progress.epochs_done, 18),
        f"{progress.epochs_done:.0f}/{total:.0f} epochs",
    )
    for run in progress.running[:MOST_RUNS_SHOWN]:
        grid.add_row(
            Text(run.label),
            ProgressBar(run.epochs, run.epochs_done, 18),
            f"{int(run.epochs_done)}/{run.epochs}",
            Text(run.validation),
        )
    if (hidden := len(progress.running) - MOST_RUNS_SHOWN) > 0:
        grid.add_row(f"and {hidden} more")
    return Group(grid, Text(_headline(progress)))
