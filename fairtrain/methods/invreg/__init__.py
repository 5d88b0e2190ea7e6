"""INV-REG: "Invariant Feature Regularization for Fair Face Recognition" (ICCV 2023)."""

from fairtrain.methods.invreg.learning import learn_partition
from fairtrain.methods.invreg.penalty import invariance_penalty
from fairtrain.methods.invreg.settings import InvRegSettings

__all__ = ["InvRegSettings", "invariance_penalty", "learn_partition"]
