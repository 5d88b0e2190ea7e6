"""What is measured on the validation people after each epoch, and which of it picks the best epoch."""

from collections.abc import Callable
from dataclasses import dataclass

from fairtrain.data.splits import Splits
from fairtrain.errors import InputError, suggest
from fairtrain.evaluation.protocols import group_names
from fairtrain.scores import ALL, AVG, METRICS, WORST, MetricName, group_label
from orchestrator.plan.hashing import digest
from orchestrator.plan.scorings import Scoring, on_validation, recognition_metric
from orchestrator.spec.search import Objective
from orchestrator.spec.settings import RunSettings


@dataclass(frozen=True)
class Monitor:
    scorings: tuple[Scoring, ...]
    every: int
    stamp: str
    """A hash of how it scores. Curves with another stamp are not those of today's validation set."""
    best: tuple[str, str] | None
    """The metric and the group that pick the best epoch."""
    sign: int = 1
    """-1 if lower is better."""


def plan_monitor(settings: RunSettings, splits: Splits, how: Callable[[Scoring], str]) -> Monitor | None:
    train = settings.train
    selects = train.report_epoch == "best"
    if selects and splits.validation is None:
        raise InputError(
            "train.report_epoch is best, but there is no validation set. Set data.validation, or give it a "
            "share in data.split."
        )
    if splits.validation is None or not (selects or train.validate_every):
        return None
    metrics = [recognition_metric(splits)]
    objective = _objective(settings, splits, metrics[0]) if selects else None
    scorings = tuple(
        dict.fromkeys(on_validation(metrics + ([objective.metric] if objective else []), settings, 0))
    )
    stamp = digest([[how(each), each.suffix] for each in scorings])
    if not objective:
        return Monitor(scorings, train.validate_every, stamp, None)
    return Monitor(
        scorings,
        1,
        stamp,
        (objective.metric, str(objective.group)),
        1 if objective.better() == "maximize" else -1,
    )


def _objective(settings: RunSettings, splits: Splits, default: str) -> Objective:
    train, faces = settings.train, splits.named("validation")
    try:
        name = MetricName.parse(train.best_metric or default)
    except ValueError as error:
        raise InputError(f"train.best_metric: {error}") from error
    if name.set or name.stage:
        raise InputError("train.best_metric is measured on the validation people, so name the metric alone.")
    metric = METRICS[name.metric]
    groups = group_names(metric.protocol, faces) if metric.summary_group != ALL else ()
    choices = [AVG, WORST, ALL, *map(group_label, groups)] if groups else [ALL]
    objective = Objective(metric=str(name), group=train.best_group or choices[0])
    if not objective.rewards_recognition_with(settings.eval):
        raise InputError(
            f"{objective.metric} {objective.group} cannot pick the best epoch, because a network that "
            "recognises nobody may do well on it. To favour fairness, use tar with train.best_group: Worst."
        )
    if objective.group not in choices:
        raise InputError(
            f'train.best_group is "{objective.group}", which the validation set lacks. '
            + suggest(objective.group, choices)
        )
    return objective
