""" "CurricularFace: Adaptive Curriculum Learning Loss for Deep Face Recognition" (CVPR 2020)."""

import torch
from pydantic import Field
from torch import Tensor

from fairtrain import distributed
from fairtrain.losses.head import Negatives
from fairtrain.losses.margins import ArcFace, turned
from fairtrain.registry import LOSSES


def _reweighted(cosines_TB: Tensor, hard_above_B: Tensor, progress_B: Tensor) -> Tensor:
    return torch.where(cosines_TB > hard_above_B, cosines_TB * (progress_B + cosines_TB), cosines_TB)


@LOSSES.register("curricularface")
class CurricularFace(ArcFace):
    """ArcFace whose hard negatives count for little at first, and for more as training goes on."""

    class Settings(ArcFace.Settings):
        margin: float = Field(0.5, ge=0, le=1.5)
        """m, in radians."""
        rate: float = Field(0.01, gt=0, le=1)
        """The weight of a batch in t, the running mean of the targets' cosines."""

    settings: Settings
    progress: Tensor

    def __init__(self, settings: Settings, embedding_size: int, identities: int) -> None:
        super().__init__(settings, embedding_size, identities)
        self.register_buffer("progress", torch.tensor(0.0))

    def observe(self, embeddings_BD: Tensor, labels_B: Tensor) -> None:
        cosines = distributed.concatenate(self.own_cosines(embeddings_BD, labels_B))
        self.track(self.progress, cosines.mean(), self.settings.rate)

    def negatives(self, embeddings_BD: Tensor, labels_B: Tensor) -> Negatives:
        hard_above_B = turned(self.own_cosines(embeddings_BD, labels_B), self.settings.margin)
        return Negatives(_reweighted, (hard_above_B, self.progress.repeat(len(labels_B))))
