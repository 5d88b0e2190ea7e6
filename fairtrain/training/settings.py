"""The settings of the training loop."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fairtrain.registry import METHODS
from fairtrain.settings import Settings

Chance = Annotated[float, Field(ge=0, le=1)]
Beta = Annotated[float, Field(ge=0, lt=1)]
AUGMENTATIONS = (
    "crop",
    "rescale",
    "rotate",
    "low_resolution",
    "blur",
    "photometric",
    "hue",
    "grey",
    "cutout",
)


class TrainSettings(Settings):
    """The optimiser, its schedule, and how batches are drawn and augmented."""

    epochs: int = Field(10, ge=0, le=10_000)
    """Length of the schedule, which rate drops and methods stretch to fit. 0 only scores the model."""
    extra_epochs: int = Field(0, ge=0, le=10_000)
    """Epochs that carry on past the schedule's end, without moving it."""
    batch_size: int = Field(128, ge=2, le=1_000_000)
    """Images in a step, over all workers together. A last partial batch is dropped."""
    min_steps: int = Field(0, ge=0, le=1_000_000)
    """The fewest steps in an epoch. A set that is too small for them is repeated."""
    accumulate: int = Field(1, ge=1, le=10_000)
    """Parts in which a worker runs its share of a batch. BatchNorm and batch-wide penalties see one part."""
    sampler: Literal["shuffle", "groups", "identities", "groups_and_identities"] = "shuffle"
    """`shuffle` uses each image once in an epoch. The others draw so that those are equally likely."""
    optimizer: Literal["sgd", "adamw"] = "sgd"
    """SGD with momentum, or AdamW. AdamW wants a lower `lr` and a higher `weight_decay` than the defaults."""
    lr: float = Field(0.1, gt=0, le=100)
    """The learning rate at the start, or after the warm-up."""
    backbone_lr: float | None = Field(None, gt=0, le=100)
    """The same for the backbone alone, if it is to differ from that of the head and the prototypes."""
    schedule: Literal["step", "linear", "cosine"] = "step"
    """`step` drops the rate at `lr_drops`. The others lower it at every step, to 0 at the end."""
    warmup_epochs: float = Field(0, ge=0, le=10_000)
    """Epochs over which the rate first rises from 0. They are part of `epochs`, and cut to fit it."""
    lr_drops: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (0.461, 0.796, 0.921)
    """When the rate drops, as fractions of the schedule. MixFairFace uses 0.2, 0.45, 0.75 and 0.85."""
    lr_factor: float = Field(0.1, gt=0, le=1)
    """What each drop multiplies the rate by."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """SGD's momentum, without Nesterov's correction."""
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    """AdamW's β₁ and β₂."""
    weight_decay: float = Field(5e-4, ge=0, le=100)
    """Weight decay, on all parameters but those of `no_decay`."""
    no_decay: Literal["none", "norms", "norms_and_biases"] = "none"
    """What weight decay spares. The last is all one-dimensional parameters, and position embeddings."""
    clip_norm: float | None = Field(5.0, gt=0, le=1e6)
    """The largest L2 norm of the network's gradient, or null for no clipping. Prototypes are not clipped."""
    flip: Chance = 0.5
    """The probability of mirroring a training image."""
    crop: Chance = 0
    """The probability of blackening all but a rectangle of 20 to 100% of an image."""
    rescale: Chance = 0
    """The probability of scaling an image by 0.8 to 1.2, and shifting it by up to 5% of its side."""
    rotate: Chance = 0
    """The probability of turning an image by up to 20°."""
    low_resolution: Chance = 0
    """The probability of shrinking an image to 20 to 100% of its side, and enlarging it back."""
    blur: Chance = 0
    """The probability of a Gaussian blur, with σ of 0.1 to 2 pixels in 112."""
    photometric: Chance = 0
    """The probability of scaling brightness, contrast and saturation by 0.5 to 1.5 each, in random order."""
    hue: Chance = 0
    """The probability of turning the hue by up to 20°, and raising saturation by up to a fifth."""
    grey: Chance = 0
    """The probability of removing an image's colour."""
    cutout: Chance = 0
    """The probability of blackening a rectangle of 2 to 20% of an image."""
    views: int = Field(0, ge=0, le=1000)
    """Augmented copies of each image, drawn once, so that frozen layers need not run again. 0 draws anew."""
    validate_every: int = Field(1, ge=0, le=10_000)
    """Epochs between the validation scores that are shown while training. 0 turns them off."""
    report_epoch: Literal["last", "best"] = "last"
    """The epoch whose weights are scored and exported. `best` is chosen on the validation people."""
    best_metric: str | None = None
    """The metric that chooses the best epoch. By default the validation set's headline one, usually `tar`."""
    best_group: str | None = None
    """Its `Avg`, `Worst`, `All` or a group's name. By default `Avg`, or `All` if there are no groups."""
    precision: Literal["float32", "bfloat16", "float16", "mixed"] = "float32"
    """Precision of the network's trunk. `mixed` is float16 on CUDA and float32 elsewhere."""
    compile: bool = False
    """Run the trunk through `torch.compile`. Like the device, it changes speed and rounding only."""

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.epochs and self.extra_epochs and self.schedule != "step":
            raise ValueError(
                f"extra_epochs would train at a rate of 0, where the {self.schedule} schedule ends"
            )
        return self

    def idle(self) -> dict[str, str]:
        if not self.epochs:
            return dict.fromkeys(type(self).model_fields.keys() - {"epochs"}, "train.epochs is 0")
        idle = {"betas" if self.optimizer == "sgd" else "momentum": f"the optimizer is {self.optimizer}"}
        if self.schedule != "step":
            idle |= dict.fromkeys(("lr_drops", "lr_factor"), f"the schedule is {self.schedule}")
        elif not self.lr_drops:
            idle["lr_factor"] = "lr_drops is empty"
        idle |= {} if self.augmentations or not self.views else {"views": "no augmentation is on"}
        spare = ("validate_every",) if self.report_epoch == "best" else ("best_metric", "best_group")
        idle |= dict.fromkeys(spare, f"report_epoch is {self.report_epoch}")
        return idle | ({} if self.weight_decay else {"no_decay": "weight_decay is 0"})

    def effective_precision(self, device_type: str) -> str:
        if self.precision != "mixed":
            return self.precision
        return "float16" if device_type == "cuda" else "float32"

    def steps_per_epoch(self, images: int) -> int:
        return max(self.min_steps, images // self.batch_size)

    @property
    def augmentations(self) -> dict[str, float]:
        """The probability of each that is on, in the order in which they are applied. The flip is apart."""
        return {name: getattr(self, name) for name in AUGMENTATIONS if getattr(self, name)}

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
    """With the method's own defaults for what was not given."""

    def __post_init__(self) -> None:
        defaults = METHODS[self.method.name].train_defaults
        if unset := {key: defaults[key] for key in defaults.keys() - self.train.model_fields_set}:
            object.__setattr__(self, "train", TrainSettings(**self.train.model_dump() | unset))
