"""Classification losses. Importing this package registers the built-in ones."""

from fairtrain.losses.adaface import AdaFace
from fairtrain.losses.base import Loss, Losses, MarginLoss
from fairtrain.losses.cifp import CifpArcFace, CifpCosFace
from fairtrain.losses.curricularface import CurricularFace
from fairtrain.losses.elasticface import ElasticArcFace, ElasticCosFace
from fairtrain.losses.head import Negatives
from fairtrain.losses.magface import MagFace
from fairtrain.losses.margins import ArcFace, CosFace, NormSoftmax
from fairtrain.losses.softmax import Softmax
from fairtrain.registry import LOSSES

__all__ = [
    "LOSSES",
    "AdaFace",
    "ArcFace",
    "CifpArcFace",
    "CifpCosFace",
    "CosFace",
    "CurricularFace",
    "ElasticArcFace",
    "ElasticCosFace",
    "Loss",
    "Losses",
    "MagFace",
    "MarginLoss",
    "Negatives",
    "NormSoftmax",
    "Softmax",
]
