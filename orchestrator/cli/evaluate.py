"""The `evaluate` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from fairtrain.errors import InputError
from fairtrain.scores import ALPHA, METRICS, MetricName, Score

if TYPE_CHECKING:
    from fairtrain.evaluation.files import Findings

MOST_GROUPS_SHOWN = 8
"""With more, the tables over each two groups are in the JSON alone."""


def evaluate(
    *,
    embeddings: Path | None = None,
    labels: Path | None = None,
    checkpoint: Path | None = None,
    data: Path | None = None,
    fpr: float | None = None,
    far: float | None = None,
    threshold: float | None = None,
    alpha: float = ALPHA,
    group: list[str] | None = None,
    attributes: Path | None = None,
    landmarks: Path | None = None,
    pairs: Path | None = None,
    input_size: int | None = None,
    channels: Literal["rgb", "bgr"] | None = None,
    pixel_range: Annotated[tuple[float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    device: str = "cpu",
    json: bool = False,
) -> None:
    """Score anyone's embeddings (--embeddings, --labels) or weights (--checkpoint, --data).

    Parameters
    ----------
    embeddings
        A .npy matrix with one raw embedding in each row.
    labels
        A CSV file with the columns identity and, optionally, group, and a row for each embedding.
    checkpoint
        An ONNX file, or weights from arcface_torch, AdaFace, InvReg, MixFairFace or `export`.
    data
        The test set for the checkpoint, in any layout that `data inspect` reads.
    fpr
        The overall false positive rate that sets the one threshold for all groups; 1e-3 unless given.
    far
        The false accept rate of TAR; 1e-3 unless given. Embeddings get a TAR only if it is given.
    threshold
        A cosine above which a pair matches, in place of --fpr.
    alpha
        The weight of false matches in FDR, the inequity rate and GARBE.
    group
        The column or attribute that is the demographic group, if not "race" or "group". Several are crossed:
        repeat the option, or write gender,ethnicity.
    attributes
        A table of attributes for --data.
    landmarks
        A table of five landmarks for each image of --data.
    pairs
        A list of pairs in LFW's format for --data.
    input_size
        The side of the images that the checkpoint takes, where its file does not say so or misleads.
    channels
        Likewise, its colour order.
    pixel_range
        Likewise, the values of black and of white, such as 0 255.
    device
        cpu or cuda.
    json
        Print JSON alone.
    """
    from json import dumps

    named = [group] if isinstance(group, str) else group or []
    group = list(dict.fromkeys(part.strip() for name in named for part in name.split(",") if part.strip()))
    given = {"input_size": input_size, "channels": channels, "pixel_range": pixel_range}
    given = {name: value for name, value in given.items() if value is not None}
    if embeddings and labels and not (checkpoint or data or attributes or landmarks or pairs or given):
        from fairtrain.evaluation.files import score_embeddings

        findings = score_embeddings(embeddings, labels, group, fpr, far, device, threshold, alpha)
    elif checkpoint and data and not (embeddings or labels):
        from fairtrain.data.sources import open_faces
        from fairtrain.evaluation.files import score_checkpoint

        faces = open_faces(data, group, attributes=attributes, landmarks=landmarks, pairs=pairs)
        findings = score_checkpoint(checkpoint, faces, fpr, far, device, threshold, alpha, given)
    else:
        raise InputError(
            "Give either --embeddings and --labels, or --checkpoint and --data. "
            "--attributes, --landmarks and --pairs go with --data, and --input-size, --channels and "
            "--pixel-range with --checkpoint."
        )
    if json:
        print(dumps(findings.as_json(), indent=2, allow_nan=False))
    else:
        _show(findings)


def _show(findings: "Findings") -> None:
    from rich import box
    from rich.columns import Columns
    from rich.console import Console
    from rich.table import Column, Table

    numbers = (Column(heading, justify="right") for heading in ("Value", "95% interval", "Note"))
    table = Table("Metric", Column("Group", overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
    notes = list(dict.fromkeys(score.note for score in findings.scores if score.note))
    for score, before in zip(findings.scores, [None, *findings.scores], strict=False):
        first = before is None or before.metric != score.metric
        mark = f"[{notes.index(score.note) + 1}]" if score.note else ""
        table.add_row(_heading(score) if first else "", score.group, *_numbers(score), mark)
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(Columns(list(_facts(findings.facts)), padding=(0, 3)))
    console.print(table)
    for title, header, body in (_matrix(findings), _gaps(findings)):
        if body:
            names, *others = (Column(heading, justify="right", overflow="fold") for heading in header)
            names.justify = "left"
            extra = Table(names, *others, box=box.SIMPLE_HEAD)
            for cells in body:
                extra.add_row(*cells)
            console.print(title, extra, sep="\n")
    for line in (*(f"[{number}] {note}" for number, note in enumerate(notes, 1)), *findings.notes):
        console.print(line, soft_wrap=True)


def _matrix(findings: "Findings") -> tuple[str, list[str], list[list[str]]]:
    matrix, fmr = findings.tables.get("fmr_matrix", {}), METRICS["fmr"]

    def text(cell: dict[str, Any]) -> str:
        if cell["fmr"] is not None:
            return f"{cell['fmr'] * fmr.scale:.2f}"
        return "–" if cell["at_most"] is None else f"< {cell['at_most'] * fmr.scale:.2f}"

    lines = [[name, *map(text, cells.values())] for name, cells in matrix.items()]
    title = (
        f"FMR ({fmr.unit}) between each two groups. A bound (<) stands where there are too few false matches."
    )
    return title, ["", *matrix], lines if 1 < len(matrix) <= MOST_GROUPS_SHOWN else []


def _gaps(findings: "Findings") -> tuple[str, list[str], list[list[str]]]:
    lines = [
        [_heading(score), f"{gap['group']} − {gap['other']}", *_numbers(score)]
        for gap in findings.tables.get("group_differences", [])
        for score in [Score(gap["metric"], gap["group"], gap["difference"], "", gap["low"], gap["high"])]
    ]
    few = len(findings.tables.get("fmr_matrix", {})) <= MOST_GROUPS_SHOWN
    return (
        "Differences between groups",
        ["Metric", "Groups", "Difference", "95% interval"],
        lines if few else [],
    )


def _facts(facts: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in facts.items():
        name = prefix + key.replace("_", " ")
        if isinstance(value, dict):
            yield from _facts(value, f"{name}, ")
        elif isinstance(value, tuple):
            yield f"{name}: {' to '.join(f'{end:g}' for end in value)}"
        elif isinstance(value, str):
            yield f"{name}: {value}"
        elif value is not None:
            yield f"{name}: {value:{',' if isinstance(value, int) else '.4g'}}"


def _heading(score: Score) -> str:
    name = MetricName.parse(score.metric)
    metric = METRICS[name.metric]
    return metric.label + name.suffix + (f" ({metric.unit})" if metric.unit else "")


def _numbers(score: Score) -> tuple[str, str]:
    metric = METRICS[MetricName.parse(score.metric).metric]
    value, low, high = (
        "–"
        if number is None
        else f"{number * metric.scale:.{0 if metric.is_count else 2 if metric.unit else 4}f}"
        for number in (score.value, score.low, score.high)
    )
    return value, "" if score.low is None else f"{low} to {high}"
