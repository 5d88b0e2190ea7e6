"""A fixed margin for each group."""

from typing import TYPE_CHECKING, Annotated, cast

from pydantic import BeforeValidator, Field
from torch import Tensor

from fairtrain.errors import InputError, suggest
from fairtrain.losses.head import Mining
from fairtrain.losses.margins import CosFace
from fairtrain.methods.base import Method, Step
from fairtrain.methods.groups import GroupMethod
from fairtrain.registry import METHODS
from fairtrain.training.settings import Setup

if TYPE_CHECKING:
    from fairtrain.data.faceset import FaceSet

Margins = dict[Annotated[str, BeforeValidator(str)], Annotated[float, Field(ge=0, le=1.5)]]


@METHODS.register("group_margins")
class GroupMargins(GroupMethod):
    """CosFace or ArcFace with a margin of its own for each group."""

    class Settings(Method.Settings):
        margins: Margins = Field({}, max_length=256)
        """By group. One that is not named keeps `loss.margin`. Choose them on validation people."""

    def objective(self, step: Step) -> Tensor:
        loss = cast(CosFace, step.loss)
        comparison = loss.compare(step.embeddings, step.labels, Mining())
        margins = [self.settings.margins.get(name, loss.settings.margin) for name in step.group_names]
        margins_B = comparison.cosines.new_tensor(margins).index_select(0, step.groups)
        return comparison.losses(loss.with_margin(comparison.cosines, margins_B)).values.mean()

    @classmethod
    def check(cls, setup: Setup, faces: "FaceSet | None") -> None:
        if setup.loss.name not in ("cosface", "arcface"):
            raise InputError(
                f'The method group_margins replaces a fixed margin, but loss.name is "{setup.loss.name}". '
                "Set loss.name to cosface or arcface."
            )
        if not setup.method.margins:
            raise InputError("The method group_margins needs method.margins, such as {female: 0.5}.")
        super().check(setup, faces)
        names = faces.attribute(str(faces.group)).names if faces else setup.method.margins
        for name in setup.method.margins.keys() - set(names):
            raise InputError(
                f'method.margins has "{name}", which is no training group. {suggest(name, names)}'
            )
