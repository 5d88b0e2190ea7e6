"""Ray Tune's side of a search: it starts the trials that Optuna proposes, and stops those it prunes."""

from collections import deque
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from orchestrator.execution.messages import Failure, TrialReport, TrialWanted
from orchestrator.execution.proposals import Proposals
from orchestrator.execution.tune_trial import Trial, read_report


class _Searcher(tune.search.Searcher):
    def __init__(self, proposals: Proposals) -> None:
        super().__init__()
        self.proposals = proposals
        self._waiting: deque[TrialWanted] = deque()
        self._open: dict[str, TrialWanted] = {}

    def suggest(self, trial_id: str) -> Any:
        self._waiting += self.proposals.ask()
        if not self._waiting:
            return self.FINISHED if self.proposals.finished else None
        self._open[trial_id] = self._waiting.popleft()
        return vars(self._open[trial_id])

    def ends(self, trial_id: str, report: TrialReport) -> bool:
        if trial_id in self._open and self.proposals.tell(self._open[trial_id], report):
            del self._open[trial_id]
        return trial_id not in self._open

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        lost = TrialReport(0, [], [], True, Failure("Ray Tune lost the trial's process."))
        self.ends(trial_id, lost if error or not result else read_report(result))

    def save(self, checkpoint_path: str) -> None:
        """The store is a search's record, so Tune keeps none."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune also pickles its searcher, for `Tuner.restore`, which we never call


class _Pruner(FIFOScheduler):
    def __init__(self, searcher: _Searcher) -> None:
        super().__init__()
        self.searcher = searcher

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        # Tune ends an idle trial process unless a trial is pending. Between batches none is, and each new
        # process would cost seconds. It keeps no more than it ever had at once.
        tune_controller._actor_cache.increase_max(trial.placement_group_factory)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.STOP if self.searcher.ends(trial.trial_id, read_report(result)) else self.CONTINUE


def run_trials(proposals: Proposals, board_name: str, name: str, storage: str) -> None:
    searcher = _Searcher(proposals)
    # A trial only passes messages, and any share of a CPU would cost the workers a whole one.
    # Every cluster has this resource, and it keeps the trials on the driver's node.
    node = f"node:{ray.util.get_node_ip_address()}"
    tune.Tuner(
        tune.with_resources(Trial, tune.PlacementGroupFactory([{node: 0.001}])),
        param_space={"board": board_name},
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            scheduler=_Pruner(searcher),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
            trial_name_creator=lambda trial: (
                f"{name} search {trial.config['search']} trial {trial.config['number']}"
            ),
        ),
        run_config=tune.RunConfig(
            name=name,
            storage_path=storage,
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
