"""Networks whose first stages can be frozen."""

from collections.abc import Iterable, Sequence
from itertools import chain, filterfalse
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator
from torch import Tensor, nn

from fairtrain.errors import InputError
from fairtrain.models.base import Model


def _count(value: Any) -> Any:
    if value != "all" and (type(value) is not int or value < 0):
        raise ValueError("must be a number of stages, or all")
    return value


class StagedModel(Model):
    """A backbone of consecutive stages. A subclass defines `stages`, and calls `freeze` once it is built."""

    class Settings(Model.Settings):
        frozen_stages: Annotated[int | Literal["all"], BeforeValidator(_count)] = 0
        """How many of the backbone's first stages are not trained, or `all`. Their BatchNorm is fixed too."""

    settings: Settings
    _frozen_count = 0

    def stages(self) -> Sequence[Sequence[nn.Module]]:
        """The layers of each stage, in the order in which they run."""
        raise NotImplementedError

    def scale_pixels(self, images_B3SS: Tensor) -> Tensor:
        """From RGB in [-1, 1] to what the first stage takes."""
        return images_B3SS

    def parts(self) -> tuple[list[nn.Module], list[nn.Module]]:
        """The frozen modules, and the trained ones. A trained one may lie inside a frozen one."""
        stages, count = self.stages(), self._frozen_count
        return list(chain(*stages[:count])), list(chain(*stages[count:]))

    def freeze(self) -> None:
        self._frozen_count = self.count_frozen(len(self.stages()))
        self.fix_weights()

    def count_frozen(self, stages: int) -> int:
        count = stages if self.settings.frozen_stages == "all" else self.settings.frozen_stages
        if count > stages:
            raise InputError(f"model.frozen_stages is {count}, but the backbone has {stages} stages.")
        return count

    def fix_weights(self) -> None:
        for module in self.frozen_modules():
            for weights in module.parameters(recurse=False):
                weights.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        frozen, trained = self.parts() if self._frozen_count else ((), ())
        for module in frozen:
            module.eval()
        for module in trained:
            module.train(mode)
        return self

    def frozen_modules(self) -> list[nn.Module]:
        frozen, trained = ([inner for module in part for inner in module.modules()] for part in self.parts())
        return list(filterfalse(set(trained).__contains__, frozen))

    @property
    def is_divided(self) -> bool:
        """Whether `encode` is `encode_frozen` and then `encode_trained`. A subclass may have changed that."""
        inherited = all(getattr(type(self), name).__module__.startswith("fairtrain.") for name in _PASSES)
        return self._frozen_count > 0 and inherited

    def encode_frozen(self, images_B3SS: Tensor) -> Tensor:
        return in_turn(self.parts()[0], self.scale_pixels(images_B3SS))

    def encode_trained(self, hidden: Tensor) -> Tensor:
        return in_turn(self.parts()[1], hidden)

    def encode(self, images_B3SS: Tensor) -> Tensor:
        return self.encode_trained(self.encode_frozen(images_B3SS))

    def embed_frozen(self, hidden: Tensor) -> Tensor:
        """The embeddings, given what `encode_frozen` returned."""
        return self.project(self.encode_trained(hidden))

    @classmethod
    def check(cls, settings: Any) -> None:
        if settings.frozen_stages not in (0, "all"):
            cls(settings)


_PASSES = ("encode", "forward")


def in_turn(modules: Iterable[nn.Module], values: Tensor) -> Tensor:
    for module in modules:
        values = module(values)
    return values
