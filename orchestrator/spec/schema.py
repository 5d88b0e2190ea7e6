"""The keys of a study file, above the run settings."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from fairtrain.settings import InputPath, Settings
from orchestrator.layout import Figure, Table
from orchestrator.spec.search import Search, Seeds, Values


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w .+-]{0,58}[\w+-])?", name):
        raise ValueError("it names a folder, so use up to 60 letters, digits, spaces and . _ + -")
    return name


EmptyIfNull = BeforeValidator(lambda value: {} if value is None else value)


class Varied(Settings):
    grid: dict[str, Values] = Field(default_factory=dict)
    """By dotted run setting, a list of values. Each combination is a row."""
    search: Search | None = None
    """A search, whose winner is a row."""


class Variant(Varied):
    """Named run settings over `base`, with an optional grid or search."""

    model_config = ConfigDict(extra="allow")


class StudyFile(Varied):
    """A study, or a recipe."""

    name: Annotated[str, AfterValidator(_folder_name)] | None = Field(None, coerce_numbers_to_str=True)
    """The study's folder among the results. The default is the file's name."""
    description: Annotated[str, BeforeValidator(lambda text: "" if text is None else text)] = ""
    """A sentence for the report."""
    extends: InputPath | None = None
    """A recipe, or another study, to start from. `base` is merged, and any other key replaces its own."""
    plugins: tuple[InputPath, ...] = ()
    """Python files that register losses, methods or models."""
    base: Annotated[dict[str, Any], EmptyIfNull] = Field(default_factory=dict)
    """Run settings for every row."""
    variants: dict[str, Annotated[Variant, EmptyIfNull]] = Field(default_factory=dict)
    """Named rows. The first is the baseline that the others are compared with."""
    seeds: Seeds = (0, 1, 2)
    """Each row is trained once with each seed."""
    table: Table = Field(default_factory=Table)
    """The layout of the table."""
    figures: tuple[Figure, ...] = ()
    """Further figures for the report."""


class Resources(Settings):
    """What one run is given."""

    workers: int = Field(1, ge=1, le=1024)
    """Processes that share each batch. It changes results, because BatchNorm is per worker."""
    cpus: int | None = Field(None, ge=1, le=1024)
    """Cores per worker. The default is 1, or with a GPU its share of the machine's cores, up to 8."""
    gpus: float | None = Field(None, ge=0, le=1)
    """GPUs per worker: 0, a fraction or 1. The default is 1 where there are GPUs."""
    accelerator: str | None = None
    """On a cluster, the only kind of GPU to use, by Ray's name for it (`A100`)."""
    checkpoint_minutes: float = Field(10, gt=0)
    """The longest stretch of an epoch that goes unsaved."""
    stall_minutes: float = Field(2, gt=0)
    """A run is ended once it has made no progress and used no processor for this long."""

    @model_validator(mode="after")
    def _whole_gpus_for_groups(self) -> Self:
        if self.workers > 1 and self.gpus not in (None, 0, 1):
            raise ValueError("several workers need a whole GPU each, because NCCL cannot share one")
        if self.gpus and self.gpus < 0.01:
            raise ValueError("the smallest share of a GPU is 0.01")
        return self
