"""From a model's settings to the network."""

from typing import Any

from fairtrain.models.base import Model
from fairtrain.models.weights import read_weights
from fairtrain.registry import MODELS


def build_model(settings: Any) -> Model:
    """The network, initialised from torch's global generator and then from any weights that it names."""
    if file := settings.pretrained_file():
        settings = settings.model_copy(update={"pretrained": file})
    model = MODELS[settings.name](settings)
    if settings.weights is not None:
        shape = ", ".join(f"{key}: {value}" for key, value in settings if key not in settings.starting_point)
        read_weights(settings.weights).load_into(model, f"the model {{{shape}}}")
    return model


def build_blank(settings: Any) -> Model:
    """The network for a state that is about to be loaded. No file is read."""
    fields = type(settings).model_fields
    defaults = {key: fields[key].default for key in settings.starting_point}
    return MODELS[settings.name](settings.model_copy(update=defaults))
