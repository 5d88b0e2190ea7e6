"""A cluster of imaginary workers around the real scheduler. An epoch takes one unit of time."""

import heapq
import itertools
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from fairtrain.evaluation.protocols import Evaluation
from orchestrator.execution.scheduler import Scheduler
from orchestrator.messages import Finished, Lost, Stored
from orchestrator.plan.capacity import Scaling
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.scorings import Scoring
from orchestrator.plan.segments import Assignment, missing_segments
from orchestrator.spec.schema import Resources
from orchestrator.store.index import Index

SETTINGS: Any = SimpleNamespace(resources=Resources())


def imaginary_run(row: str, seed: int, stretches: list[tuple[str, int]]) -> RunPlan:
    """A run that trains each named stretch for some epochs. Runs that begin alike share those epochs."""
    keys, path = [f"s{seed}"], f"s{seed}"
    for name, epochs in stretches:
        path += f"-{name}"
        keys += [f"{path}-{epoch}" for epoch in range(epochs)]
    scorings = {Scoring("test", Evaluation("tar"), len(keys) - 1): f"{keys[-1]}-tar"}
    return RunPlan(row, seed, SETTINGS, Scaling(), keys, frozenset(), scorings, {}, {}, {}, {})


def imaginary_study(rows: int, seeds: int, draws: random.Random) -> list[RunPlan]:
    """Rows of 10 to 40 epochs that branch off each other at random, and a few ten times as long."""
    shapes = [
        [(f"a{draws.randrange(4)}", 1), (f"b{draws.randrange(12)}", 8), (f"c{row}", draws.randrange(1, 32))]
        if draws.random() > 0.01
        else [(f"long{row}", 300)]
        for row in range(rows)
    ]
    return [imaginary_run(str(row), seed, shape) for seed in range(seeds) for row, shape in enumerate(shapes)]


@dataclass
class Outcome:
    makespan: float = 0
    ended: list[Any] = field(default_factory=list)
    trained: Counter[str] = field(default_factory=Counter)
    """How often each state was trained and saved."""
    losses: int = 0
    decisions: list[float] = field(default_factory=list)
    """The real seconds that the scheduler took over each event, per assignment where it made several."""


def simulate(
    runs: list[RunPlan], workers: int, draws: random.Random, loss_rate: float = 0, delay: float = 0
) -> Outcome:
    """A worker dies in an epoch with `loss_rate`. Its messages come in order, each up to `delay` late."""
    scheduler, outcome = Scheduler(Index(), sorted({run.seed for run in runs})), Outcome()
    scheduler.add(missing_segments(runs, scheduler.index))
    events: list[tuple[float, int, Any]] = []
    numbers, disk = itertools.count(), set()

    def work(worker: str, assignment: Assignment, now: float) -> None:
        segment, previous, arrival = assignment.segment, assignment.checkpoint, now
        assert previous is None or previous in disk, "it was sent to a checkpoint that is gone"

        def send(message: Any) -> None:
            nonlocal arrival
            arrival = max(arrival, now + draws.uniform(0, delay))
            heapq.heappush(events, (arrival, next(numbers), message))

        for epoch in range(assignment.start + 1, segment.end + 1):
            if draws.random() < loss_rate:
                outcome.losses += 1
                return send(Lost((worker,), "at random"))
            now, key = now + 1, segment.run.keys[epoch]
            outcome.trained[key] += 1
            written = (
                [f"checkpoints/{key}.w", f"states/{key}.w"]
                if epoch == segment.end
                else [f"checkpoints/{key}.rolling"]
            )
            deleted = [previous] if previous and previous.endswith("rolling") else []
            disk.update(written)
            disk.difference_update(deleted)
            send(Stored(worker, dict.fromkeys(written), deleted))
            previous = written[0]
        if draws.random() < loss_rate:  # while it scores
            return send(Lost((worker,), "at random"))
        send(Stored(worker, {f"scores/{key}.w": None for key in assignment.scorings.values()}))
        return send(Finished(worker))

    scheduler.workers |= {f"worker {next(numbers)}": Scaling() for _ in range(workers)}
    heapq.heappush(events, (0, next(numbers), Lost((), "nothing; this only starts the clock")))
    while events:
        outcome.makespan, _, event = heapq.heappop(events)
        started = time.perf_counter()
        scheduler.handle(event, outcome.makespan)
        if isinstance(event, Lost):
            scheduler.workers |= {f"worker {next(numbers)}": Scaling() for _ in event.workers}
        scheduler.demand({})
        assignments = list(scheduler.assign(outcome.makespan))
        outcome.decisions.append((time.perf_counter() - started) / max(1, len(assignments)))
        for worker, assignment in assignments:
            work(worker, assignment, outcome.makespan)
    outcome.ended = scheduler.ended
    return outcome


def lower_bound(runs: list[RunPlan], workers: int) -> float:
    """No schedule beats the total work shared out evenly, or the longest run."""
    return max(len({key for run in runs for key in run.keys[1:]}) / workers, *(run.epochs for run in runs))
