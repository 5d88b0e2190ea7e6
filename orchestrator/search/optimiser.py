"""Optuna, asked and told in fixed batches, so that timing never changes a proposal or a pruning."""

import json
from typing import Any

import optuna
import xxhash
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from orchestrator.messages import TrialReport
from orchestrator.store.records import SearchRecord, TrialRecord

SIGNIFICANT_DIGITS = 4  # so that a winner's name gives its exact settings
FEWEST_FOR_IMPORTANCE = 5
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Optimiser:
    """Each batch is proposed, and pruned, knowing all earlier batches and nothing of its own."""

    def __init__(self, record: SearchRecord) -> None:
        self.record = record
        self._ended = {trial.number: trial for trial in record.trials if not trial.retry}
        self._again = {trial.number: trial for trial in record.trials if trial.retry}
        self._open: dict[int, tuple[optuna.Trial, dict[str, Any], dict[int, float]]] = {}

    @property
    def finished(self) -> bool:
        return len(self._ended) >= self.record.budget

    def ask(self) -> dict[int, dict[str, Any]]:
        """The points of the next batch by trial number, or none while a batch is open."""
        if self._open or self.finished:
            return {}
        search = self.record
        missing = next(number for number in range(self.record.budget) if number not in self._ended)
        first = missing - missing % search.batch
        seed = int(xxhash.xxh3_128_hexdigest(json.dumps([search.sampler_seed, first]).encode())[:8], 16)
        sampler = (
            optuna.samplers.RandomSampler(seed)
            if search.sampler == "random"
            else optuna.samplers.TPESampler(seed=seed, n_startup_trials=len(self.record.space) + 2)
        )
        study = _study(self.record, [self._ended[number] for number in range(first)], sampler)
        for number in range(first, min(first + search.batch, self.record.budget)):
            trial = study.ask(_distributions(self.record))
            if again := self._again.get(number):
                self._open[number] = trial, again.point, dict(again.curve)
            elif number not in self._ended:
                self._open[number] = trial, self._point(trial.params), {}
        return {number: point for number, (_, point, _) in self._open.items()}

    def is_prunable(self, number: int) -> bool:
        """A trial that was complete, and is only scored again, stays complete."""
        return number not in self._again or self._again[number].state != "complete"

    def tell(self, number: int, report: TrialReport) -> TrialRecord | None:
        """Take a trial's next report. Returns the trial's record if it ends here, finished or pruned."""
        trial, point, curve = self._open[number]
        if not report.failure:
            curve[report.epoch] = report.values[0]
        if not report.final:
            trial.report(report.values[0], report.epoch)
            if not trial.should_prune():
                return None
        complete = report.final and not report.failure
        del self._open[number]
        self._ended[number] = TrialRecord(
            number=number,
            point=point,
            state="complete" if complete else "failed" if report.failure else "pruned",
            values=report.values if complete else None,
            constraints=report.constraints if complete else None,
            curve=curve,
            states=[],
            error=report.failure.reason if report.failure else "",
            retry=bool(report.failure and not report.failure.diverged),
        )
        return self._ended[number]

    def _point(self, params: dict[str, Any]) -> dict[str, Any]:
        point = {}
        for key, values in self.record.space.items():
            if "choices" in values:
                point[key] = values["choices"][
                    [_label(each) for each in values["choices"]].index(params[key])
                ]
            elif values["integer"]:
                point[key] = params[key]
            else:
                point[key] = float(
                    min(max(float(f"{params[key]:.{SIGNIFICANT_DIGITS}g}"), values["low"]), values["high"])
                )
        return point


def importance(record: SearchRecord) -> dict[str, float]:
    """Each parameter's share in the first objective, if the search has enough complete trials to tell."""
    scored = [
        trial.model_copy(update={"values": trial.values[:1]}) for trial in record.trials if trial.values
    ]
    if len({trial.values[0] for trial in scored if trial.values}) < FEWEST_FOR_IMPORTANCE:
        return {}
    first = record.model_copy(update={"objectives": record.objectives[:1], "constraints": []})
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
    return optuna.importance.get_param_importances(_study(first, scored), evaluator=evaluator)


def _study(
    record: SearchRecord, trials: list[TrialRecord], sampler: optuna.samplers.BaseSampler | None = None
) -> optuna.Study:
    study = optuna.create_study(
        directions=[objective.direction for objective in record.objectives],
        sampler=sampler,
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_min_trials=2),
    )
    distributions = _distributions(record)
    for trial in trials:
        frozen = optuna.trial.create_trial(
            state=_STATES[trial.state],
            values=trial.values,
            params={
                key: _label(value) if "choices" in record.space[key] else value
                for key, value in trial.point.items()
            },
            distributions=distributions,
            intermediate_values=trial.curve if len(record.objectives) == 1 else {},
        )
        for index, (bounds, value) in enumerate(
            zip(record.constraints, trial.constraints or [], strict=False)
        ):
            if bounds.at_least is not None:
                frozen.set_constraint(f"{index} at least", bounds.at_least - value)
            if bounds.at_most is not None:
                frozen.set_constraint(f"{index} at most", value - bounds.at_most)
        study.add_trial(frozen)
    return study


def _distributions(record: SearchRecord) -> dict[str, BaseDistribution]:
    return {
        key: CategoricalDistribution([_label(choice) for choice in values["choices"]])
        if "choices" in values
        else (IntDistribution if values["integer"] else FloatDistribution)(
            values["low"], values["high"], log=values["log"]
        )
        for key, values in record.space.items()
    }


def _label(choice: Any) -> str:
    """Optuna's choices must be scalars, and ours may be lists."""
    return json.dumps(float(choice) if type(choice) is int else choice, sort_keys=True)
