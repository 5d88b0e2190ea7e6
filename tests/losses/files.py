"""Turning a golden file into the objects that training uses."""

import numpy as np
import pytest
import torch

from fairtrain.losses import LOSSES
from tests.goldens import assert_close, golden

STATE = {"norm_mean": "mean", "norm_std": "std", "progress": "t"}
TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-4}


class Case:
    def __init__(self, path, dtype):
        self.name, self.file, self.dtype = path.stem, np.load(path), dtype

    def scalar(self, key):
        return self.file[key].item()

    def tensor(self, key):
        """Floats in the case's precision and with a gradient, and anything else as int64."""
        values = torch.from_numpy(self.file[key])
        return values.to(self.dtype).requires_grad_() if values.is_floating_point() else values.long()

    def loss(self, name):
        fields = LOSSES[name].Settings.model_fields
        keys = {"scale": "s", "margin": "m", "concentration": "h", "rate": "rate", "weight": "lambda_g"}
        values = {field: self.scalar(key) for field, key in keys.items() if field in fields}
        if name == "magface":
            values |= {
                field: (self.scalar(f"l_{end}"), self.scalar(f"u_{end}"))
                for field, end in (("norms", "a"), ("margins", "m"))
            }
        identities, size = self.file["W"].shape
        loss = LOSSES[name](LOSSES.settings(name, **values), size, identities).to(self.dtype)
        stored = {"prototypes": "W", "bias": "bias"} | {own: f"{key}_before" for own, key in STATE.items()}
        loss.load_state_dict({name: self.tensor(stored[name]) for name in loss.state_dict()})
        if "margins" in self.file:
            loss.draw = lambda _: self.tensor("margins").detach()
        return loss

    def expect(self, tolerance=0, **got):
        for key, value in got.items():
            assert_close(value, self.file[key], max(tolerance, TOLERANCE[self.dtype]))


def cases(prefix):
    """Run a test on every golden file with the prefix, in both precisions."""
    found = [Case(path, dtype) for path in golden(prefix) for dtype in TOLERANCE]
    ids = [f"{case.name}-{str(case.dtype).removeprefix('torch.')}" for case in found]
    return lambda test: pytest.mark.golden(pytest.mark.parametrize("case", found, ids=ids)(test))
