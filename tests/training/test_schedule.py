import json

import pytest

from fairtrain.errors import InputError
from fairtrain.losses import LOSSES
from fairtrain.methods import METHODS
from fairtrain.methods.invreg import InvRegSettings
from fairtrain.training.schedule import (
    check,
    first_fully_active,
    fork_epochs,
    method_influence,
    uses_attributes,
)
from tests.training.runs import faces, setup

TEN = {"epochs": 10}


def first_difference(first, second):
    influences = (
        json.loads(json.dumps(method_influence(setup(train=TEN, **one)))) for one in (first, second)
    )
    return next((epoch for epoch, (a, b) in enumerate(zip(*influences, strict=False)) if a != b), None)


@pytest.mark.parametrize(
    ("first", "second", "epoch"),
    [
        ({"partitions": 1}, {"partitions": 2}, 5),
        ({"partitions": 2}, {"partitions": 3}, 8),
        ({"partitions": 3}, {"partitions": 4}, 9),
        ({"keep": "latest"}, {}, 5),
        ({"weight": 0.1}, {}, 1),
        ({"weight_growth": 1}, {}, 1),
        ({"penalty": "rex"}, {}, 1),
        ({"subsets": 3}, {}, 1),
        ({"subsets": 1}, {"subsets": 1, "source": "random"}, None),
        ({"subsets": 1}, {"source": "attributes"}, 1),
        ({"source": "random"}, {}, 1),
        (
            {"source": "attributes", "attributes": ["race"]},
            {"source": "attributes", "attributes": ["gender"]},
            1,
        ),
        ({"partition_weight": 0.3}, {}, 1),
        ({"partition_penalty": "irmv1"}, {}, 1),
        ({"partition_batch_size": 64}, {}, 1),
        ({"start": "principal"}, {}, 1),
        ({"source": "random", "partition_batch_size": 64}, {"source": "random"}, None),
    ],
)
def test_invreg_runs_are_one_until_their_settings_act(first, second, epoch):
    assert first_difference({"method": "invreg", **first}, {"method": "invreg", **second}) == epoch


@pytest.mark.parametrize(
    ("other", "epoch"),
    [
        ({"method": "invreg"}, 1),
        ({"method": "invreg", "weight": 0}, None),
        ({"method": "invreg", "subsets": 1, "penalty": "rex"}, None),
        ({"method": "mixfair"}, 0),
        ({"method": "pass"}, None),
    ],
)
def test_where_methods_leave_the_baseline(other, epoch):
    assert first_difference({}, other) == epoch


def test_pass_acts_in_one_more_epoch_at_the_end():
    run = setup("pass", train={"extra_epochs": 1})
    assert [influence is not None for influence in method_influence(run)] == [False] * 4 + [True]
    assert first_fully_active(run) == 5 and uses_attributes(run)


def test_extra_epochs_move_no_schedule():
    short, long = (setup("invreg", train={"epochs": 21, "extra_epochs": extra}) for extra in (0, 2))
    assert method_influence(long)[:21] == method_influence(short)
    assert fork_epochs(long) == {1, 11, 17, 20, 21, 23}


def test_forks_reach_the_next_unused_partition():
    assert fork_epochs(setup(train=TEN)) == {1, 10}
    assert fork_epochs(setup("invreg", train=TEN, partitions=1)) == {1, 5, 10}
    assert first_fully_active(setup("invreg", train=TEN)) == 9


def test_the_published_schedule():
    settings = InvRegSettings(partitions=4)
    assert settings.partition_epochs(21) == [1, 11, 17, 20]
    assert settings.partition_epochs(10) == [1, 5, 8, 9]
    assert InvRegSettings(partitions=5).partition_epochs(21) == [1, 5, 10, 15, 20]
    assert [settings.weight_at(epoch, 21) for epoch in (1, 20)] == pytest.approx([0.0354, 0.182], rel=2e-3)


@pytest.mark.parametrize(("registry", "name"), [(kind, name) for kind in (LOSSES, METHODS) for name in kind])
def test_settings_round_trip(registry, name):
    settings = registry.settings(name)
    assert registry.settings(**settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("run", "data", "workers", "message"),
    [
        (setup(), faces(7, 3), 1, "only 7 images"),
        (setup(), faces(9, 1), 1, "at least 2 identities"),
        (setup(), None, 3, "3 workers cannot share"),
        (setup(), None, 8, "BatchNorm needs 2 images"),
        (setup("invreg", "softmax"), None, 1, "Use a margin loss"),
        (setup("mixfair", "arcface"), None, 1, "Set loss.name to cosface"),
        (setup("invreg", train={"epochs": 1}), None, 1, "at least 2"),
        (setup("invreg"), faces(9, 9), 1, "two or more images"),
        (setup("invreg", subsets=12), faces(), 1, "only 11 training identities"),
        (setup("invreg", source="attributes", attributes=["rase"]), faces(), 1, 'Did you mean "race"'),
        (setup("invreg", source="attributes"), faces(attributes=False), 1, "data.attributes"),
        (setup("pass"), faces(attributes=False), 1, "data.attributes"),
    ],
)
def test_runs_that_cannot_train_are_refused(run, data, workers, message):
    with pytest.raises(InputError, match=message):
        check(run, data, workers)
