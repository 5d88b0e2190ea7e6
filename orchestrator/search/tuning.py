"""Ray Tune's side of a search: it runs the trials that Optuna proposes, and stops those that end."""

from collections import deque
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from orchestrator.messages import Failure, TrialReport, TrialStep
from orchestrator.search.proposals import Proposals
from orchestrator.search.trainable import Trial, read_report


class _Searcher(tune.search.Searcher):
    """Tune ends a trial's process unless another trial is there to take it, and a new one costs seconds.

    So a trial that has ended stays `idle` until its successor has been suggested, and is only then `due`
    to be stopped.
    """

    def __init__(self, proposals: Proposals) -> None:
        super().__init__()
        self.proposals = proposals
        self.idle: list[Any] = []
        self.due: list[Any] = []
        self._waiting: deque[TrialStep] = deque()
        self._open: dict[str, TrialStep] = {}

    def suggest(self, trial_id: str) -> Any:
        self._waiting += self.proposals.ask()
        if self.proposals.finished:
            self.due, self.idle = self.due + self.idle, []
            return self.FINISHED
        if self.due or not self._waiting:  # Tune keeps one spare process, so they are handed over in turn
            return None
        self.due, self.idle = self.idle[:1], self.idle[1:]
        self._open[trial_id] = self._waiting.popleft()
        return vars(self._open[trial_id])

    def ends(self, trial_id: str, report: TrialReport) -> bool:
        if trial_id in self._open and self.proposals.tell(self._open[trial_id], report):
            del self._open[trial_id]
        return trial_id not in self._open

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        lost = "Ray Tune lost the trial's process."
        self.ends(trial_id, TrialReport(0, [], [], True, Failure(lost, lost)))

    def save(self, checkpoint_path: str) -> None:
        """The store is a search's record, so Tune keeps none."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune also pickles its searcher, for `Tuner.restore`, which we never call


class _Scheduler(FIFOScheduler):
    def __init__(self, searcher: _Searcher) -> None:
        super().__init__()
        self.searcher = searcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if not self.searcher.ends(trial.trial_id, read_report(result)):
            return self.CONTINUE
        self.searcher.idle.append(trial)
        return self.NOOP

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        while self.searcher.due:
            tune_controller.stop_trial(self.searcher.due.pop())
        return super().choose_trial_to_run(tune_controller)


def run_trials(proposals: Proposals, mailbox: str, study: str, storage: str) -> None:
    searcher = _Searcher(proposals)
    # A trial only passes messages, and any share of a CPU would cost the workers a whole one.
    # Every node has this resource, and the driver's node cannot be lost while the study goes on.
    resources = tune.PlacementGroupFactory(
        [{f"node:{ray.util.get_node_ip_address()}": 0.001}],
        bundle_label_selector=[{"ray.io/node-id": ray.get_runtime_context().get_node_id()}],
    )
    tune.Tuner(
        tune.with_resources(Trial, resources),
        param_space={"mailbox": mailbox},
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            scheduler=_Scheduler(searcher),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
            trial_name_creator=lambda trial: (
                f"{study} search {trial.config['search']} trial {trial.config['number']}"
            ),
        ),
        run_config=tune.RunConfig(
            name=study,
            storage_path=storage,
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
