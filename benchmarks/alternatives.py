"""The other ways to run a sweep, each as a whole command that prints its runs' scores as JSON.

Usage: python -m benchmarks.alternatives pool|ray DATA.npz '[[weight, seed], ...]'
Without data, a run does no work.
"""

import json
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

CORES = len(os.sched_getaffinity(0))


def one_run(data: str, weight: float, seed: int) -> float:
    if not data:
        return 0.0
    from benchmarks.plain_run import plain_run

    return plain_run(data, weight, seed)


def pool(data: str, runs: list[list]) -> list[float]:
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as workers:
        return list(workers.map(one_run, [data] * len(runs), *zip(*runs, strict=True)))


def documented_pattern(data: str, runs: list[list]) -> list[float]:
    """Each Tune trial builds a TorchTrainer, as Ray's guide to tuning with Ray Train has it."""
    import ray
    import ray.train.torch
    from ray import train, tune
    from ray.tune.integration.ray_train import TuneReportCallback

    # With its default of one CPU for each trial, the pattern hangs on a small machine.
    ray.init(address="local", resources={"driver": CORES})
    with tempfile.TemporaryDirectory() as storage:

        def work(config: dict) -> None:
            train.report({"tar": one_run(data, *config["run"])})

        def trial(config: dict) -> None:
            name = tune.get_context().get_trial_id()
            train.torch.TorchTrainer(
                work,
                train_loop_config=config,
                scaling_config=train.ScalingConfig(num_workers=1),
                run_config=train.RunConfig(name=name, storage_path=storage, callbacks=[TuneReportCallback()]),
            ).fit()

        results = tune.Tuner(
            tune.with_resources(trial, {"cpu": 0, "driver": 1}),
            param_space={"run": tune.grid_search(runs)},
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
        return [result.metrics["tar"] for result in results]


if __name__ == "__main__":
    way = {"pool": pool, "ray": documented_pattern}[sys.argv[1]]
    print("scores", json.dumps(way(sys.argv[2], json.loads(sys.argv[3]))))
