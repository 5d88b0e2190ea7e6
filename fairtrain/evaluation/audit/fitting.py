"""A threshold, and perhaps a remedy, fitted on validation people to be applied to others."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from fairtrain.errors import InputError, suggest
from fairtrain.evaluation.audit.faircal import FairCal
from fairtrain.evaluation.audit.listed import Listed
from fairtrain.evaluation.audit.tally import why_no_tally
from fairtrain.evaluation.counting.survey import Cut, survey
from fairtrain.evaluation.counting.threshold import TIED, listed_threshold, missing_pairs, support_note
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import join_notes
from fairtrain.scores import ALL, CLUSTERS, Remedy


class CannotFit(InputError):
    """These embeddings give no threshold or calibration. The message is the reason."""


@dataclass(frozen=True, eq=False)
class GroupShift:
    """Lowers the scores within a group by as much as its threshold lies above the shared one."""

    group: np.ndarray
    shift: np.ndarray
    """By group, with a last 0 for the images that have none."""
    unit: float = 1.0

    def __call__(self, cosines: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return cosines - self.shift[self.group[first]] * (self.group[first] == self.group[second])


@dataclass(frozen=True, eq=False)
class Fitted:
    threshold: float
    """For the scores that `apply` gives: a cosine, or FairCal's log-odds."""
    note: str = ""
    group_thresholds: dict[str, float] | None = None
    faircal: FairCal | None = None

    def apply(self, compared: People | Listed) -> People | Listed:
        """The same pairs, with the remedy's scores."""
        if self.faircal:
            return replace(compared, calibration=self.faircal.calibration(compared))
        if self.group_thresholds is None:
            return compared
        group = np.full(compared.rows.max() + 1, -1)
        group[compared.rows] = compared.image_group
        own = self.thresholds_of(compared.group_names)
        return replace(compared, calibration=GroupShift(group, np.r_[own, self.threshold] - self.threshold))

    def thresholds_of(self, groups: tuple[str, ...]) -> np.ndarray:
        return np.array([(self.group_thresholds or {}).get(name, self.threshold) for name in groups])

    def note_for(self, compared: People | Listed) -> str:
        """What a reader of those pairs' rates should know."""
        known = compared.group_names if self.group_thresholds is None else self.group_thresholds
        missing = ", ".join(name for name in compared.group_names if name not in known)
        return join_notes(
            self.note, missing and f"No validation pairs, so the shared threshold, for: {missing}."
        )


def fit(
    validation: People | Listed, fpr: float, remedy: Remedy | None = None, clusters: int = CLUSTERS
) -> Fitted:
    """The threshold that gives these people the false match rate `fpr`, after the remedy if there is one."""
    if remedy not in (None, *get_args(Remedy)):
        raise InputError(f'"{remedy}" is not a known remedy. {suggest(remedy, get_args(Remedy))}')
    if reason := why_no_tally(validation):
        raise CannotFit(f"On the validation people: {reason}")
    faircal = None
    if remedy == "faircal":
        if reason := missing_pairs(*validation.pairs_within(ALL)):
            raise CannotFit(f"On the validation people: {reason}")
        faircal = FairCal.fit(validation, clusters)
        validation = replace(validation, calibration=faircal.calibration(validation))
    groups = validation.group_names if remedy == "group_thresholds" else ()
    impostors = {name: pairs for name in (ALL, *groups) if (pairs := validation.pairs_within(name)[1])}
    found = _thresholds(validation, list(impostors), fpr)
    if any(tied for _, tied in found.values()):
        raise CannotFit(f"On the validation people: {TIED}")
    thresholds = {name: min(threshold, 1.0) * validation.score_unit for name, (threshold, _) in found.items()}
    fewest = min(impostors, key=impostors.__getitem__)
    few, whose = support_note(fpr, impostors[fewest]), "" if fewest == ALL else f" of {fewest}"
    note = join_notes(few and f"On the validation people{whose}: {few}", faircal.note if faircal else "")
    return Fitted(thresholds.pop(ALL), note, thresholds if remedy == "group_thresholds" else None, faircal)


def _thresholds(validation: People | Listed, names: list[str], fpr: float) -> dict[str, tuple[float, bool]]:
    """Each group's own threshold, and whether a tie keeps it from giving the rate."""
    if isinstance(validation, Listed):
        scores, impostor = validation.scores, ~validation.same
        return {
            name: listed_threshold(np.sort(scores[impostor & validation.within(name)]), fpr) for name in names
        }
    found = survey(validation, [Cut(name, fpr) for name in names])
    return {name: (accepts.threshold, accepts.tied) for name, accepts in zip(names, found, strict=True)}
