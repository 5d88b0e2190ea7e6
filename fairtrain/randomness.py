"""Random streams that are separate by purpose, so that one kind of draw never shifts another."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def stream(seed: int, purpose: str, *position: int) -> np.random.Generator:
    """The stream for one purpose at one position, such as an epoch. It has no state to save."""
    key = (zlib.crc32(purpose.encode()), *position)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def seed_torch(random: np.random.Generator, device: torch.device) -> None:
    """Seed the global generator that dropout on `device` draws from."""
    generator = (
        torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    )
    generator.manual_seed(int(random.integers(2**63)))


@contextmanager
def initialising(random: np.random.Generator) -> Iterator[None]:
    """Modules built inside, on the CPU, take their weights from `random`. The global stream is kept."""
    with torch.random.fork_rng(devices=[]):
        seed_torch(random, torch.device("cpu"))
        yield
