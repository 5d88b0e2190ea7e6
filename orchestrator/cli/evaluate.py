"""The `evaluate` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairtrain.errors import InputError
from fairtrain.scores import METRICS, MetricName, Score

if TYPE_CHECKING:
    from fairtrain.evaluation.files import Findings


def evaluate(
    *,
    embeddings: Path | None = None,
    labels: Path | None = None,
    checkpoint: Path | None = None,
    data: Path | None = None,
    fpr: float | None = None,
    far: float | None = None,
    group: str | None = None,
    attributes: Path | None = None,
    landmarks: Path | None = None,
    pairs: Path | None = None,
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
        Weights from arcface_torch, InvReg, MixFairFace or `export`.
    data
        The test set for the checkpoint, in any layout that `data inspect` reads.
    fpr
        The overall false positive rate of the all-pairs metrics; 1e-3 unless given.
    far
        The false accept rate of TAR; 1e-3 unless given. Embeddings get a TAR only if it is given.
    group
        The column or attribute that is the demographic group, if not "race" or "group".
    attributes
        A table of attributes for --data.
    landmarks
        A table of five landmarks for each image of --data.
    pairs
        A list of pairs in LFW's format for --data.
    device
        cpu or cuda.
    json
        Print JSON alone.
    """
    from json import dumps

    if embeddings and labels and not (checkpoint or data or attributes or landmarks or pairs):
        from fairtrain.evaluation.files import score_embeddings

        findings = score_embeddings(embeddings, labels, group, fpr, far, device)
    elif checkpoint and data and not (embeddings or labels):
        from fairtrain.data.sources import open_faces
        from fairtrain.evaluation.files import score_checkpoint

        faces = open_faces(data, group, attributes=attributes, landmarks=landmarks, pairs=pairs)
        findings = score_checkpoint(checkpoint, faces, fpr, far, device)
    else:
        raise InputError(
            "Give either --embeddings and --labels, or --checkpoint and --data. "
            "--attributes, --landmarks and --pairs go with --data."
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
    for line in (*(f"[{number}] {note}" for number, note in enumerate(notes, 1)), *findings.notes):
        console.print(line, soft_wrap=True)


def _facts(facts: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in facts.items():
        name = prefix + key.replace("_", " ")
        if isinstance(value, dict):
            yield from _facts(value, f"{name}, ")
        elif value is not None:
            yield f"{name}: {value:{',' if isinstance(value, int) else '.4g'}}"


def _heading(score: Score) -> str:
    name = MetricName.parse(score.metric)
    metric = METRICS[name.metric]
    return metric.label + name.suffix + (f" ({metric.unit})" if metric.unit else "")


def _numbers(score: Score) -> tuple[str, str]:
    metric = METRICS[MetricName.parse(score.metric).metric]
    value, low, high = (
        "–" if number is None else f"{number * metric.scale:.{2 if metric.unit else 4}f}"
        for number in (score.value, score.low, score.high)
    )
    return value, "" if score.low is None else f"{low} to {high}"
