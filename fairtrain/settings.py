"""The base of every settings model, and the path type that they share."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys. A field's docstring is its reference text."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation in (int, float):
            raise ValueError("must be a number")
        return value

    def idle(self) -> dict[str, str]:
        """The keys that have no effect given the other values, each with the reason."""
        return {}


class TextInFile(str):
    """Text that remembers the folder of the file it was written in, in case it is a path."""

    folder: Path = Path()


def existing_path(value: object) -> Path:
    """Resolve a path as typed, with either kind of separator, and check that it exists."""
    if not isinstance(value, str | Path) or value == "":
        raise ValueError("must be a path; put one that looks like a number in quotes")
    folder = value.folder if isinstance(value, TextInFile) else Path()
    path = (folder / Path(str(value).replace("\\", "/")).expanduser()).resolve()
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path


InputPath = Annotated[Path, BeforeValidator(existing_path)]
