"""Kill a study at random moments, and check that it loses no stored work and ends with the same weights."""

import random
import signal
import tempfile
import time
from pathlib import Path

from benchmarks.timing import arguments
from orchestrator.store import Store
from orchestrator.store.status import run_statuses
from orchestrator.store.versions import sound_versions
from tests.studying import finish, scores, start, wait_until, weights, write_study

STUDY = """
base:
  data: {identities: 100, images: 8}
  train: {epochs: 12, batch_size: 16}
  resources: {checkpoint_minutes: 0.002}
variants:
  Base:
  INV-REG: {method: {name: invreg}, grid: {method.partitions: [1, 3]}}
seeds: [0, 1, 2]
"""


def epochs_stored(results: Path) -> int:
    """The sum over runs of their latest checkpoint's epoch."""
    store = Store(results)
    return sum(
        run.epochs_done for study in sound_versions(store, "study") for run in run_statuses(store, study)
    )


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job passes it on as ignored
    kills, draws = 3 if arguments(__doc__).quick else 20, random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spec, out = write_study(folder, STUDY), folder / "out"
        finish(start("run", spec, "--results", folder / "clean"))
        for kill in range(kills):
            stored, process = epochs_stored(out), start("run", spec, "--results", out)
            if kill % 4:  # the rest strike during start-up
                wait_until(lambda: epochs_stored(out) > stored, process)  # noqa: B023
            time.sleep(draws.uniform(0, 0.6 if kill % 4 else 10))
            seen = epochs_stored(out)
            assert process.poll() is None, "the study ended before it was killed"
            process.send_signal(
                how := draws.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            )
            process.wait()
            time.sleep(0.5)
            assert epochs_stored(out) >= seen
            print(f"{how.name} with {seen} epochs stored", flush=True)
        finish(start("run", spec, "--results", out))
        assert weights(out) == weights(folder / "clean")
        assert scores(out) == scores(folder / "clean")
        print(
            f"After {kills} kills, all weights and scores equal those of an undisturbed study, bit for bit."
        )


if __name__ == "__main__":
    main()
