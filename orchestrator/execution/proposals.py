"""All of a study's searches, as one source of trials."""

from collections.abc import Callable
from typing import Any

from orchestrator.execution.messages import TrialEnded, TrialReport, TrialWanted
from orchestrator.execution.optimiser import Optimiser
from orchestrator.plan.searches import SearchPlan


class Proposals:
    def __init__(self, searches: list[SearchPlan], tell_engine: Callable[[Any], None]) -> None:
        self._optimisers = [Optimiser(search.search, search.record) for search in searches]
        self._tell_engine = tell_engine

    @property
    def finished(self) -> bool:
        return all(optimiser.finished for optimiser in self._optimisers)

    def ask(self) -> list[TrialWanted]:
        return [
            TrialWanted(index, number, point)
            for index, optimiser in enumerate(self._optimisers)
            for number, point in optimiser.ask().items()
        ]

    def tell(self, trial: TrialWanted, report: TrialReport) -> bool:
        """Returns whether the trial ends with this report."""
        record = self._optimisers[trial.search].tell(trial.number, report)
        if record:
            self._tell_engine(TrialEnded(trial.search, record))
        return record is not None
