"""The `eval` section of a run."""

from pydantic import Field, field_validator

from fairtrain.scores import RATED_PROTOCOLS, MetricName
from fairtrain.settings import Settings


class EvalSettings(Settings):
    """How a run is scored. Changing these trains nothing again."""

    far: float = Field(1e-3, ge=0, lt=1)
    """The false accept rate at which `tar`, `masked_tar` and `template_tar` are measured."""
    fpr: float = Field(1e-3, ge=0, lt=1)
    """The overall false positive rate that sets the one threshold of the all-pairs metrics."""
    mirror: bool | None = None
    """Add each image's mirror image to its embedding. By default all protocols but TAR's do, as published."""
    metrics: tuple[str, ...] = ()
    """Metrics to compute besides those that the table and figures show, such as `children/tar@1e-4`."""

    @field_validator("metrics")
    @classmethod
    def _canonical(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(MetricName.parse(name)) for name in names)

    @property
    def fitted(self) -> bool:
        """Whether anything, such as a threshold, is fitted on the validation people."""
        return False

    def rate_for(self, protocol: str) -> float | None:
        """The rate at which a protocol sets its threshold, or None if it takes none."""
        if protocol not in RATED_PROTOCOLS:
            return None
        return self.fpr if protocol == "allpairs" else self.far
