"""What the missing work will cost, from short probes."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from fairtrain.errors import InputError
from orchestrator.plan.backlog import Backlog
from orchestrator.plan.capacity import Capacity, Shape
from orchestrator.plan.hashing import digest
from orchestrator.plan.probe import Probe, Timing
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.scorings import Scoring
from orchestrator.plan.study import StudyPlan

START_SECONDS = 20  # Ray and its workers starting, and the report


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

    def __init__(self, plan: StudyPlan) -> None:
        self.planner = plan.planner
        self.timings: dict[str, Timing] = {}
        self._scorings: dict[str, float] = {}
        self._probe: tuple[str, Probe] | None = None

    def timing(self, run: RunPlan) -> Timing:
        if (kind := _kind(run)) not in self.timings:
            self.timings[kind] = self._probed(run).training()
        return self.timings[kind]

    def scoring(self, run: RunPlan, scoring: Scoring) -> float:
        kind = digest(
            run.settings.model.model_dump(), run.data[scoring.set], vars(scoring.evaluation), str(run.shape)
        )
        if kind not in self._scorings:
            self._scorings[kind] = self._probed(run).scoring(scoring)
        return self._scorings[kind]

    def whole_run(self, run: RunPlan) -> float:
        return sum(self.timing(run).epochs) + sum(self.scoring(run, scoring) for scoring in run.scorings)

    def _probed(self, run: RunPlan) -> Probe:
        if run.shape.gpus and not Capacity.local().machines[0].gpus:
            raise InputError(
                "--probe times this machine, which has no GPU. Run it on one of the cluster's GPU nodes."
            )
        if self._probe is None or self._probe[0] != _kind(run):
            self._probe = None  # free its memory first
            self._probe = _kind(run), Probe(run, self.planner.splits(run.settings))
        return self._probe[1]


def _kind(run: RunPlan) -> str:
    sections = run.settings.dump().values()
    return digest(
        [
            {key: value for key, value in section.items() if not isinstance(value, float) or not value}
            for section in sections
        ]
    )


def estimate(plan: StudyPlan, backlog: Backlog) -> Cost:
    prices = _Prices(plan)
    seconds: dict[Shape, float] = defaultdict(float)
    runs: Counter[Shape] = backlog.shapes.copy()
    by_run: dict[RunPlan, float] = defaultdict(float)
    disk = 0
    for run, epoch in backlog.states_to_train().values():
        timing = prices.timing(run)
        by_run[run] += timing.epochs[epoch]
        disk += timing.checkpoint_bytes * (epoch + 1 in run.forks | {run.epochs})
    for run in backlog:
        by_run[run] += sum(
            prices.scoring(run, scoring) for segment in backlog.segments(run) for scoring in segment.scorings
        )
        seconds[run.shape] += by_run[run]
    for search in plan.searches:
        if search.trials_left:
            sample, seeds = search.samples[0][0], len(search.samples[0])
            count = search.trials_left * seeds + len(
                set(plan.study.seeds) - {run.seed for run in search.samples[0]}
            )
            seconds[sample.shape] += count * fmean(prices.whole_run(runs[0]) for runs in search.samples)
            runs[sample.shape] += search.search.batch * seeds
            disk += count * prices.timing(sample).checkpoint_bytes * (len(sample.forks) + 1)
    if not seconds:
        return Cost(0, 0, 0, 0, 0)
    at_once = {shape: min(runs[shape], plan.planner.capacity.room(shape)) for shape in seconds}
    busy = sum(seconds[shape] / at_once[shape] for shape in seconds)
    return Cost(
        device_hours=sum(
            spent * shape.workers * (shape.gpus or shape.cpus) for shape, spent in seconds.items()
        )
        / 3600,
        wall_seconds=START_SECONDS + max([busy, *by_run.values()]),
        runs_at_once=max(at_once.values()),
        peak_memory_bytes=max((timing.memory_bytes for timing in prices.timings.values()), default=0),
        disk_bytes=disk,
    )
