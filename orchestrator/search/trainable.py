"""A Tune trial. Each step has the study's workers train it further, and returns its validation metrics."""

from dataclasses import asdict
from typing import Any

import ray
from ray import tune

from orchestrator.messages import SESSION, Failure, TrialReport, TrialStep


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.mailbox = ray.get_actor(config["mailbox"])
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.request = TrialStep(**{key: value for key, value in new_config.items() if key != "mailbox"})
        return True

    def step(self) -> dict[str, Any]:
        self.mailbox.send.remote(SESSION, self.request)
        return asdict(ray.get(self.mailbox.next.remote(self.request.name)))


def read_report(result: dict[str, Any]) -> TrialReport:
    """From a result as Tune passes it to a scheduler, with nested keys joined by slashes."""
    failure = {
        key.removeprefix("failure/"): value for key, value in result.items() if key.startswith("failure/")
    }
    fields = (result[key] for key in ("epoch", "values", "constraints", "final"))
    return TrialReport(*fields, failure=Failure(**failure) if failure else None)  # type: ignore[misc]
