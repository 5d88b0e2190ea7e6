"""A trial's runs, and the reports that their validation scores add up to."""

from collections.abc import Iterator
from statistics import fmean

from fairtrain.errors import InputError
from orchestrator.execution.messages import Failure, TrialReport, TrialWanted
from orchestrator.plan.runs import Planner, RunPlan
from orchestrator.plan.searches import SearchPlan
from orchestrator.store import Store
from orchestrator.store.records import Constraint, Objective

Scores = dict[tuple[str, str], tuple[float | None, str]]


class TrialWatch:
    def __init__(self, wanted: TrialWanted, search: SearchPlan, planner: Planner, store: Store) -> None:
        self.wanted, self.record, self.store = wanted, search.record, store
        self.failure: Failure | None = None
        self.runs: list[RunPlan] = []
        self._epochs = [0]
        try:
            self.runs = search.trial_runs(planner, wanted.number, wanted.point)
            self._epochs = sorted({scoring.epoch for scoring in self.runs[0].scorings})
        except InputError as error:  # values that are each allowed, but not together
            self.failure = Failure(str(error), diverged=True)

    def reports(self) -> Iterator[TrialReport]:
        """The reports that have become possible since the last call, in order."""
        while self._epochs:
            seeds = [self._scores(run, self._epochs[0]) for run in self.runs]
            known = [scores for scores in seeds if scores is not None]
            if seeds and len(known) == len(seeds):
                report = self._report(self._epochs.pop(0), known)
            elif self.failure:
                report = TrialReport(self._epochs[0], [], [], True, self.failure)
            else:
                return
            if report.final:
                self._epochs.clear()
            yield report

    def _scores(self, run: RunPlan, epoch: int) -> Scores | None:
        scores: Scores = {}
        for scoring, key in run.scorings.items():
            if scoring.epoch == epoch:
                if not (record := self.store.scores(key)):
                    return None
                scores |= {
                    (each.metric + scoring.suffix, each.group): (each.value, each.note)
                    for each in record.scores
                }
        return scores

    def _report(self, epoch: int, seeds: list[Scores]) -> TrialReport:
        targets: list[Objective | Constraint] = [*self.record.objectives, *self.record.constraints]
        means = []
        for target in targets:
            found = [
                scores.get((target.metric, target.group), (None, "the metric has no such group."))
                for scores in seeds
            ]
            if reasons := [note for value, note in found if value is None]:
                failure = Failure(
                    f"{target.metric} {target.group} is undefined on the validation set: {reasons[0]}",
                    diverged=True,
                )
                return TrialReport(epoch, [], [], True, failure)
            means.append(fmean(value for value, _ in found if value is not None))
        count = len(self.record.objectives)
        return TrialReport(epoch, means[:count], means[count:], not self._epochs)
