"""The generated faces and the small network are calibrated together."""

import numpy as np
import torch
from torch.nn.functional import normalize

import fairtrain.losses
import fairtrain.methods
import fairtrain.models  # noqa: F401
from fairtrain.data.settings import GeneratedData
from fairtrain.data.splits import open_splits
from fairtrain.embedding import embed
from fairtrain.registry import LOSSES, METHODS, MODELS
from fairtrain.training.settings import Setup, TrainSettings
from fairtrain.training.trainer import Trainer

CPU = torch.device("cpu")


def tar_by_group(network, faces):
    embeddings, tars = normalize(embed(network, faces, CPU)).numpy(), []
    for group in range(4):
        members = np.flatnonzero(faces.attributes["race"].codes == group)
        first, second = np.triu_indices(len(members), 1)
        scores = (embeddings[members] @ embeddings[members].T)[first, second]
        same = faces.labels[members[first]] == faces.labels[members[second]]
        tars.append(np.mean(scores[same] > np.quantile(scores[~same], 1 - 1e-3)))
    return np.array(tars)


def test_the_baseline_learns_and_shows_the_planted_gap():
    splits = open_splits(GeneratedData(), selects=False)
    setup = Setup(
        MODELS.settings("small"), LOSSES.settings("cosface"), METHODS.settings("baseline"), TrainSettings()
    )
    trainer = Trainer(setup, splits.train, 0, CPU)
    assert tar_by_group(trainer.network, splits.test).max() < 0.2
    for _ in range(setup.train.epochs):
        list(trainer.train_epoch())
    majority, *minorities = tar_by_group(trainer.network, splits.test)
    assert 0.7 < majority < 0.97
    assert 0.4 < np.mean(minorities) < majority - 0.08
