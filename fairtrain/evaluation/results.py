"""What a protocol returns, and the summaries over groups that all protocols share."""

from dataclasses import dataclass, field

import numpy as np

from fairtrain.errors import suggest
from fairtrain.intervals import TAIL, Estimate, Estimates, pack, spread_interval
from fairtrain.scores import ALL, AVG, METRICS, STD, WORST, Score, summarise

NOBODY = "Nobody is recognised, so equal rates are no sign of fairness."
_NOBODY_RECOGNISED = {"tar": 0.0, "atpr": 0.0, "accuracy": 0.5, "accuracy_fine": 0.5}


@dataclass(frozen=True, eq=False)
class Result:
    scores: list[Score]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, estimates: Estimates, arrays: dict[str, np.ndarray] | None = None) -> "Result":
        """The estimates as scores. Their resamples join the arrays, so that two results can be compared."""
        scores = [Score(*key, each.value, each.note, *each.interval()) for key, each in estimates.items()]
        return cls(scores, (arrays or {}) | pack(estimates))

    def score(self, metric: str, group: str = ALL) -> Score:
        """The score of one metric for a group's name, or for Avg, Std, Worst or All."""
        scores = {f"{score.metric}/{score.group}": score for score in self.scores}
        name = f"{metric}/{group}"
        if name not in scores:
            raise KeyError(f"There is no score {name}. {suggest(name, scores)}")
        return scores[name]


def join_notes(*notes: str) -> str:
    return " ".join(dict.fromkeys(filter(None, notes)))


def with_summaries(metric: str, estimates: dict[str, Estimate], no_spread: str = "") -> Estimates:
    """From an estimate for each group and for All: the groups', their Avg, Std and Worst, and then All's.

    `no_spread` is a reason why Std would mean nothing.
    """
    by_group = {name: estimate for name, estimate in estimates.items() if name != ALL}
    summaries = _summaries(metric, by_group, no_spread) if by_group else {}
    return {(metric, name): each for name, each in (by_group | summaries | {ALL: estimates[ALL]}).items()}


def _summaries(metric: str, by_group: dict[str, Estimate], no_spread: str) -> dict[str, Estimate]:
    """Over the groups that the set can give a value."""
    values = {name: estimate.value for name, estimate in by_group.items() if estimate.value is not None}
    ddof, lowest = METRICS[metric].ddof, METRICS[metric].higher_is_better
    average, spread = summarise(values, ddof)
    spoiled = [estimate.note for estimate in by_group.values() if estimate.degenerate]
    if spoiled or average is None:
        reason = join_notes(*spoiled or ["No group has a value.", *(each.note for each in by_group.values())])
        return dict.fromkeys((AVG, STD, WORST), Estimate(None, reason))
    if spread is None:
        no_spread = "Std needs two groups with a value."
    elif max(values.values()) <= _NOBODY_RECOGNISED.get(metric, -np.inf):
        no_spread = NOBODY
    note, defined = summary_note(by_group), [by_group[name] for name in values]
    found = {
        AVG: Estimate(average, note),
        STD: Estimate(None, no_spread) if no_spread else Estimate(spread, note),
        WORST: Estimate((min if lowest else max)(values.values()), note),
    }
    if not all(estimate.has_interval for estimate in defined):
        return found
    values_G = np.array(list(values.values()))
    draws_BG = values_G + np.stack([estimate.deviations for estimate in defined], 1)
    fewest = min(estimate.identities for estimate in defined)
    trials = sum(estimate.trials for estimate in defined)
    found[AVG] = Estimate(
        average, note, draws_BG.mean(1), len(defined) * fewest, defined[0].proportion, trials=trials
    )
    worst_B = draws_BG.min(1) if lowest else draws_BG.max(1)
    found[WORST] = Estimate(found[WORST].value, note, worst_B, fewest, ends=_worst_interval(defined, lowest))
    if not no_spread:
        errors_BG = np.stack([estimate.student_errors for estimate in defined], 1)
        ends = spread_interval(values_G, errors_BG, lambda rows: rows.std(-1, ddof=ddof))
        found[STD] = Estimate(spread, note, draws_BG.std(1, ddof=ddof), fewest, ends=ends)
    return found


def summary_note(by_group: dict[str, Estimate]) -> str:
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
