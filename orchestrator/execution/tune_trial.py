"""A Tune trial: it asks the engine for its runs, and reports their validation metrics by epoch."""

from collections import deque
from dataclasses import asdict
from typing import Any

import ray
from ray import tune

from orchestrator.execution.messages import ENGINE, Failure, TrialReport, TrialWanted


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.board = ray.get_actor(config["board"])
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.wanted = TrialWanted(new_config["search"], new_config["number"], new_config["point"])
        self.reports: deque[TrialReport] = deque()
        ray.get(self.board.send.remote([(ENGINE, self.wanted)]))
        return True

    def step(self) -> dict[str, Any]:
        if not self.reports:
            self.reports += ray.get(self.board.receive.remote(self.wanted.mailbox))
        report = self.reports.popleft()
        return asdict(report) | {"done": report.final}


def read_report(result: dict[str, Any]) -> TrialReport:
    failure = Failure(**result["failure"]) if result.get("failure") else None
    return TrialReport(result["epoch"], result["values"], result["constraints"], result["final"], failure)
