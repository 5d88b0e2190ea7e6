"""What a study's table and figures show: the spec's `table` and `figures` keys."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from fairtrain.scores import MetricName
from fairtrain.settings import InputPath, Settings

EACH = "each"
"""In a list of groups, this stands for all the demographic groups, whatever they are called."""

MetricText = Annotated[str, AfterValidator(lambda text: str(MetricName.parse(text)))]


class Columns(Settings):
    """The columns of one metric. A metric's name alone is short for `{metric: NAME}`."""

    metric: MetricText
    """`[set/]metric[@rate][:scheduled|:untrained]`, such as `tar`, `children/tar` or `afpr@1e-4`."""
    groups: tuple[str, ...] | None = Field(None, min_length=1)
    """`each` (every demographic group), `Avg`, `Std`, `All`, `Worst` or a group's name. The default is
    those of `each`, `Avg`, `Std` and `All` that the metric has."""
    label: str | None = None
    """The heading over these columns. The default names the metric, its rate and its unit."""
    decimals: int | None = Field(None, ge=0, le=8)
    """Digits after the point. The default is 2, with more for FDR, GARBE and Gini, and none for counts."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"metric": value} if isinstance(value, str) else value


class Published(Settings):
    """Numbers from a paper. They are shown as printed, in a table of their own."""

    source: str
    """The paper, the table and the data that the numbers come from."""
    file: InputPath | None = Field(None, exclude=True)
    """A CSV file whose first column is `method`. Headings such as `atpr_african` go under their metric."""
    rows: tuple[dict[str, str], ...] = Field((), validate_default=True)
    """The lines themselves, by heading, in place of `file`."""

    @field_validator("rows")
    @classmethod
    def _read_file(cls, rows: tuple[dict[str, str], ...], info: ValidationInfo) -> tuple[dict[str, str], ...]:
        # The content travels with the layout, so that a report needs nothing but the store.
        if "file" not in info.data:
            return rows
        if rows and info.data["file"]:
            raise ValueError("give either file or rows")
        if info.data["file"]:
            from fairtrain.data.tables import read_table

            columns = read_table(info.data["file"], ["method|row|attribute"]).columns
            rows = tuple(
                dict(zip(columns, line, strict=True)) for line in zip(*columns.values(), strict=True)
            )
        if not (rows and rows[0]):
            raise ValueError("there are no published numbers; give a file that has some")
        return rows


class Table(Settings):
    """The study's table: a line for each row."""

    of: Literal["scores", "data"] = "scores"
    """`scores` are test scores. `data` counts the training set by attribute, and trains nothing."""
    caption: str = ""
    """A sentence over the table."""
    columns: tuple[Columns, ...] = ()
    """The default is the main metric of each test set or, in an audit, its error rates by group. The first
    metric leads the report's finding."""
    published: Published | None = None
    """A paper's numbers, to show under ours."""

    @model_validator(mode="after")
    def _counts_have_no_columns(self) -> Self:
        if self.of == "data" and self.columns:
            raise ValueError("columns have no effect on a table of data")
        return self

    def metrics(self) -> list[str]:
        return list(dict.fromkeys(columns.metric for columns in self.columns))


FigureKind = Literal[
    "sweep",
    "partition_makeup",
    "partition_faces",
    "hard_pairs",
    "group_similarity",
    "inter_similarity",
    "worst_identities",
    "epsilon",
    "det",
    "score_distributions",
    "threshold_rates",
    "fmr_matrix",
]
ERROR_KINDS: tuple[FigureKind, ...] = ("det", "score_distributions", "threshold_rates", "fmr_matrix")
_FACE_KINDS = ("partition_faces", "hard_pairs")
_KINDS_BY_KEY = {
    "x": ("sweep",),
    "metric": ("sweep",),
    "group": ("sweep",),
    "attribute": ("partition_makeup",),
    "partition": ("partition_makeup", "partition_faces"),
    "real_faces": _FACE_KINDS,
    "set": ERROR_KINDS,
}
_METRIC_BY_KIND = {"group_similarity": "intra", "inter_similarity": "inter", "worst_identities": "afpr"}


class Figure(Settings):
    """A figure to draw, beyond those that every report has."""

    kind: FigureKind
    """`sweep`: a metric against a setting. `partition_makeup`: who is in each subset of INV-REG's
    partitions. `partition_faces`: sample faces of each subset. `hard_pairs`: the pairs that the first row
    gets most wrong. `group_similarity`: intra- and inter-identity similarity by group. `inter_similarity`:
    inter-identity similarity by row. `worst_identities`: the 500 largest iFPR. `epsilon`: MixFair's |ε|
    during training. By group: `det` curves, `score_distributions`, `threshold_rates` (FMR and FNMR against
    the threshold) and `fmr_matrix` (between each two groups)."""
    caption: str = ""
    """A sentence under the figure."""
    rows: tuple[str, ...] = ()
    """The rows or variants to draw. The default is all that have something to show."""
    x: str | None = None
    """For `sweep`: the dotted setting on the horizontal axis, such as `method.weight`."""
    metric: MetricText = "tar"
    """For `sweep`: the metric on the vertical axis."""
    group: str | None = None
    """For `sweep`: the metric's group. The default is `Avg`, or `All` where there is no `Avg`."""
    attribute: str | None = None
    """For `partition_makeup`: an attribute, such as `race`. The default crosses all that were recorded."""
    partition: int | None = Field(None, ge=1)
    """For the two partition figures: which partition, counted from 1. The default is all."""
    set: str = Field("test", pattern=r"^[^/]+$")
    """For the four figures by group: the test set, such as one of `data.sets`."""
    real_faces: bool = False
    """Whether photographs of real people may be stored and shown. Reports get shared, so without this
    only generated faces are."""

    @model_validator(mode="after")
    def _keys_apply(self) -> Self:
        if self.kind == "sweep" and not self.x:
            raise ValueError("a sweep needs x, the setting on its horizontal axis")
        for key, kinds in _KINDS_BY_KEY.items():
            if self.kind not in kinds and getattr(self, key) != Figure.model_fields[key].default:
                raise ValueError(f"{key} has no effect on {self.kind}; it is for {' and '.join(kinds)}")
        return self

    @property
    def prefix(self) -> str:
        """What the names of its set's metrics start with."""
        return "" if self.set == "test" else f"{self.set}/"

    def metrics(self) -> list[str]:
        if self.kind in ERROR_KINDS:
            return [f"{self.prefix}fmr"]
        if self.kind == "sweep":
            return [self.metric]
        return [_METRIC_BY_KIND[self.kind]] if self.kind in _METRIC_BY_KIND else []

    def protocols(self) -> list[str]:
        """The protocols that it needs for their arrays alone."""
        return [self.kind] if self.shows_faces or self.kind == "partition_makeup" else []

    @property
    def shows_faces(self) -> bool:
        return self.kind in _FACE_KINDS
