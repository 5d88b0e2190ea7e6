"""Embedding networks. Importing this package registers the built-in ones."""

from fairtrain.models import iresnet, small
from fairtrain.models.base import Model
from fairtrain.models.build import build_model
from fairtrain.models.heads import HeadedModel

__all__ = ["HeadedModel", "Model", "build_model", "iresnet", "small"]
