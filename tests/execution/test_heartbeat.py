"""Which kinds of slowness a worker reports as work. Each is watched over four looks, on a made-up clock."""

from types import SimpleNamespace

import pytest

from orchestrator.worker import heartbeat


@pytest.mark.parametrize(
    ("doing", "beats"),
    [
        ({}, 0),
        ({"ticks": True}, 4),
        ({"storage": True}, 4),
        ({"busy": True}, 4),
        ({"busy": True, "between_steps": True}, 3),
    ],
    ids=["asleep", "slow batches", "a slow bucket", "scoring or learning a partition", "an endless step"],
)
def test_only_work_beats(monkeypatch, doing, beats):
    clock, heard = [0], []
    monkeypatch.setattr(heartbeat, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(heartbeat, "_processor_seconds", lambda: clock[0] * doing.get("busy", 0.02))
    pulse = heartbeat.Pulse(heard.append, stall_seconds=2)
    pulse.between_steps, pulse._waiting = doing.get("between_steps", False), doing.get("storage", 0)

    def wait(seconds):
        clock[0] += 10
        if doing.get("ticks"):
            pulse.tick()
        return clock[0] > 40

    monkeypatch.setattr(pulse._ended, "wait", wait)
    with pulse:
        pass
    assert len(heard) == beats
