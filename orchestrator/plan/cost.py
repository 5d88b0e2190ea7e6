"""What the missing work will cost, from short probes."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

import torch

from fairtrain.errors import InputError
from orchestrator.plan.capacity import Capacity, Scaling
from orchestrator.plan.hashing import digest
from orchestrator.plan.probe import Probe, Timing, time_finished
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.scorings import Scoring
from orchestrator.plan.study import StudyPlan

START_SECONDS = 13  # Ray and its workers starting, and the report


@dataclass(frozen=True)
class Cost:
    device_hours: float
    """GPU-hours, or core-hours where runs have no GPU."""
    wall_seconds: float
    runs_at_once: int
    peak_memory_bytes: int
    disk_bytes: int


class _Prices:
    """Runs that differ only in real numbers, such as a margin, cost the same and share a probe."""

    def __init__(self, plan: StudyPlan, capacity: Capacity, gpus: list[int]) -> None:
        self.planner, self.capacity, self.gpus = plan.planner, capacity, gpus
        self.timings: dict[str, Timing] = {}
        self._scorings: dict[str, float] = {}
        self._probe: tuple[str, Probe] | None = None

    def timing(self, run: RunPlan) -> Timing:
        if run.settings.finished:
            return Timing([], 0, 0)
        if (kind := _kind(run)) not in self.timings:
            self.timings[kind] = self._probed(run).training()
        return self.timings[kind]

    def scoring(self, run: RunPlan, scoring: Scoring) -> float:
        if run.settings.finished:
            if (key := run.keys[0]) in self._scorings:  # its embeddings are kept
                return 0
            self._scorings[key] = time_finished(run, self.planner.splits(run.settings), *self._place(run))
            return self._scorings[key]
        kind = digest(
            run.settings.model.model_dump(), run.data[scoring.set], vars(scoring.evaluation), run.scaling
        )
        if kind not in self._scorings:
            self._scorings[kind] = self._probed(run).scoring(scoring)
        return self._scorings[kind]

    def whole_run(self, run: RunPlan) -> float:
        return sum(self.timing(run).epochs) + sum(self.scoring(run, scoring) for scoring in run.scorings)

    def _place(self, run: RunPlan) -> tuple[torch.device, int]:
        """The device and the number of threads."""
        scaling = self.capacity.resolve(run.scaling)
        if scaling.gpus and not self.gpus:
            raise InputError(
                "--probe times this machine, which has no GPU. Run it on one of the cluster's GPU nodes."
            )
        return torch.device("cuda", self.gpus[0]) if scaling.gpus else torch.device("cpu"), scaling.cpus or 1

    def _probed(self, run: RunPlan) -> Probe:
        if self._probe is None or self._probe[0] != _kind(run):
            self._probe = None  # free its memory first
            self._probe = _kind(run), Probe(run, self.planner.splits(run.settings), *self._place(run))
        return self._probe[1]


def _kind(run: RunPlan) -> str:
    sections = run.settings.dump().values()
    return digest(
        [
            {key: value for key, value in section.items() if not isinstance(value, float) or not value}
            for section in sections
        ]
    )


def estimate(plan: StudyPlan, capacity: Capacity, gpus: list[int]) -> Cost:
    """The cost on machines of that capacity, from probes on this one and on the first of its `gpus`."""
    prices = _Prices(plan, capacity, gpus)
    seconds: dict[Scaling, float] = defaultdict(float)
    by_run: dict[RunPlan, float] = defaultdict(float)
    disk = 0
    for segment in plan.segments:
        run = segment.run
        spent = sum(prices.scoring(run, scoring) for scoring in segment.scorings)
        if segment.epochs:
            spent += sum(prices.timing(run).epochs[segment.start : segment.end])
            disk += prices.timing(run).checkpoint_bytes
        by_run[run] += spent
        seconds[run.scaling] += spent
    runs = Counter(run.scaling for run in by_run)
    for search in plan.searches:
        if search.trials_left:
            sample, seeds = search.samples[0][0], len(search.samples[0])
            count = search.trials_left * seeds + len(
                set(plan.study.seeds) - {run.seed for run in search.samples[0]}
            )
            seconds[sample.scaling] += count * fmean(prices.whole_run(runs[0]) for runs in search.samples)
            runs[sample.scaling] += search.search.batch * seeds
            disk += count * prices.timing(sample).checkpoint_bytes * len(sample.forks | sample.stops.keys())
    if not seconds:
        return Cost(0, 0, 0, 0, 0)
    at_once = {scaling: max(1, min(runs[scaling], capacity.room(scaling))) for scaling in seconds}
    busy = sum(seconds[scaling] / at_once[scaling] for scaling in seconds)
    held = {scaling: capacity.resolve(scaling) for scaling in seconds}
    return Cost(
        device_hours=sum(
            seconds[each] * own.workers * (own.gpus or own.cpus or 1) for each, own in held.items()
        )
        / 3600,
        wall_seconds=START_SECONDS + max([busy, *by_run.values()]),
        runs_at_once=max(at_once.values()),
        peak_memory_bytes=max((timing.memory_bytes for timing in prices.timings.values()), default=0),
        disk_bytes=disk,
    )
