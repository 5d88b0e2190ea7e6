from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from fairtrain.data.augmentation import augment
from fairtrain.data.faceset import Attribute
from fairtrain.data.sampling import draw_epoch
from fairtrain.errors import InputError
from fairtrain.training.batches import epoch_batches
from fairtrain.training.schedule import check
from fairtrain.training.settings import AUGMENTATIONS, TrainSettings
from tests.training.runs import faces, setup, train, trainer

CPU = torch.device("cpu")
IMAGES = torch.rand(200, 3, 20, 20, generator=torch.Generator().manual_seed(0)) * 1.6 - 0.8


def augmented(images, **chances):
    return augment(
        images.clone(), chances, lambda _, count: np.random.default_rng(0).random((200, count))[: len(images)]
    )


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_an_augmentation_changes_its_share_of_images_each_by_its_own_draws(name):
    images = augmented(IMAGES, **{name: 0.3})
    changed = (images - IMAGES).flatten(1).abs().amax(1) > 1e-4
    assert 0.1 < changed.float().mean() < 0.38
    assert images.shape == IMAGES.shape and images.abs().max() <= 1
    torch.testing.assert_close(augmented(IMAGES[:7], **{name: 0.3}), images[:7])


def test_a_crop_blackens_all_but_a_rectangle_and_moves_nothing():
    images = augmented(IMAGES, crop=1)
    inside = (images > -1).all(1)
    torch.testing.assert_close(images.movedim(1, 3)[inside], IMAGES.movedim(1, 3)[inside])
    heights, widths = inside.any(2).sum(1), inside.any(1).sum(1)
    assert torch.equal(heights * widths, inside.sum((1, 2)))
    area, ratio = heights * widths / 400, widths / heights
    assert 0.18 < area.min() < 0.25 and area.max() > 0.94 and abs(area.mean() - 0.6) < 0.04
    assert 0.69 < ratio.min() < 0.8 and 1.25 < ratio.max() < 1.45


def test_photometric_changes_scale_brightness_and_leave_grey_grey():
    images = (augmented(torch.full((200, 3, 4, 4), -0.2), photometric=1) + 1) / 2
    assert images.std(1).max() < 1e-5
    assert 0.5 <= (images / 0.4).min() < 0.55 and 1.45 < (images / 0.4).max() <= 1.5


def skewed():
    """Group a has one person with 2 images. Group b has one with 2, and one with 6."""
    labels = np.repeat([0, 1, 2], [2, 2, 6])
    return replace(faces(10, 3), labels=labels, attributes={"race": Attribute.of(list("aabbbbbbbb"))})


@pytest.mark.parametrize(
    ("sampler", "shares"),
    [
        ("shuffle", [0.2, 0.2, 0.6]),
        ("groups", [0.5, 0.125, 0.375]),
        ("identities", [1 / 3, 1 / 3, 1 / 3]),
        ("groups_and_identities", [0.5, 0.25, 0.25]),
    ],
)
def test_a_sampler_gives_each_person_their_share(sampler, shares):
    drawn = skewed().labels[draw_epoch(skewed(), sampler, 20_000, np.random.default_rng(0))]
    assert np.bincount(drawn) / len(drawn) == pytest.approx(shares, abs=0.012)


def test_balancing_groups_needs_everyones_group():
    run = setup(train={"sampler": "groups"})
    with pytest.raises(InputError, match="no groups"):
        check(run, faces(attributes=False), 1)
    unknown = replace(skewed(), attributes={"race": Attribute.of(["", "", *"aabbbbbb"])})
    with pytest.raises(InputError, match='1 training identities have no "race"'):
        check(run, unknown, 1)


@pytest.mark.parametrize("views", [0, 3])
def test_batches_are_the_same_on_any_number_of_workers_and_parts(views):
    model, chances = trainer().model, dict.fromkeys(AUGMENTATIONS, 0.4)

    def images(workers, accumulate, seed=0):
        settings = TrainSettings(
            batch_size=8, accumulate=accumulate, sampler="groups", views=views, **chances
        )
        shares = []
        for rank in range(workers):
            with mock.patch.multiple(
                "fairtrain.distributed", workers=lambda: workers, rank=lambda rank=rank: rank
            ):
                steps = epoch_batches(faces(), settings, model, CPU, seed, 1, 1)
                shares.append(torch.stack([torch.cat([part.images() for part in parts]) for parts in steps]))
        return torch.cat(shares, 1)

    torch.testing.assert_close(images(2, 2), images(1, 1))
    assert not torch.allclose(images(1, 1, seed=1), images(1, 1))


def test_a_small_set_is_repeated_to_fill_the_least_steps():
    assert len(list(trainer(train={"batch_size": 40, "min_steps": 3}).train_epoch())) == 3
    assert set(np.bincount(draw_epoch(faces(), "shuffle", 120, np.random.default_rng(0)))) == {3, 4}


def test_a_method_sees_the_groups_only_if_its_key_covers_them(monkeypatch):
    def run():
        made, seen = trainer("mixfair"), []
        made.method.objective = lambda step: (
            seen.append((step.labels, step.groups, step.group_names)),
            step.classify().values.mean(),
        )[1]
        train(made, 1)
        return seen

    with pytest.raises(InputError, match="reads_attributes"):
        run()
    monkeypatch.setattr("fairtrain.methods.MixFair.reads_attributes", True)
    for labels, groups, names in run():
        assert torch.equal(groups, labels % 3) and names == ("a", "b", "c")
