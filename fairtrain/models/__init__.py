"""Embedding networks. Importing this package registers the built-in ones."""

from fairtrain.models import backbones, iresnet, mobilefacenet, small
from fairtrain.models.base import Model
from fairtrain.models.build import build_model
from fairtrain.models.heads import HeadedModel
from fairtrain.models.staged import StagedModel

__all__ = [
    "HeadedModel",
    "Model",
    "StagedModel",
    "backbones",
    "build_model",
    "iresnet",
    "mobilefacenet",
    "small",
]
