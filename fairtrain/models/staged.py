"""Networks whose first stages can be frozen."""

from collections.abc import Iterable, Sequence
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
    _frozen: Sequence[nn.Module] = ()
    _trained: Sequence[nn.Module] = ()

    def stages(self) -> Sequence[Sequence[nn.Module]]:
        """The layers of each stage, in the order in which they run."""
        raise NotImplementedError

    def scale_pixels(self, images_B3SS: Tensor) -> Tensor:
        """From RGB in [-1, 1] to what the first stage takes."""
        return images_B3SS

    def freeze(self) -> None:
        stages = self.stages()
        count = self.count_frozen(len(stages))
        frozen, trained = (
            [each for stage in part for each in stage] for part in (stages[:count], stages[count:])
        )
        self.divide(frozen, trained)

    def count_frozen(self, stages: int) -> int:
        count = stages if self.settings.frozen_stages == "all" else self.settings.frozen_stages
        if count > stages:
            raise InputError(f"model.frozen_stages is {count}, but the backbone has {stages} stages.")
        return count

    def divide(self, frozen: list[nn.Module], trained: list[nn.Module]) -> None:
        """Freeze some modules, apart from any trained ones that lie inside them."""
        self._frozen, self._trained = frozen, trained
        learned = {weights for module in trained for weights in module.parameters()}
        for weights in {weights for module in frozen for weights in module.parameters()} - learned:
            weights.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.eval()
        for module in self._trained if self._frozen else ():
            module.train(mode)
        return self

    def frozen_modules(self) -> list[nn.Module]:
        trained = {inner for module in self._trained for inner in module.modules()}
        return [inner for module in self._frozen for inner in module.modules() if inner not in trained]

    @property
    def is_divided(self) -> bool:
        """Whether `encode` is `encode_frozen` and then `encode_trained`. A subclass may have changed that."""
        inherited = all(getattr(type(self), name).__module__.startswith("fairtrain.") for name in _PASSES)
        return bool(self._frozen) and inherited

    def encode_frozen(self, images_B3SS: Tensor) -> Tensor:
        return in_turn(self._frozen, self.scale_pixels(images_B3SS))

    def encode_trained(self, hidden: Tensor) -> Tensor:
        return in_turn(self._trained, hidden)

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
