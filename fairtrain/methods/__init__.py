"""Training methods. Importing this package registers the built-in ones."""

from fairtrain.methods.base import Method, Run, Step
from fairtrain.methods.baseline import Baseline
from fairtrain.methods.group_margins import GroupMargins
from fairtrain.methods.groupdro import GroupDro
from fairtrain.methods.groups import GroupMethod
from fairtrain.methods.invreg.method import InvReg
from fairtrain.methods.mixfair import MixFair
from fairtrain.methods.mixup import ManifoldMixup, Mixup
from fairtrain.methods.reweight import Reweight
from fairtrain.methods.suppression import Pass
from fairtrain.registry import METHODS

__all__ = [
    "METHODS",
    "Baseline",
    "GroupDro",
    "GroupMargins",
    "GroupMethod",
    "InvReg",
    "ManifoldMixup",
    "Method",
    "MixFair",
    "Mixup",
    "Pass",
    "Reweight",
    "Run",
    "Step",
]
