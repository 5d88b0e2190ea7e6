"""What every benchmark shares: interleaved timing, and one line of output per comparison."""

import argparse
import time
from collections.abc import Callable


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that the benchmark works")
    return parser.parse_args()


def best_seconds(*work: Callable[[], object], repeats: int = 3, device: str = "cpu") -> list[float]:
    """The shortest time of each function. They take turns, so that a busy moment favours none."""
    best = [float("inf")] * len(work)
    for _ in range(repeats):
        for index, function in enumerate(work):
            start = time.perf_counter()
            function()
            if device != "cpu":
                import torch

                torch.cuda.synchronize()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def compare(work: str, ours: float, baseline_name: str, baseline: float, unit: str = "s") -> None:
    """Print a ratio that is above 1 when we need less than the baseline."""
    print(
        f"{work}: {ours:.3g} {unit}; {baseline_name}: {baseline:.3g} {unit}; {baseline / ours:.2f}x",
        flush=True,
    )
