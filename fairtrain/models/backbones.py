"""Any of timm's backbones, cut after one of its stages, under a face recognition head."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from textwrap import shorten
from typing import Annotated, Any

import torch
from pydantic import BeforeValidator, Field
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from fairtrain.errors import InputError
from fairtrain.models.heads import HeadedModel
from fairtrain.models.hub import configuration, download, import_timm, weights_source
from fairtrain.models.splitting import layers_after, run_until
from fairtrain.models.staged import StagedModel, in_turn
from fairtrain.registry import MODELS
from fairtrain.settings import existing_path

LAYOUTS = ("NCHW", "NHWC", "NLC")
MAX_HEAD_WEIGHTS = 250_000_000
_MISFITS = (
    EOFError,
    UnpicklingError,
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


@MODELS.register("timm")
class Timm(HeadedModel, StagedModel):
    """A convolutional network or a transformer. A transformer's patch tokens are its feature map."""

    class Settings(HeadedModel.Settings, StagedModel.Settings):
        architecture: str = "resnet18.a1_in1k"
        """timm's name for the network and, after the dot, for its pretrained weights."""
        pretrained: Annotated[
            bool | Path, BeforeValidator(lambda value: value if type(value) is bool else existing_path(value))
        ] = True
        """Start from timm's weights, which are downloaded once. A path names a copy of them."""
        stage: int | None = Field(None, ge=0, le=1000)
        """The stage to cut the backbone after, counted from 0 as timm does. By default, the last."""
        pool: int = Field(1, ge=1, le=1024)
        """Side of the squares over which the feature map is averaged, ahead of the head."""
        head_channels: int | None = Field(None, ge=1, le=8192)
        """Start the head with a 1×1 convolution to this many channels. It makes a wide map cheaper."""
        drop_path: float = Field(0.0, ge=0, lt=1)
        """The rate of stochastic depth."""

        starting_point = ("weights", "pretrained")

        def idle(self) -> dict[str, str]:
            idle = {"pretrained": "weights is set"} if self.weights else {}
            return idle | ({"drop_path": "all stages are frozen"} if self.frozen_stages == "all" else {})

        def pretrained_file(self) -> Path | None:
            if self.weights or not self.pretrained:
                return None
            return self.pretrained if isinstance(self.pretrained, Path) else download(self.architecture)

    settings: Settings
    mean: Tensor
    std: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        known = configuration(settings.architecture)
        for name in ("mean", "std"):
            self.register_buffer(
                name, torch.tensor(getattr(known, name), dtype=torch.float32).view(1, -1, 1, 1)
            )
        image = torch.rand(2, 3, *[self.input_size] * 2, generator=torch.Generator().manual_seed(0))
        try:
            stages = self._cut(known.fixed_input_size)
            with torch.no_grad():
                _, channels, self._side, _ = self.eval()._feature_map(image).shape
                self._freeze_stages(stages, image)
        except InputError:
            raise
        except _MISFITS as error:
            source = f" from {settings.pretrained}" if isinstance(settings.pretrained, Path) else ""
            raise InputError(
                f"timm cannot build {settings.architecture}{source} as a backbone for images of side "
                f"{self.input_size}: {shorten(str(error), 240) or type(error).__name__}"
            ) from error
        side = -(-self._side // settings.pool)
        self.narrow: nn.Module = nn.Identity()
        if settings.head_channels:
            self.narrow = nn.Conv2d(channels, settings.head_channels, 1, bias=False)
            channels = settings.head_channels
        if channels * side**2 * self.embedding_size > MAX_HEAD_WEIGHTS:
            raise InputError(
                f"The feature map is {channels}x{side}x{side}, so the head would have over "
                f"{MAX_HEAD_WEIGHTS:,} weights. Raise model.pool, or set model.head_channels."
            )
        self.add_head(channels, side)
        self.train()

    def _cut(self, fixed_size: bool) -> list[str]:
        """Build the backbone as far as its cut. Returns the name of the last layer of each stage."""
        settings, timm = self.settings, import_timm()
        options: dict[str, Any] = {"img_size": self.input_size} if fixed_size else {}
        options |= {"drop_path_rate": settings.drop_path} if settings.drop_path else {}
        if isinstance(file := settings.pretrained, Path):
            options |= {"pretrained": True, "pretrained_cfg_overlay": weights_source(file)}
        self.backbone = timm.create_model(settings.architecture, **options)
        stages = [each["module"] for each in self.backbone.feature_info]
        self._stage = len(stages) - 1 if settings.stage is None else settings.stage
        if self._stage >= len(stages):
            raise InputError(
                f"model.stage is {self._stage}, but {settings.architecture} has the stages 0 to "
                f"{len(stages) - 1}: {', '.join(stages)}."
            )
        if hasattr(self.backbone, "forward_intermediates"):
            self.backbone.prune_intermediate_layers([self._stage], prune_norm=True)
        else:
            self.backbone = timm.create_model(
                settings.architecture, features_only=True, out_indices=[self._stage], **options
            )
        return stages[: self._stage + 1]

    def _freeze_stages(self, stages: list[str], image: Tensor) -> None:
        count = self.count_frozen(len(stages))
        self._boundary = self._layout = ""
        self._later: list[str] = []
        if 0 < count < len(stages):
            names = {module: name for name, module in self.backbone.named_modules()}
            # Some of timm's wrappers join the parts of a name with an underscore.
            joined = {name.replace(".", "_"): name for name in names.values()}
            try:
                self._boundary = joined[stages[count - 1].replace(".", "_")]
                layer = self.backbone.get_submodule(self._boundary)
                self._later = [
                    names[each] for each in layers_after(self._feature_map, self.backbone, layer, image)
                ]
            except LookupError as error:
                raise InputError(
                    f"timm does not say where the stages of {self.settings.architecture} end, so "
                    "model.frozen_stages must be 0 or all."
                ) from error
            self._layout = self._matching_layout(image)
        self._frozen_count = count
        self.fix_weights()

    def parts(self) -> tuple[list[nn.Module], list[nn.Module]]:
        later = list(map(self.backbone.get_submodule, self._later))
        return ([self.backbone], later) if self.settings.frozen_stages else ([], [self.backbone])

    def _matching_layout(self, image: Tensor) -> str:
        """That of the trained layers' output. There is none if they need more than the frozen ones give."""
        expected = self.eval()._feature_map(image)
        for layout in LAYOUTS:
            with suppress(*_MISFITS):
                found = self._as_map(in_turn(self.parts()[1], self.encode_frozen(image)), layout)
                if found.shape == expected.shape and torch.allclose(found, expected):
                    return layout
        return ""

    def _as_map(self, output: Tensor, layout: str) -> Tensor:
        if layout == "NLC":  # any class or register tokens come first
            return output[:, -(self._side**2) :].transpose(1, 2).unflatten(2, (self._side, self._side))
        return output.permute(0, 3, 1, 2) if layout == "NHWC" else output

    def _feature_map(self, images_B3SS: Tensor) -> Tensor:
        images_B3SS = self.scale_pixels(images_B3SS)
        if hasattr(self.backbone, "forward_intermediates"):
            return self.backbone.forward_intermediates(
                images_B3SS, indices=[self._stage], stop_early=True, intermediates_only=True
            )[0]
        features = self.backbone(images_B3SS)[0]
        return self._as_map(features, getattr(self.backbone, "output_fmt", "NCHW"))

    def _pooled(self, features: Tensor) -> Tensor:
        size = min(self.settings.pool, self._side)
        return avg_pool2d(features, size, ceil_mode=True, count_include_pad=False) if size > 1 else features

    def scale_pixels(self, images_B3SS: Tensor) -> Tensor:
        return ((images_B3SS + 1) / 2 - self.mean) / self.std

    def encode(self, images_B3SS: Tensor) -> Tensor:
        return self._pooled(self._feature_map(images_B3SS))

    def project(self, features: Tensor) -> Tensor:
        return super().project(self.narrow(features))

    @property
    def is_divided(self) -> bool:
        return super().is_divided and bool(self._layout or not self._boundary)

    def encode_frozen(self, images_B3SS: Tensor) -> Tensor:
        if not self._boundary:
            return self.encode(images_B3SS)
        return run_until(self._feature_map, self.backbone.get_submodule(self._boundary), images_B3SS)

    def encode_trained(self, hidden: Tensor) -> Tensor:
        if not self._boundary:
            return hidden
        return self._pooled(self._as_map(in_turn(self.parts()[1], hidden), self._layout))

    def no_weight_decay(self) -> set[str]:
        return {f"backbone.{name}" for name in getattr(self.backbone, "no_weight_decay", set)()}

    @classmethod
    def check(cls, settings: Any) -> None:
        rates = {"dropout": 0.0, "drop_path": 0.5 * bool(settings.drop_path)}  # a search tries many
        _try_building(settings.model_copy(update=rates))


@cache
def _try_building(settings: Timm.Settings) -> None:
    with torch.random.fork_rng(devices=[]):
        MODELS[settings.name](settings)
