"""A start for partition learning that follows the directions in which identities differ most.

Shapes: M images, C identities, D projection size, K subsets.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize


def _sums(values: Tensor, owners: Tensor) -> Tensor:
    return values.new_zeros(int(owners.max()) + 1, values.shape[1]).index_add_(0, owners, values)


def principal_start(
    units_MD: Tensor, labels_M: np.ndarray, subsets: int, earlier: Iterable[Tensor]
) -> Tensor:
    """Logits (C×K) that spread the identity means' K − 1 leading directions evenly over the subsets."""
    means_CD = normalize(_sums(units_MD, torch.tensor(labels_M, device=units_MD.device))).cpu().double()
    means_CD -= means_CD.mean(0)
    # An earlier partition's directions are those along which its subsets' centres differ.
    taken = [_sums(means_CD, partition_C.cpu()) for partition_C in earlier]
    if taken:
        directions = torch.cat(taken)
        means_CD -= means_CD @ torch.linalg.pinv(directions, rtol=1e-6) @ directions
    leading = torch.linalg.eigh(means_CD.T @ means_CD).eigenvectors[:, 1 - subsets :]
    scores = means_CD @ leading
    corners = torch.linalg.eigh(torch.eye(subsets).double() - 1 / subsets).eigenvectors[:, 1:]  # of a simplex
    return (scores / scores.std(0).clamp_min(1e-12) @ corners.T).float()
