"""Which protocols a run is scored with, on which sets, and when."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from fairtrain.data.faceset import FaceSet
from fairtrain.data.splits import Splits
from fairtrain.errors import InputError
from fairtrain.evaluation.protocols import Evaluation, check_evaluation, default_protocol, lacking
from fairtrain.scores import METRICS, MetricName
from fairtrain.training import schedule
from orchestrator.plan.code import PARTITION_PROTOCOLS
from orchestrator.spec.search import Search
from orchestrator.spec.settings import RunSettings
from orchestrator.spec.study import Study
from orchestrator.store.records import Split


@dataclass(frozen=True)
class Scoring:
    """One protocol on one set, after some number of epochs."""

    set: str
    evaluation: Evaluation
    epoch: int
    suffix: str = ""

    @property
    def split(self) -> Split:
        return "train" if self.set == "train" else "validation" if self.set == "validation" else "test"

    @property
    def sets(self) -> tuple[str, ...]:
        """All the sets that it reads."""
        return (self.set, "validation") if self.evaluation.fitted else (self.set,)

    @property
    def prefix(self) -> str:
        return "" if self.set == self.split else f"{self.set}/"


def final_scorings(study: Study, settings: RunSettings, splits: Splits, epochs: int) -> list[Scoring]:
    """What the study's table, figures and `eval.metrics` need of a row."""
    scorings: list[Scoring] = []
    own_sets = [name for name, value in settings.data.sets.items() if value.source != "generated"]
    for set_name in [] if study.table.metrics() else ["test", *own_sets]:
        protocols = _default_protocols(splits.named(set_name))
        scorings += [_scoring(settings, set_name, protocol, epochs) for protocol in protocols]
    figure_metrics = [metric for figure in study.figures for metric in figure.metrics()]
    for name in map(MetricName.parse, [*study.table.metrics(), *figure_metrics, *settings.eval.metrics]):
        epoch = {None: epochs, "scheduled": settings.train.epochs, "untrained": 0}[name.stage]
        scorings.append(_scoring(settings, name.set or "test", METRICS[name.metric].protocol, epoch, name))
    for figure in study.figures:
        for protocol in figure.protocols():
            set_name = "train" if protocol in PARTITION_PROTOCOLS else "test"
            if not figure.shows_faces or figure.real_faces or splits.named(set_name).generated:
                scorings.append(
                    Scoring(set_name, Evaluation(protocol, None, False, settings.eval.mirror), epochs)
                )
    if splits.validation is not None:
        scorings.append(_scoring(settings, "validation", default_protocol(splits.validation), epochs))
    for search in study.searches:
        scorings += on_validation(search.search.metrics() if search.search else [], settings, epochs)
    return _checked(scorings, splits)


def _default_protocols(faces: FaceSet) -> list[str]:
    """The set's headline protocol and the error rates, which share a pass with the all-pairs metrics."""
    shared = [name for name in ("rates", "allpairs") if not lacking(name, faces)]
    return [default_protocol(faces), *shared]


def trial_scorings(search: Search, settings: RunSettings, splits: Splits, epochs: int) -> list[Scoring]:
    """All that a trial is scored with. No test set can be named here."""
    first = min(epochs, schedule.first_fully_active(settings.setup)) if search.prunes else epochs
    # A checkpoint is kept wherever a trial may be pruned, so those epochs are few.
    rungs = sorted({first, epochs, *(2**power for power in range(epochs.bit_length()) if 2**power > first)})
    scorings = [each for epoch in rungs for each in on_validation(search.metrics(), settings, epoch)]
    if is_tested_against_chance(search, settings):
        scorings += on_validation([recognition_metric(splits)], settings, epochs)
    return _checked(scorings, splits)


def is_tested_against_chance(search: Search, settings: RunSettings) -> bool:
    """Whether a trial must show apart that it recognises people. A high accuracy shows that itself."""
    first = search.objective[0]
    return not (first.rewards_recognition_with(settings.eval) and first.better() == "maximize")


def recognition_metric(splits: Splits) -> str:
    """The metric that tells whether a network recognises the validation people at all."""
    protocol = default_protocol(splits.named("validation"))
    return next(name for name, metric in METRICS.items() if metric.protocol == protocol)


def on_validation(metrics: list[str], settings: RunSettings, epoch: int) -> Iterator[Scoring]:
    for name in map(MetricName.parse, metrics):
        yield _scoring(settings, "validation", METRICS[name.metric].protocol, epoch, name)


def _checked(scorings: Iterable[Scoring], splits: Splits) -> list[Scoring]:
    distinct = list(dict.fromkeys(scorings))
    for scoring in distinct:
        if scoring.evaluation.fitted and splits.validation is None:
            raise InputError(
                f"eval.{'remedy' if scoring.evaluation.remedy else 'threshold'} is fitted on validation "
                "people, and there are none. Set data.validation, or give them a share in data.split."
            )
        if scoring.set != "train":
            validation = splits.validation if scoring.evaluation.fitted else None
            check_evaluation(scoring.evaluation, splits.named(scoring.set), validation)
    return distinct


def _scoring(
    settings: RunSettings, set_name: str, protocol: str, epoch: int, name: MetricName | None = None
) -> Scoring:
    own = settings.data.set_settings(set_name).model_dump(include={"far", "fpr"}, exclude_none=True)
    evaluation = Evaluation.of(settings.eval.model_copy(update=own), protocol, set_name != "validation")
    if name and name.rate is not None:  # a rate in a metric's name replaces a given threshold too
        threshold = None if evaluation.decision.is_given else evaluation.threshold
        evaluation = replace(evaluation, rate=name.rate, threshold=threshold)
    if set_name == "validation" and evaluation.remedy:
        # On the people that it was fitted on, a remedy would equalise the rates by construction.
        evaluation = replace(evaluation, halves=True)
    elif set_name == "validation" and evaluation.fitted:
        evaluation = replace(evaluation, threshold=None)
    return Scoring(set_name, evaluation, epoch, name.suffix if name else "")
