"""Which rows were measured as the first was: on the same test set, and at the same rate."""

import json
from typing import Any, NamedTuple

from fairtrain.scores import ALPHA, METRICS, MetricName
from orchestrator.store.records import ScoreLink, StudyRecord

Scoring = tuple[str, str, str]
"""A score link's prefix, protocol and suffix, which are the same in every row."""


class Conditions(NamedTuple):
    data: str
    rate: float | None

    def unlike(self, other: "Conditions") -> str:
        """How these differ from the others, as words that follow "scored". Empty if they do not."""
        ways = {"on another test set": self.data != other.data, "at another rate": self.rate != other.rate}
        return " and ".join(way for way, differs in ways.items() if differs)


def scoring_of(metric: str) -> Scoring:
    name = MetricName.parse(metric)
    return name.prefix, METRICS[name.metric].protocol, name.suffix


def conditions_by_row(study: StudyRecord) -> dict[Scoring, dict[str, Conditions]]:
    """For each scoring of a test set, what each row that has it was scored on."""
    settings = {row.name: row.settings.get("data", {}) for row in study.rows}
    found: dict[Scoring, dict[str, Conditions]] = {}
    for run in study.runs:
        for link in run.scores:
            if link.split == "test":
                by_row = found.setdefault((link.prefix, link.protocol, link.suffix), {})
                if run.row not in by_row:
                    data = link.data or _inferred(study, link, settings[run.row])
                    by_row[run.row] = Conditions(data, link.rate)
    return found


def unlike_first(study: StudyRecord) -> dict[Scoring, dict[str, str]]:
    """For each scoring, the rows that cannot be compared with the study's first, and how they differ."""
    return {
        scoring: {row: how for row, own in by_row.items() if (how := own.unlike(first))}
        for scoring, by_row in conditions_by_row(study).items()
        if (first := by_row.get(study.rows[0].name))
    }


def with_another_alpha(study: StudyRecord, metric: str) -> dict[str, str]:
    """The rows for which a measure weighs the two kinds of error otherwise than for the first."""
    if MetricName.parse(metric).metric not in ("fdr", "inequity_rate", "garbe"):
        return {}
    alphas = {row.name: row.settings.get("eval", {}).get("alpha", ALPHA) for row in study.rows}
    return {
        row: "with another eval.alpha" for row, alpha in alphas.items() if alpha != alphas[study.rows[0].name]
    }


def _inferred(study: StudyRecord, link: ScoreLink, settings: dict[str, Any]) -> str:
    """Stands for the set of a link that does not name it. Two rows get the same only if their sets are."""
    name = link.prefix.removesuffix("/") or "test"
    listed = {
        data.model_dump_json(include={"fingerprint", "counts"}) for data in study.data if data.name == name
    }
    if len(listed) == 1:
        # All rows have these images. The fingerprint does not cover how they are put in groups.
        own = settings.get("sets", {}).get(name) or settings.get(name)
        sources = [own, {"group": settings.get("group")}] if own else [settings]
        return json.dumps(
            [[each.get(key) for key in ("group", "attributes", "race_codes")] for each in sources]
        )
    return json.dumps(settings, sort_keys=True)
