"""INV-REG and the all-pairs metrics inside your own PyTorch loop. The "faces" are synthetic vectors."""

import numpy as np
import torch
from torch import nn

from fairtrain.evaluation import People, all_pairs
from fairtrain.losses import LOSSES, ArcFace
from fairtrain.methods.invreg import InvRegSettings, invariance_penalty, learn_partition

EPOCHS, IDENTITIES = 6, 200


def people(count):
    """Eight noisy inputs for each person, their labels, and a group that training never sees."""
    labels = torch.arange(count).repeat_interleave(8)
    groups = labels % 2
    traits = torch.randn(count, 16)[labels] + 0.4 * torch.randn(len(labels), 16) + groups[:, None]
    return torch.cat([traits, 2 * torch.randn(len(labels), 16)], 1), labels, groups


def report(title, network, inputs, labels, groups):
    result = all_pairs(People.of(network(inputs).detach(), labels, groups), fpr=1e-2)
    atpr, spread = result.score("atpr", "Avg").value, result.score("ifpr_std").value
    print(f"{title}: aTPR {atpr:.3f}, iFPR-std {spread:.4f}")


torch.manual_seed(0)
(inputs, labels, _), test = people(IDENTITIES), people(100)
network = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 32))
head = ArcFace(LOSSES.settings("arcface"), embedding_size=32, identities=IDENTITIES)
optimiser = torch.optim.SGD([*network.parameters(), *head.parameters()], lr=0.02, momentum=0.9)
invreg, partitions = InvRegSettings(partitions=2), []
report("Untrained", network, *test)

for epoch in range(EPOCHS):
    for _ in range(invreg.partition_epochs(EPOCHS).count(epoch)):
        random = np.random.default_rng(len(partitions))
        partition, _ = learn_partition(network(inputs).detach(), labels.numpy(), invreg, random, partitions)
        partitions.append(partition)
    for rows in torch.randperm(len(inputs)).split(64):
        losses = head(network(inputs[rows]), labels[rows])
        loss = losses.values.mean()
        if partitions:
            subsets = torch.stack(partitions)[:, labels[rows]]
            penalty = invariance_penalty(losses, subsets, invreg.subsets, invreg.penalty)
            loss = loss + invreg.weight_at(epoch, EPOCHS) * penalty
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

report("Trained", network, *test)
