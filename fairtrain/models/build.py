"""From a model's settings to the network."""

from typing import Any

from fairtrain.models.base import Model
from fairtrain.models.weights import read_weights
from fairtrain.registry import MODELS


def build_model(settings: Any) -> Model:
    """The network, initialised from torch's global generator and then from `settings.weights`, if set."""
    model = MODELS[settings.name](settings)
    if settings.weights is not None:
        shape = ", ".join(f"{key}: {value}" for key, value in settings if key != "weights")
        read_weights(settings.weights).load_into(model, f"the model {{{shape}}}")
    return model
