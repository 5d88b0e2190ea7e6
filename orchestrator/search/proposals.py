"""All of a study's searches, as one source of trials."""

from collections.abc import Callable, Sequence

from orchestrator.messages import TrialEnded, TrialReport, TrialStep
from orchestrator.search.optimiser import Optimiser
from orchestrator.store.records import SearchRecord


class Proposals:
    def __init__(self, searches: Sequence[SearchRecord], on_end: Callable[[TrialEnded], None]) -> None:
        self._optimisers = [Optimiser(search) for search in searches]
        self._on_end = on_end

    @property
    def finished(self) -> bool:
        return all(optimiser.finished for optimiser in self._optimisers)

    def ask(self) -> list[TrialStep]:
        return [
            TrialStep(index, number, point, optimiser.is_prunable(number))
            for index, optimiser in enumerate(self._optimisers)
            for number, point in optimiser.ask().items()
        ]

    def tell(self, trial: TrialStep, report: TrialReport) -> bool:
        """Returns whether the trial ends with this report."""
        record = self._optimisers[trial.search].tell(trial.number, report)
        if record:
            self._on_end(TrialEnded(trial.search, record))
        return record is not None
