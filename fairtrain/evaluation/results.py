"""What a protocol returns, and the summaries over groups that all protocols share."""

from dataclasses import dataclass, field

import numpy as np

from fairtrain.errors import suggest
from fairtrain.evaluation.intervals import TAIL, Estimate, Interval, spread_interval
from fairtrain.scores import ALL, AVG, METRICS, STD, WORST, Score, summarise

NOBODY = "Nobody is recognised, so equal rates are no sign of fairness."
_NOBODY_RECOGNISED = {"tar": 0.0, "atpr": 0.0, "accuracy": 0.5, "accuracy_fine": 0.5}


@dataclass(frozen=True, eq=False)
class Result:
    scores: list[Score]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def score(self, metric: str, group: str = ALL) -> Score:
        """The score of one metric for a group's name, or for Avg, Std, Worst or All."""
        scores = {f"{score.metric}/{score.group}": score for score in self.scores}
        name = f"{metric}/{group}"
        if name not in scores:
            raise KeyError(f"There is no score {name}. {suggest(name, scores)}")
        return scores[name]


def join_notes(*notes: str) -> str:
    return " ".join(dict.fromkeys(filter(None, notes)))


def scored(metric: str, group: str, estimate: Estimate) -> Score:
    return Score(metric, group, estimate.value, estimate.note, *estimate.interval())


def group_scores(metric: str, by_group: dict[str, Estimate], no_spread: str = "") -> list[Score]:
    """Each group's score, then Avg, Std and Worst over the groups that the set can give one.

    `no_spread` is a reason why Std would mean nothing.
    """
    if not by_group:
        return []
    scores = [scored(metric, name, estimate) for name, estimate in by_group.items()]
    values = {name: estimate.value for name, estimate in by_group.items() if estimate.value is not None}
    average, spread = summarise(values, METRICS[metric].ddof)
    spoiled = [estimate.note for estimate in by_group.values() if estimate.degenerate]
    if spoiled or average is None:
        reason = join_notes(*spoiled or ["No group has a value.", *(score.note for score in scores)])
        return scores + [Score(metric, summary, None, reason) for summary in (AVG, STD, WORST)]
    if spread is None:
        no_spread = "Std needs two groups with a value."
    elif max(values.values()) <= _NOBODY_RECOGNISED.get(metric, -np.inf):
        no_spread = NOBODY
    spread = None if no_spread else spread
    note = _summary_note(by_group)
    worst = min if METRICS[metric].higher_is_better else max
    defined = [by_group[name] for name in values]
    average_ends: Interval = (None, None)
    spread_ends = worst_ends = average_ends
    if all(estimate.has_interval for estimate in defined):
        errors_BG = np.stack([estimate.errors for estimate in defined], 1)
        identities = len(defined) * min(estimate.identities for estimate in defined)
        average_ends = Estimate(average, "", errors_BG.mean(1), identities, defined[0].proportion).interval()
        worst_ends = _worst_interval(defined, METRICS[metric].higher_is_better)
        if spread is not None:
            values_G, ddof = np.array(list(values.values())), METRICS[metric].ddof
            spread_ends = spread_interval(values_G, errors_BG, lambda rows: rows.std(-1, ddof=ddof))
    return [
        *scores,
        Score(metric, AVG, average, note, *average_ends),
        Score(metric, STD, spread, no_spread or note, *spread_ends),
        Score(metric, WORST, worst(values.values()), note, *worst_ends),
    ]


def metric_scores(metric: str, estimates: dict[str, Estimate], no_spread: str = "") -> list[Score]:
    """`group_scores` and then All's, from an estimate for each group and for All."""
    by_group = {name: estimate for name, estimate in estimates.items() if name != ALL}
    return [*group_scores(metric, by_group, no_spread), scored(metric, ALL, estimates[ALL])]


def _summary_note(by_group: dict[str, Estimate]) -> str:
    missing = [name for name, estimate in by_group.items() if estimate.value is None]
    notes = {name: estimate.note for name, estimate in by_group.items() if name not in missing}
    left_out = f"Leaves out groups that have no value: {', '.join(missing)}." if missing else ""
    if len(set(notes.values())) == 1:
        return join_notes(left_out, *notes.values())
    noted = [name for name, note in notes.items() if note]
    others = f"Likewise in {', '.join(noted[1:])}." if noted[1:] else ""
    return join_notes(left_out, f"In {noted[0]}: {notes[noted[0]]}", others)


def _worst_interval(estimates: list[Estimate], lowest: bool) -> tuple[float, float]:
    """The worst of several groups looks worse than it is, so the hopeful end holds for all groups at once."""
    alone = np.array([estimate.interval() for estimate in estimates])
    together = np.array([estimate.interval(TAIL / len(estimates)) for estimate in estimates])
    if lowest:
        return float(alone[:, 0].min()), float(together[:, 1].min())
    return float(together[:, 0].max()), float(alone[:, 1].max())
