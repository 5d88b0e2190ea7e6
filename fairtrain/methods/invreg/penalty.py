"""The penalty on features that behave unevenly across a partition's subsets.

Shapes: B images, P partitions, K subsets.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from fairtrain import distributed
from fairtrain.errors import InputError, suggest
from fairtrain.losses.base import Losses

KINDS = ("irmv1", "rex")
IRM_FACTOR = 0.2  # the released code's, on top of λ


def invariance_penalty(losses: Losses, subsets_PB: Tensor, subsets: int | Sequence[int], kind: str) -> Tensor:
    """R, the mean penalty over partitions, with subset means taken over all workers' images.

    `subsets_PB` holds each image's subset in each partition, or −1 for none. `subsets` is K, for all
    partitions or for each. `kind` is "irmv1" or "rex".
    """
    if kind not in KINDS:
        raise InputError(f'"{kind}" is not a known penalty. {suggest(kind, KINDS)}')
    values_B = losses.slopes if kind == "irmv1" else losses.values
    sizes_P = torch.tensor(subsets)
    members_PKB = subsets_PB[:, None] == torch.arange(int(sizes_P.max()), device=values_B.device)[:, None]
    members_PKB = members_PKB.to(values_B.dtype)
    sums_PK, counts_PK = distributed.total(torch.stack([(members_PKB * values_B).sum(2), members_PKB.sum(2)]))
    counts_PK = counts_PK.detach()
    means_PK = sums_PK / counts_PK.clamp_min(1)
    if kind == "irmv1":
        return IRM_FACTOR * (means_PK.square().sum(1) / sizes_P.to(values_B.device, non_blocking=True)).mean()
    present_PK = counts_PK > 0
    present_P1 = present_PK.sum(1, keepdim=True)
    deviations_PK = (means_PK - means_PK.sum(1, keepdim=True) / present_P1.clamp_min(1)) * present_PK
    return (deviations_PK.square().sum(1, keepdim=True) / (present_P1 - 1).clamp_min(1)).mean()
