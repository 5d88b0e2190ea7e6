"""Scoring by the protocols that judge all groups at one threshold, wherever that threshold comes from."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fairtrain.evaluation.allpairs import all_pairs, all_pairs_cuts, undefined_all_pairs
from fairtrain.evaluation.audit.fitting import CannotFit, fit
from fairtrain.evaluation.audit.listed import Listed
from fairtrain.evaluation.audit.rates import error_rate_cuts, error_rates, undefined_rates
from fairtrain.evaluation.audit.tally import why_no_tally
from fairtrain.evaluation.counting.survey import Cut
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import Result, join_notes
from fairtrain.scores import Remedy


@dataclass(frozen=True)
class Decision:
    """How it is decided whether a pair matches. The fields are those of an `Evaluation`."""

    rate: float
    threshold: float | Literal["validation"] | None
    remedy: Remedy | None
    clusters: int
    halves: bool

    @property
    def is_given(self) -> bool:
        return self.threshold not in (None, "validation")

    @property
    def is_fitted(self) -> bool:
        return self.remedy is not None or self.threshold == "validation"


@dataclass(frozen=True, eq=False)
class SharedScoring:
    compared: People | Listed
    rate: float
    threshold: float | None = None
    note: str = ""
    undefined: str = ""
    """Why nothing could be fitted, if so."""
    shifts: np.ndarray | None = None
    """With a threshold for each group, how far each lies above the shared one."""

    @classmethod
    def of(
        cls, compared: People | Listed, decision: Decision, validation: People | Listed | None
    ) -> "SharedScoring":
        """Fit what the decision needs: on `validation`, or without that on half of the pairs' own people."""
        if not decision.is_fitted:
            assert decision.threshold != "validation"
            return cls(compared, decision.rate, decision.threshold)
        if reason := why_no_tally(compared):
            return cls(compared, decision.rate, undefined=reason)
        if validation is None:
            validation, half = compared.halves()
            if not len(half.unit):
                return cls(
                    compared, decision.rate, undefined="The set is too small to fit on one half of it."
                )
            compared = half
        try:
            fitted = fit(validation, decision.rate, decision.remedy, decision.clusters)
        except CannotFit as error:
            return cls(compared, decision.rate, undefined=str(error))
        threshold = fitted.threshold if decision.threshold == "validation" else None
        own = fitted.thresholds_of(compared.group_names)
        shifts = None if fitted.group_thresholds is None else own - fitted.threshold
        return cls(fitted.apply(compared), decision.rate, threshold, fitted.note_for(compared), shifts=shifts)

    def cuts(self, protocol: str, intervals: bool) -> dict[People, list[Cut]]:
        """What `result` will need counted."""
        if self.undefined or isinstance(self.compared, Listed):
            return {}
        cuts = error_rate_cuts if protocol == "rates" else all_pairs_cuts
        return {self.compared: cuts(self.compared, self.rate, intervals, self.threshold)}

    def result(self, protocol: str, intervals: bool, alpha: float) -> Result:
        if self.undefined:
            undefined = undefined_rates if protocol == "rates" else undefined_all_pairs
            return undefined(self.compared.group_names, self.undefined)
        if protocol == "rates":
            result = error_rates(self.compared, self.rate, intervals, self.threshold, alpha)
        else:
            assert isinstance(self.compared, People)
            result = all_pairs(self.compared, self.rate, intervals, self.threshold)
        noted = [replace(score, note=join_notes(score.note, self.note)) for score in result.scores]
        if self.shifts is None or "threshold" not in result.arrays:
            return Result(noted, result.arrays)
        return Result(noted, result.arrays | {"group_thresholds": result.arrays["threshold"] + self.shifts})
