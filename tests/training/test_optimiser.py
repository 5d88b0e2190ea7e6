import copy

import pytest
import torch
from torch import nn

from fairtrain.training import optimiser
from fairtrain.training.optimiser import Optimiser
from fairtrain.training.settings import TrainSettings

CPU = torch.device("cpu")


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 2), nn.Flatten(), nn.Linear(16, 5)).to(
        memory_format=torch.channels_last
    )


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_updates_match_pytorchs_optimiser_and_scaler(monkeypatch, precision):
    monkeypatch.setattr(optimiser, "GROWTH_STEPS", 2)
    ours = network()
    theirs, images = copy.deepcopy(ours), torch.randn(6, 3, 3, 3)
    own = Optimiser(TrainSettings(precision=precision, clip_norm=0.1, weight_decay=0.01), ours, ours[0], CPU)
    sgd = torch.optim.SGD(theirs.parameters(), 0.05, 0.9, weight_decay=0.01)
    scaler = torch.amp.GradScaler("cpu", growth_interval=2, enabled=precision == "float16")
    overflow = torch.inf if precision == "float16" else 1
    for factor in overflow, 1, 1, 1, overflow, 1, 1, 1, 1:
        own.backward(factor * ours(images).square().mean())
        own.update(0.05)
        sgd.zero_grad()
        scaler.scale(factor * theirs(images).square().mean()).backward()
        scaler.unscale_(sgd)
        nn.utils.clip_grad_norm_(theirs[0].parameters(), 0.1)
        scaler.step(sgd)
        scaler.update()
        assert own.state_dict()["scale"] == scaler.get_scale()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_scaler_does_not_skip_for_ever():
    model = network()
    own = Optimiser(TrainSettings(precision="float16"), model, model, CPU)
    for _ in range(17):
        assert model[0].weight.isfinite().all()
        own.backward(torch.nan * model(torch.ones(1, 3, 3, 3)).sum())
        own.update(0.1)
    assert model[0].weight.isnan().all()
