"""Classification losses. Importing this package registers the built-in ones."""

from fairtrain.losses.base import Loss, Losses, MarginLoss
from fairtrain.losses.cifp import CifpArcFace, CifpCosFace
from fairtrain.losses.margins import ArcFace, CosFace, NormSoftmax
from fairtrain.losses.softmax import Softmax
from fairtrain.registry import LOSSES

__all__ = [
    "LOSSES",
    "ArcFace",
    "CifpArcFace",
    "CifpCosFace",
    "CosFace",
    "Loss",
    "Losses",
    "MarginLoss",
    "NormSoftmax",
    "Softmax",
]
