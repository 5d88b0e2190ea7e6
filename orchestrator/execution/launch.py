"""Running a session on Ray, or in this process."""

import queue
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.execution.cluster import Cluster
from orchestrator.execution.lanes import Inbox
from orchestrator.execution.messages import TrialReport, TrialWanted
from orchestrator.execution.session import Session


def run_on_ray(session: Session, cluster: Cluster) -> None:
    plan = session.plan
    cluster.connect()
    session.observer.started(cluster.dashboard, cluster.token)
    from orchestrator.execution.groups import WorkerGroups, start_thread

    # Ray Train and Tune each want a folder that all nodes share. Nothing in it is of use later.
    storage = cluster.scratch / "storage" if cluster.embedded else plan.store.path("ray", plan.study.name)
    shutil.rmtree(storage, ignore_errors=True)
    if not cluster.embedded:
        runs = plan.runs + plan.sample_runs
        inputs = [
            path
            for run in runs
            for section in vars(run.settings).values()
            for path in _paths(section.model_dump())
        ]
        cluster.check_reach(
            [plan.store.path("studies", plan.study.name), *inputs], {run.shape for run in runs}
        )
    inbox: Inbox = queue.SimpleQueue()
    groups = WorkerGroups(cluster, plan.study, inbox, str(storage))

    def tune() -> None:
        from orchestrator.execution.proposals import Proposals
        from orchestrator.execution.tuning import run_trials

        run_trials(Proposals(plan.searches, inbox.put), groups.board_name, plan.study.name, str(storage))

    if any(search.trials_left for search in plan.searches):
        start_thread(tune, inbox)
    session.run(groups, lambda trial, report: groups.send(trial.mailbox, report), cluster.dashboard)
    groups.close()


def run_inline(session: Session) -> None:
    from orchestrator.execution.inline import InlineLane
    from orchestrator.execution.proposals import Proposals

    inbox: Inbox = queue.SimpleQueue()
    proposals = Proposals(session.plan.searches, inbox.put)
    open_trials: set[str] = set()

    def propose() -> None:
        for trial in proposals.ask():
            open_trials.add(trial.mailbox)
            inbox.put(trial)

    def answer(trial: TrialWanted, report: TrialReport) -> None:
        if trial.mailbox in open_trials and proposals.tell(trial, report):
            open_trials.remove(trial.mailbox)
            propose()

    propose()
    session.run(InlineLane(inbox, session.observer.say), answer, None)


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    ):
        yield from _paths(item)
