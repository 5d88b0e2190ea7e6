"""Finding and comparing the reference numbers."""

import os
from pathlib import Path

import numpy as np

GOLDEN = Path(os.environ.get("GOLDEN_DIR", Path(__file__).parent / "golden"))


def golden(prefix):
    """Every golden file or folder whose name starts with `prefix`."""
    return sorted(GOLDEN.glob(f"{prefix}*"))


def assert_close(got, want, tolerance):
    got = np.asarray(got.detach() if hasattr(got, "detach") else got, dtype=float)
    assert got.shape == np.shape(want)
    assert np.abs(got - want).max() <= tolerance * np.abs(want).max()
