"""The `search` block."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictFloat,
    StrictInt,
    field_validator,
    model_validator,
)

from fairtrain.evaluation.settings import EvalSettings
from fairtrain.scores import METRICS, STD, MetricName
from fairtrain.settings import Settings

_ACCURACIES = ("tar", "masked_tar", "template_tar", "accuracy", "accuracy_fine", "eer")
_ACCURACIES_AT_A_RATE = ("atpr", "fnmr")


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    for index, value in enumerate(values):
        if value in values[:index]:
            raise ValueError(f"{value} is listed twice")
    return values


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Distinct = AfterValidator(_distinct)
Values = Annotated[tuple[Any, ...], Field(min_length=1, max_length=10_000), Distinct]
Seeds = Annotated[
    tuple[Annotated[StrictInt, Field(ge=0, lt=2**32)], ...],
    Field(min_length=1, max_length=10_000),
    BeforeValidator(_listed),
    Distinct,
]


class Range(Settings):
    """The values from `low` to `high`, both included. Whole numbers at both ends give whole numbers."""

    low: StrictInt | StrictFloat
    """The smallest value."""
    high: StrictInt | StrictFloat
    """The largest value."""
    log: bool = False
    """Whether to sample evenly in the logarithm."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("a log range must lie above 0")
        return self

    @property
    def integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


class Target(Settings):
    metric: str = "tar"
    """A metric, with an optional rate (`tar@1e-4`). It is measured on validation identities."""
    group: str | None = None
    """`Avg`, `Std`, `All`, `Worst` or a group's name. The default is `Avg` if there is one, or else `All`."""

    @field_validator("metric")
    @classmethod
    def _validation_only(cls, text: str) -> str:
        name = MetricName.parse(text)
        if name.set or name.stage:
            raise ValueError(
                "a search sees only the trained network on validation identities; name the metric alone"
            )
        return str(name)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"metric": value} if isinstance(value, str) else value


class Objective(Target):
    """What a search optimises. A metric's name alone is short for `{metric: NAME}`."""

    direction: Literal["maximize", "minimize"] | None = None
    """The default is whichever is better for the metric; for `Std`, that is `minimize`."""

    def better(self) -> Literal["maximize", "minimize"]:
        higher = METRICS[MetricName.parse(self.metric).metric].higher_is_better and self.group != STD
        return self.direction or ("maximize" if higher else "minimize")

    def rewards_recognition_with(self, scoring: EvalSettings) -> bool:
        """Whether a network that recognises nobody does badly on it. It may well look fair, or compact.

        At a given threshold, a network that matches everyone has no false non-match.
        """
        name = MetricName.parse(self.metric)
        is_given = isinstance(scoring.threshold, float) and name.rate is None
        is_accuracy = name.metric in _ACCURACIES or (name.metric in _ACCURACIES_AT_A_RATE and not is_given)
        natural = self.model_copy(update={"direction": None}).better()
        return is_accuracy and self.group != STD and self.better() == natural

    @property
    def rewards_recognition(self) -> bool:
        """The same where the threshold is set by a rate."""
        return self.rewards_recognition_with(EvalSettings())


class Constraint(Target):
    """A bound that the winner must keep to. Rates are fractions."""

    at_least: float | None = None
    """The lowest value allowed."""
    at_most: float | None = None
    """The highest value allowed."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("give at_least or at_most")
        metric = MetricName.parse(self.metric).metric
        is_rate = METRICS[metric].unit or metric.endswith(("fdr", "garbe", "gini"))
        if is_rate and not all(0 <= (bound or 0) <= 1 for bound in (self.at_least, self.at_most)):
            raise ValueError("write a rate as a fraction, such as 0.7 for 70%")
        return self


class Search(Settings):
    """A search for one row's settings."""

    space: dict[str, Range | Values] = Field(min_length=1)
    """By dotted run setting, a list of choices or a range."""
    trials: int = Field(12, ge=1, le=10_000)
    """How many points to try. Raise it to extend a finished search."""
    batch: int = Field(4, ge=1, le=256)
    """How many trials are proposed together, and so can run at once."""
    objective: Annotated[tuple[Objective, ...], BeforeValidator(_listed), Distinct] = Field(
        (Objective(),), min_length=1
    )
    """One objective, or several for a Pareto front. The first picks the winner from the front."""
    constraints: Annotated[tuple[Constraint, ...], BeforeValidator(_listed)] = ()
    """Bounds on other validation metrics."""
    seeds: Seeds | None = None
    """The seeds that each trial averages. The default is the study's first."""
    sampler: Literal["tpe", "random"] = "tpe"
    """How Optuna proposes points."""
    sampler_seed: int = Field(0, ge=0, lt=2**32)
    """The seed of the proposals."""
    pruner: Literal["median", "none"] | None = None
    """`median` stops a trial that is behind the median of earlier batches. It is the default where there
    is one objective and no constraint, and is possible only there."""

    @model_validator(mode="after")
    def _can_prune(self) -> Self:
        if self.pruner == "median" and not self.prunes:
            raise ValueError("pruning needs a single objective and no constraints")
        return self

    @property
    def prunes(self) -> bool:
        return self.pruner != "none" and len(self.objective) == 1 and not self.constraints

    def metrics(self) -> list[str]:
        return list(dict.fromkeys(target.metric for target in (*self.objective, *self.constraints)))
