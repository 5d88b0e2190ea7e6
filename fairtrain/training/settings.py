"""The settings of the training loop."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from fairtrain.settings import Settings


class TrainSettings(Settings):
    """SGD with momentum, on shuffled batches."""

    epochs: int = Field(10, ge=1, le=10_000)
    """Length of the schedule. Rate drops and a method's own schedule stretch to fit it."""
    extra_epochs: int = Field(0, ge=0, le=10_000)
    """Epochs that carry on past the schedule's end, without moving it."""
    batch_size: int = Field(128, ge=2, le=1_000_000)
    """Images in a step, over all workers together. A last partial batch is dropped."""
    lr: float = Field(0.1, gt=0, le=100)
    """The learning rate at the start."""
    lr_drops: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (0.461, 0.796, 0.921)
    """When the rate drops, as fractions of the schedule. MixFairFace uses 0.2, 0.45, 0.75 and 0.85."""
    lr_factor: float = Field(0.1, gt=0, le=1)
    """What each drop multiplies the rate by."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """SGD's momentum, without Nesterov's correction."""
    weight_decay: float = Field(5e-4, ge=0, le=1)
    """Weight decay on all parameters."""
    clip_norm: float | None = Field(5.0, gt=0, le=1e6)
    """The largest L2 norm of the network's gradient, or null for no clipping. Prototypes are not clipped."""
    flip: float = Field(0.5, ge=0, le=1)
    """The probability of mirroring a training image."""
    precision: Literal["float32", "bfloat16", "float16", "mixed"] = "float32"
    """Precision of the network's trunk. `mixed` is float16 on CUDA and float32 elsewhere."""
    compile: bool = False
    """Run the trunk through `torch.compile`. Like the device, it changes speed and rounding only."""

    def idle(self) -> dict[str, str]:
        return {} if self.lr_drops else {"lr_factor": "lr_drops is empty"}

    def effective_precision(self, device_type: str) -> str:
        if self.precision != "mixed":
            return self.precision
        return "float16" if device_type == "cuda" else "float32"

    def lr_at(self, step: int, steps_per_epoch: int) -> float:
        """The learning rate once `step` steps of the run are done."""
        drops = sum(step >= round(drop * self.epochs * steps_per_epoch) for drop in self.lr_drops)
        return self.lr * self.lr_factor**drops

    @property
    def total_epochs(self) -> int:
        return self.epochs + self.extra_epochs


@dataclass(frozen=True)
class Setup:
    """What is trained, and how. The first three are the settings of registered components."""

    model: Any
    loss: Any
    method: Any
    train: TrainSettings
