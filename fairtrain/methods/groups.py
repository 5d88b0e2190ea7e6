"""What the methods that train on group labels have in common."""

from typing import TYPE_CHECKING

from fairtrain.data.sampling import require_groups
from fairtrain.methods.base import Method
from fairtrain.training.settings import Setup

if TYPE_CHECKING:
    from fairtrain.data.faceset import FaceSet


class GroupMethod(Method):
    """A method that needs a group for every training person."""

    @classmethod
    def check(cls, setup: Setup, faces: "FaceSet | None") -> None:
        if faces is not None:
            require_groups(faces, f"method.name is {setup.method.name}")
