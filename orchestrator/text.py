"""Quantities as people read them."""

from collections.abc import Mapping

from fairtrain.scores import ALL, AVG, METRICS, STD, WORST, MetricName
from orchestrator.messages import VALIDATION


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def validation_summary(numbers: Mapping[str, float]) -> str:
    """An epoch's headline score and its spread over groups, as `validation TAR 61.2, worst 58.0, std 3.1`."""
    names = [
        name.removeprefix(VALIDATION).partition("/")[0] for name in numbers if name.startswith(VALIDATION)
    ]
    if not names:
        return ""
    metric = METRICS[MetricName.parse(names[0]).metric]
    average, overall, worst, spread = (
        numbers.get(f"{VALIDATION}{names[0]}/{each}") for each in (AVG, ALL, WORST, STD)
    )
    shown = {metric.label: overall if average is None else average}
    shown |= {} if spread is None else {"worst": worst, "std": spread}
    parts = [f"{label} {value * metric.scale:.1f}" for label, value in shown.items() if value is not None]
    return f"validation {', '.join(parts)}" if parts else ""
