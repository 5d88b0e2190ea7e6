"""What `run` shows while it works, and when it ends."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.cli.text import count, duration
from orchestrator.execution.progress import Progress
from orchestrator.plan.study import StudyPlan
from orchestrator.report.outputs import write_outputs
from orchestrator.report.terminal import terminal_table

MOST_RUNS_SHOWN = 12
SECONDS_BETWEEN_DRAFTS = 5
SECONDS_BETWEEN_LINES = 15  # where the output is a file or a pipe


class Display:
    def __init__(self, plan: StudyPlan) -> None:
        self.store, self.name = plan.store, plan.study.name
        self.folder = plan.store.results / self.name
        self.console = Console(highlight=False, markup=False)
        self._live: Live | None = None
        self._failures: list[Text] = []
        self._next_draft = self._next_line = 0.0
        self._draft_is_stale = False
        for line in plan.notes:
            self.say(line)

    @contextmanager
    def live(self) -> Iterator[None]:
        """Show progress, while all that Ray and its processes print goes to a log."""
        self.folder.mkdir(parents=True, exist_ok=True)
        sys.stdout.flush()
        terminal, streams = self.console, {number: os.dup(number) for number in (1, 2)}
        with (self.folder / "ray.log").open("w") as log, os.fdopen(streams[1], "w", closefd=False) as screen:
            self.console = Console(file=screen, highlight=False, markup=False)
            for number in streams:
                os.dup2(log.fileno(), number)
            try:
                waiting = Text("Starting Ray ...")
                with Live(
                    waiting,
                    console=self.console,
                    transient=True,
                    auto_refresh=False,
                    redirect_stdout=False,
                    redirect_stderr=False,
                ) as self._live:
                    self._live.refresh()
                    yield
            finally:
                with suppress(OSError):
                    sys.stdout.flush()
                for number, original in streams.items():
                    os.dup2(original, number)
                self.console, self._live = terminal, None

    def started(self, dashboard: str | None, token: str | None) -> None:
        if dashboard:
            self.say(
                f"Dashboard: {dashboard}/#/jobs" + (f"  (sign in with the token {token})" if token else "")
            )

    def progressed(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._live and self.console.is_terminal:
            self._live.update(_render(self.name, progress), refresh=True)
        elif self._live and now > self._next_line:
            self._next_line = now + SECONDS_BETWEEN_LINES
            self.say(_headline(progress))
        if self._draft_is_stale and now > self._next_draft and progress.epochs_left:
            with suppress(OSError):  # on a full disk, let the runs fail with their own reason
                write_outputs(self.store, self.name, draft=True)
            self._draft_is_stale = False
            self._next_draft = now + max(SECONDS_BETWEEN_DRAFTS, 20 * (time.monotonic() - now))

    def run_done(self) -> None:
        self._draft_is_stale = True

    def failed(self, label: str, reason: str) -> None:
        self._failures.append(Text.assemble((f"Failed: {label}. ", "bold red"), reason))
        self.console.print(self._failures[-1], soft_wrap=True)

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True)

    def finish(self) -> None:
        if self._live:
            self._live.update(Text("Writing the report ..."), refresh=True)
        write_outputs(self.store, self.name)
        if self._live:
            self._live.stop()
        self.console.print(terminal_table(self.store, self.name))
        self.say(f"Tables and report.html are in {self.folder}")
        if self._failures:
            self.say(
                f"{count(len(self._failures), 'failure')}, shown above. "
                "Repeating the command retries only what failed."
            )


def _headline(progress: Progress) -> str:
    trials = f", {progress.trials_done} of {progress.trials} trials" if progress.trials else ""
    left = "" if progress.seconds_left is None else f", about {duration(progress.seconds_left)} left"
    waiting = ", waiting for workers" if progress.epochs_left and not progress.running else ""
    return f"{progress.runs_done} of {progress.runs} runs{trials}{left}{waiting}"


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
        )
    if (hidden := len(progress.running) - MOST_RUNS_SHOWN) > 0:
        grid.add_row(f"and {hidden} more")
    return Group(grid, Text(_headline(progress)))
