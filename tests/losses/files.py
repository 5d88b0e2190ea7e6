"""Turning a golden file into the objects that training uses."""

import numpy as np
import pytest
import torch

from fairtrain.losses import LOSSES
from tests.goldens import assert_close, golden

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
        values = {
            field: self.scalar(key) for field, key in (("scale", "s"), ("margin", "m")) if field in fields
        }
        identities, size = self.file["W"].shape
        loss = LOSSES[name](LOSSES.settings(name, **values), size, identities).to(self.dtype)
        weights = {"prototypes": "W", "bias": "bias"}
        loss.load_state_dict({name: self.tensor(weights[name]) for name in loss.state_dict()})
        return loss

    def expect(self, tolerance=0, **got):
        for key, value in got.items():
            assert_close(value, self.file[key], max(tolerance, TOLERANCE[self.dtype]))


def cases(prefix):
    """Run a test on every golden file with the prefix, in both precisions."""
    found = [Case(path, dtype) for path in golden(prefix) for dtype in TOLERANCE]
    ids = [f"{case.name}-{str(case.dtype).removeprefix('torch.')}" for case in found]
    return lambda test: pytest.mark.golden(pytest.mark.parametrize("case", found, ids=ids)(test))
