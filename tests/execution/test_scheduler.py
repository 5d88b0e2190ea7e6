"""The scheduler alone, with imaginary workers."""

import random
import sys
from dataclasses import replace

import pytest

from benchmarks.simulation import imaginary_run, imaginary_study, lower_bound, simulate
from orchestrator.execution.scheduler import Scheduler
from orchestrator.messages import Failure, Finished, Heartbeat, Lost, Stored
from orchestrator.plan.capacity import Scaling
from orchestrator.plan.segments import missing_segments
from orchestrator.store.index import Index

BRANCHES = [imaginary_run(name, 0, [("shared", 2), (name, 3)]) for name in "abc"]


def scheduler_of(runs, stored=(), workers=("one", "two")):
    scheduler = Scheduler(Index(stored), [0])
    scheduler.add(missing_segments(runs, scheduler.index))
    scheduler.workers |= dict.fromkeys(workers, Scaling())
    return scheduler


@pytest.mark.parametrize("seed", range(20))
def test_lost_workers_and_late_messages_cost_no_saved_epoch(seed):
    draws = random.Random(seed)
    runs = imaginary_study(30, 3, draws)
    outcome = simulate(runs, draws.choice([1, 5, 64]), draws, loss_rate=0.015, delay=draws.choice([0.5, 20]))
    assert outcome.losses
    assert sorted((run.label, failure) for run, failure in outcome.ended) == sorted(
        (run.label, None) for run in runs
    )
    assert outcome.trained == dict.fromkeys({key for run in runs for key in run.keys[1:]}, 1)


def test_the_schedule_is_near_its_lower_bound():
    runs = imaginary_study(400, 5, random.Random(7))
    assert simulate(runs, 64, random.Random(0)).makespan < 1.05 * lower_bound(runs, 64)


def test_rows_that_wait_for_one_epoch_cost_no_file_call():
    runs = [imaginary_run(str(row), 0, [("shared", 1), (str(row), 3)]) for row in range(200)]
    scheduler, called = scheduler_of(runs, workers=map(str, range(64))), set()
    sys.setprofile(lambda frame, event, function: event == "c_call" and called.add(function.__module__))
    try:
        assigned = [len(list(scheduler.assign(now))) for now in range(3)]
    finally:
        sys.setprofile(None)
    assert assigned == [1, 0, 0]
    assert called and not called & {"posix", "io", "_io", "fcntl", "_socket"}


@pytest.mark.parametrize("diverged", [True, False])
def test_a_shared_epoch_dooms_its_followers_only_if_it_diverges(diverged):
    scheduler = scheduler_of(BRANCHES)
    ((worker, _),) = scheduler.assign(0)
    scheduler.handle(Finished(worker, Failure("", "", diverged=diverged)), 1)
    assert [run.name for run, _ in scheduler.ended] == list("abc" if diverged else "a")
    assert [each.title for _, each in scheduler.assign(1)] == ["b / seed 0 / epochs 1-2"] * (not diverged)


def test_a_rolling_checkpoint_is_kept_before_runs_branch_from_it():
    scheduler = scheduler_of(BRANCHES, [f"checkpoints/{BRANCHES[0].keys[2]}.rolling"])
    assert [(each.start, each.segment.end) for _, each in scheduler.assign(0)] == [(2, 2)]


def test_a_run_fails_when_its_worker_keeps_dying_with_nothing_new_saved():
    scheduler = scheduler_of(BRANCHES[:1], workers=())
    for attempt, saves in enumerate([False, False, True, True, True]):
        assert not scheduler.ended
        scheduler.workers[str(attempt)] = Scaling()
        ((worker, _),) = scheduler.assign(0)
        if saves:
            scheduler.handle(Stored(worker, {f"checkpoints/{BRANCHES[0].keys[1]}.rolling": None}), 0)
        scheduler.handle(Lost((worker,), "out of memory"), 0)
    assert "died 3 times. Ray says: out of memory" in scheduler.ended[0][1].reason


def test_silence_ends_a_run_and_slowness_does_not():
    scheduler = scheduler_of([imaginary_run(name, 0, [(name, 3)]) for name in "ab"])
    slow, stalled = (worker for worker, _ in scheduler.assign(0))
    killed = []
    for now in range(100, 100_000, 100):
        scheduler.handle(Heartbeat(slow), now)
        killed += scheduler.end_stalls(now)
    assert (killed, list(scheduler.running)) == ([stalled], [slow])
    assert "stalled" in scheduler.ended[0][1].reason


def test_workers_that_only_wait_make_room_for_those_that_they_wait_for():
    first, second = replace(BRANCHES[0], scaling=Scaling(cpus=2)), BRANCHES[1]
    assert +scheduler_of([first, second]).demand({}) == {Scaling(cpus=2): 1}
