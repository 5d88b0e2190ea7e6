"""A trial's runs, and the reports that their validation scores add up to."""

import math
from statistics import fmean

import numpy as np

from fairtrain.errors import InputError
from fairtrain.scores import ALL, AVG, CHANCE_DEVIATIONS, METRICS
from orchestrator.messages import Failure, TrialReport, TrialStep
from orchestrator.plan.runs import Planner, RunPlan
from orchestrator.plan.scorings import is_tested_against_chance, recognition_metric
from orchestrator.plan.searches import SearchPlan
from orchestrator.store import Store
from orchestrator.store.index import object_name
from orchestrator.store.records import Constraint, Objective, ScoreRecord, StoredScore, TrialRecord


class Trial:
    def __init__(self, request: TrialStep, search: SearchPlan, planner: Planner, store: Store) -> None:
        self.request, self.search, self.planner, self.store = request, search, planner, store
        self.failure: Failure | None = None
        self.runs: list[RunPlan] = []
        self.step: list[RunPlan] = []
        """Its runs, as far as the report that is being worked on."""
        self._epochs = [0]
        try:
            self.runs = search.trial_runs(planner, request.number, request.point)
            self._epochs = list(self.runs[0].stops)[0 if request.prunable else -1 :]
        except InputError as error:  # values that are each allowed, but not together
            self.failure = Failure(str(error), "its settings do not go together", diverged=True)

    def advance(self) -> list[RunPlan]:
        epoch = self._epochs.pop(0)
        self.step = [run.until(epoch) for run in self.runs]
        return self.step

    def record(self, ended: TrialRecord | None = None) -> TrialRecord:
        """Its record with the states that it uses, so that their checkpoints are spared."""
        request = self.request
        record = ended or TrialRecord(
            number=request.number,
            point=request.point,
            state="running",
            values=None,
            constraints=None,
            curve={},
            states=[],
        )
        return record.model_copy(
            update={
                "states": [run.keys[-1] for run in self.runs],
                "trail": [key for run in self.runs for key in run.keys[1:]],
                "reached": [run.keys[-1] for run in self.step],
                "summary": self.failure.summary if self.failure else "",
            }
        )

    def report(self) -> TrialReport:
        record, epoch = self.search.record, self.step[0].epochs if self.step else 0
        goals: list[Objective | Constraint] = [*record.objectives, *record.constraints]
        means = [self._mean(goal.metric, goal.group) for goal in goals]
        if not self._epochs and not self.failure:
            self._require_recognition(means[0])
        if self.failure:
            return TrialReport(epoch, [], [], True, self.failure)
        count = len(record.objectives)
        return TrialReport(epoch, means[:count], means[count:], not self._epochs)

    def _mean(self, metric: str, group: str) -> float:
        """The mean over its seeds. Where there is none, the trial is ruled out."""
        if self.failure:
            return math.nan
        missing = StoredScore(metric=metric, group=group, value=None, note="the metric has no such group.")
        scores = [self._scores(run).get((metric, group), missing) for run in self.step]
        if undefined := [score for score in scores if score.value is None]:
            summary = f"{metric} {group} is undefined on the validation set"
            self.failure = Failure(f"{summary}: {undefined[0].note}", summary, diverged=True)
        return fmean(math.nan if score.value is None else score.value for score in scores)

    def _scores(self, run: RunPlan) -> dict[tuple[str, str], StoredScore]:
        weights = self.store.weights(run.record)[run.keys[-1]].hash
        return {
            (score.metric + scoring.suffix, score.group): score
            for scoring, key in run.scorings.items()
            if (record := self.store.read(ScoreRecord, object_name("scores", key, weights)))
            for score in record.scores
        }

    def _require_recognition(self, objective: float) -> None:
        """A network that recognises nobody treats all groups alike, and must not win for that."""
        if not is_tested_against_chance(self.search.search, self.step[0].settings):
            recognises = objective > 0 or self.search.record.objectives[0].group not in (AVG, ALL)
        else:
            run = self.step[0]
            splits = self.planner.splits(run.settings)
            metric, faces = recognition_metric(splits), splits.named("validation")
            evaluation = next(
                each.evaluation
                for each in run.scorings
                if each.evaluation.protocol == METRICS[metric].protocol and not each.suffix
            )
            chance = 0.5 if evaluation.rate is None else evaluation.rate
            sizes, listed = np.bincount(faces.labels), faces.templates or faces.pairs
            pairs = (sizes * (sizes - 1) // 2).sum() if faces.labelled or not listed else listed.same.sum()
            error = math.sqrt(chance * (1 - chance) / max(1, pairs))
            recognises = self._mean(metric, ALL) > chance + CHANCE_DEVIATIONS * error
        if not (recognises or self.failure):
            summary = "it recognises the validation people no better than chance"
            self.failure = Failure(f"{summary}.", summary, diverged=True)
