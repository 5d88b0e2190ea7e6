"""The `eval` section of a run."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictFloat, field_validator, model_validator

from fairtrain.scores import ALPHA, CLUSTERS, RATED_PROTOCOLS, SHARED_PROTOCOLS, MetricName, Remedy
from fairtrain.settings import Settings


class EvalSettings(Settings):
    """How a run is scored. Changing these trains nothing again."""

    far: float = Field(1e-3, ge=0, lt=1)
    """The false accept rate at which `tar`, `masked_tar` and `template_tar` are measured."""
    fpr: float = Field(1e-3, ge=0, lt=1)
    """The overall rate that sets the one threshold of `fmr`, `fnmr` and the all-pairs metrics."""
    threshold: Annotated[StrictFloat, Field(ge=-1, le=1)] | Literal["test", "validation"] | None = None
    """That threshold as a cosine, or the people on whom it is set to give `fpr`. The default is `test`, or
    with a remedy `validation`."""
    remedy: Remedy | None = None
    """A threshold for each group, or FairCal's calibration by cluster. Validation people fit it."""
    clusters: int = Field(CLUSTERS, ge=1, le=1000)
    """The most clusters that FairCal makes. A small validation set gets fewer."""
    alpha: float = Field(ALPHA, ge=0, le=1)
    """The weight of false matches in `fdr`, `inequity_rate` and `garbe`. False non-matches have the rest."""
    mirror: bool | None = None
    """Add each image's mirror image to its embedding. By default all protocols but TAR's do, as published."""
    metrics: tuple[str, ...] = ()
    """Metrics to compute besides those that the table and figures show, such as `children/tar@1e-4`."""

    @field_validator("metrics")
    @classmethod
    def _canonical(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(MetricName.parse(name)) for name in names)

    @field_validator("threshold", mode="before")
    @classmethod
    def _known_people(cls, value: object) -> object:
        if isinstance(value, str) and value not in ("test", "validation"):
            raise ValueError("must be a cosine, such as 0.35, or test or validation")
        return value

    @model_validator(mode="after")
    def _remedy_sets_the_threshold(self) -> Self:
        if self.remedy and isinstance(self.threshold, float):
            raise ValueError("a remedy changes the scores, so its threshold must be validation or test")
        return self

    def idle(self) -> dict[str, str]:
        return {} if self.remedy == "faircal" else {"clusters": "eval.remedy is not faircal"}

    @property
    def threshold_source(self) -> float | Literal["validation"] | None:
        """The threshold, or the other people that it comes from. None if it is set on the scored ones."""
        if self.threshold is None:
            return "validation" if self.remedy else None
        return None if self.threshold == "test" else self.threshold

    @property
    def fitted(self) -> bool:
        """Whether anything, such as a threshold, is fitted on the validation people."""
        return self.remedy is not None or self.threshold == "validation"

    def rate_for(self, protocol: str) -> float | None:
        """The rate at which a protocol sets its threshold, or None if it takes none."""
        if protocol not in RATED_PROTOCOLS:
            return None
        return self.fpr if protocol in SHARED_PROTOCOLS else self.far
