"""Running a network over a whole set of faces."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from fairtrain import distributed
from fairtrain.data.faceset import FaceSet
from fairtrain.data.loading import batches, inference_batch_size
from fairtrain.data.views import MIRRORED, PLAIN, Views
from fairtrain.frozen import FrozenOutput, has_frozen_output

_SHARED_ROWS = 1 << 16
_AFTER_FROZEN_BATCH = 128


def embed(
    network: nn.Module,
    faces: FaceSet,
    device: torch.device | str,
    mirror: bool = False,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Raw embeddings, held as `dtype` on the CPU; with `mirror`, each plus its mirror image's."""
    return embed_views(network, faces, device, [mirror], dtype)[mirror]


@torch.no_grad()
def embed_views(
    network: Any,
    faces: FaceSet,
    device: torch.device | str,
    mirrors: Collection[bool],
    dtype: torch.dtype = torch.float32,
) -> dict[bool, Tensor]:
    """`embed` for each value of `mirror` that is wanted, in one pass and in evaluation mode.

    Under `torch.distributed` every rank must call this. Each embeds a share, and all get the whole.
    """
    if hasattr(network, "embed_set"):  # it has them already
        return dict(network.embed_set(faces, torch.device(device), mirrors))
    device, size = torch.device(device), network.input_size
    frozen = has_frozen_output(network)
    batch_size = _AFTER_FROZEN_BATCH if frozen else inference_batch_size(size, device)
    rank, workers = distributed.rank(), distributed.workers()
    shares = [range(*ends) for ends in pairwise(len(faces) * part // workers for part in range(workers + 1))]
    mine = shares[rank]
    index_batches = [np.arange(start, min(start + batch_size, mine.stop)) for start in mine[::batch_size]]
    with _evaluating(network, workers):
        # Asking the network for the width also serves a worker whose share is empty.
        width = network(torch.zeros(1, 3, size, size, device=device)).shape[1]
        views = {mirror: torch.empty(len(faces), width, dtype=dtype) for mirror in sorted(mirrors)}
        source = (_from_frozen if frozen else _from_images)(
            network, faces, index_batches, device, any(mirrors)
        )
        for indices, (plain, mirrored) in zip(index_batches, source, strict=True):
            for mirror, view in views.items():
                view[indices[0] : indices[-1] + 1] = (
                    plain + mirrored if mirror and mirrored is not None else plain
                )
    if workers > 1:
        for view, (owner, share) in product(views.values(), enumerate(shares)):
            for start in share[::_SHARED_ROWS]:
                rows = view[start : min(start + _SHARED_ROWS, share.stop)]
                message = rows.to(device)
                dist.broadcast(message, owner)
                rows.copy_(message)
    return views


def _from_images(
    network: Any, faces: FaceSet, index_batches: list[np.ndarray], device: torch.device, both: bool
) -> Iterator[tuple[Tensor, Tensor | None]]:
    for images in batches(faces, index_batches, network.input_size, device):
        yield network(images), network(images.flip(3)) if both else None


def _from_frozen(
    network: Any, faces: FaceSet, index_batches: list[np.ndarray], device: torch.device, both: bool
) -> Iterator[tuple[Tensor, Tensor | None]]:
    output = FrozenOutput(network, faces, device, Views())

    def embedded(indices: np.ndarray, view: int) -> Tensor:
        return network.embed_frozen(output.take(indices, np.full(len(indices), view)))

    for indices in index_batches:
        yield embedded(indices, PLAIN), embedded(indices, MIRRORED) if both else None


@contextmanager
def _evaluating(network: nn.Module, workers: int) -> Iterator[None]:
    """Evaluation mode with rank 0's BatchNorm statistics, so that all shares come from one network."""
    modes = [(module, module.training) for module in network.modules()]
    own = [(buffer, buffer.clone()) for buffer in network.buffers()] if workers > 1 else []
    distributed.adopt_first(*network.buffers())
    network.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training
        for buffer, values in own:
            buffer.copy_(values)
