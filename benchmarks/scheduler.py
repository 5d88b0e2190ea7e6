"""The scheduler with 64 imaginary workers and 2,000 runs: the time of a decision, and of the schedule."""

import gc
import random
from statistics import median

from benchmarks.simulation import imaginary_run, imaginary_study, lower_bound, simulate

WORKERS = 64


def main() -> None:
    gc.disable()  # its pauses come from the simulation's own objects
    studies = {f"Mixed study {seed}": imaginary_study(400, 5, random.Random(seed)) for seed in range(3)}
    studies["One seed, one shared epoch"] = [
        imaginary_run(str(n), 0, [("a", 1), (str(n), 20)]) for n in range(2000)
    ]
    studies["Many seeds"] = imaginary_study(20, 100, random.Random(3))
    for name, runs in studies.items():
        outcome = simulate(runs, WORKERS, random.Random(0))
        assert len(outcome.ended) == len(runs) == 2000
        print(
            f"{name}: a decision takes {1000 * median(outcome.decisions):.3f} ms, and "
            f"{1000 * max(outcome.decisions):.1f} ms at most; "
            f"the schedule is {outcome.makespan / lower_bound(runs, WORKERS):.3f} times its lower bound"
        )


if __name__ == "__main__":
    main()
