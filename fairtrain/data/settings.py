"""The `data` section of a study."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from fairtrain.settings import InputPath, Settings

GENERATED = "generated"
SPLITS = ("train", "validation", "test")
SELECTION = ("min_images", "max_images", "max_identities", "group_shares")
MAX_CROSSED = 4
MAX_GENERATED_IMAGES = 500_000

Population = Literal["skewed", "balanced", "world", "six_groups"]
Kind = Literal["children", "masked", "skin_tones"]
Share = Annotated[float, Field(ge=0, le=1)]


def _distinct(group: Any) -> Any:
    if isinstance(group, list | tuple) and not 0 < len(group) == len(set(map(str, group))) <= MAX_CROSSED:
        raise ValueError(f"must name an attribute, or list 1 to {MAX_CROSSED} different ones to cross")
    return group


Group = Annotated[str | tuple[str, ...] | None, BeforeValidator(_distinct)]


class SetSettings(Settings):
    """What any test set may choose for itself."""

    group: Group = None
    """This set's demographic attribute, or a list to cross. By default `data.group`, if the set has it."""
    far: float | None = Field(None, gt=0, lt=1)
    """Replaces `eval.far` on this set."""
    fpr: float | None = Field(None, gt=0, lt=1)
    """Replaces `eval.fpr` on this set."""


class GeneratedSet(SetSettings):
    """A further test set of generated faces."""

    source: Literal["generated"] = "generated"
    """Draw the faces."""
    kind: Kind
    """Children's faces, faces of which half wear a mask, or six groups by skin tone."""


class Files(Settings):
    """A set on disk, and the side files that describe it."""

    source: InputPath
    """A folder, CSV manifest, RecordIO set, `.bin` file, `pairs.txt`, or the folder of RFW or IJB."""
    attributes: InputPath | None = None
    """A table of attributes by `identity` or by `path`, or BUPT's `.lst` of races."""
    landmarks: InputPath | None = None
    """A table of `path, x1, y1, ... x5, y5`, by which the images are aligned."""
    race_codes: tuple[str, ...] | None = Field(None, min_length=1, max_length=100)
    """The races that a list's codes 0, 1, ... stand for. BUPT's: Caucasian, Indian, Asian, African."""


class FileSet(SetSettings, Files):
    """A validation or test set on disk. A bare path stands for `source`."""

    pairs: InputPath | None = None
    """A list of pairs in LFW's format, for the images of `source`."""
    equal_groups: bool = False
    """Keep as many identities of each group as the smallest has, drawn by `data.split_seed`."""


def _file_set(value: Any) -> Any:
    return {"source": value} if isinstance(value, str | Path) else value


def _named_set(value: Any) -> Any:
    # Chosen here and not by the union, so that a mistake gets one message and not one for each class.
    if isinstance(value, SetSettings):
        return value
    drawn = isinstance(value, dict) and value.get("source", GENERATED) == GENERATED and "kind" in value
    return (GeneratedSet if drawn else FileSet).model_validate(_file_set(value))


class DataSettings(Settings):
    """What both kinds of data share."""

    group: Group = None
    """The demographic attribute, or a list to cross. By default `race` or `group`, if the set has one."""
    sets: dict[str, Annotated[FileSet | GeneratedSet, BeforeValidator(_named_set)]] = Field(
        {}, max_length=100
    )
    """Further test sets by name: a path, a set's settings, or `generated` under the name of a kind."""
    min_images: int = Field(1, ge=1, le=10_000_000)
    """Training leaves out the people with fewer images."""
    max_images: int | None = Field(None, ge=1, le=10_000_000)
    """Training uses at most this many images of each person."""
    max_identities: int | None = Field(None, ge=2, le=100_000_000)
    """Training uses at most this many people. With `group_shares`, exactly this many."""
    group_shares: dict[Annotated[str, BeforeValidator(str)], Share] = Field({}, max_length=256)
    """By group, its share of the training people. Groups that are not named divide the rest as they occur."""

    @field_validator("sets", mode="before")
    @classmethod
    def _check_names(cls, sets: Any) -> Any:
        if not isinstance(sets, dict):
            return sets
        filled = {}
        for name, value in sets.items():
            if name in SPLITS or not re.fullmatch(r"[\w-]+", str(name)):
                raise ValueError(
                    f'"{name}" cannot name a set: use letters, digits, _ and -, but not {", ".join(SPLITS)}'
                )
            value = {"source": GENERATED} if value == GENERATED else value
            implied = GENERATED if name in get_args(Kind) else None
            drawn = isinstance(value, dict) and value.get("source", implied) == GENERATED
            filled[name] = {"kind": name} | value if drawn else value
        return filled

    @property
    def draw_seed(self) -> int:
        """The seed of all draws of people and images."""
        raise NotImplementedError

    def set_settings(self, name: str) -> SetSettings:
        """The choices (`far`, `fpr`, `group`) of a split or a further test set."""
        chosen = getattr(self, name, None) if name in SPLITS else self.sets.get(name)
        return chosen or SetSettings()


class GeneratedData(DataSettings):
    """Procedurally drawn faces. The sets `children`, `masked` and `skin_tones` come with them."""

    source: Literal["generated"] = "generated"
    """Draw the faces."""
    identities: int = Field(600, ge=8, le=100_000)
    """People in the training set."""
    images: int = Field(10, ge=2, le=1000)
    """Images of each training person."""
    population: Population = "skewed"
    """The training groups' shares: `skewed` 70/10/10/10, `balanced`, `world` 38/31/18/13, or `six_groups`."""
    test_identities: int = Field(100, ge=2, le=2000)
    """People in each group of the validation set and of every test set."""
    test_images: int = Field(6, ge=2, le=40)
    """Images of each validation and test person."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Draws other people. A run's own seed never changes the data."""

    @property
    def draw_seed(self) -> int:
        return self.seed

    @model_validator(mode="before")
    @classmethod
    def _add_default_sets(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("sets", {}), dict):
            return values | {"sets": dict.fromkeys(get_args(Kind), GENERATED) | values.get("sets", {})}
        return values

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if (total := self.identities * self.images) > MAX_GENERATED_IMAGES:
            raise ValueError(f"identities x images is {total:,}, and the limit is {MAX_GENERATED_IMAGES:,}")
        return self


class FileData(DataSettings, Files):
    """Faces on disk."""

    source: InputPath | None = None  # type: ignore[assignment]
    """The faces to split, in any layout. A study that trains nothing may give `test` alone."""
    validation: Annotated[FileSet | None, BeforeValidator(_file_set)] = None
    """A separate validation set."""
    test: Annotated[FileSet | None, BeforeValidator(_file_set)] = None
    """A separate test set. Validation people are then held out of training only if the study selects."""
    split: tuple[Share, Share, Share] = (0.6, 0.2, 0.2)
    """Shares of each group's identities for training, validation and test, where these are not separate."""
    max_held_out: int | None = Field(None, ge=2, le=10_000_000)
    """The most identities in a validation or test split. By default 2,000, or 1,000 if `test` is separate."""
    min_held_out: int = Field(100, ge=0, le=10_000_000)
    """The identities of each group that `max_held_out` spares, so that a small group can still be scored."""
    max_held_out_images: int | None = Field(10, ge=2)
    """The most images of each person in a validation or test split, drawn by `split_seed`. Null keeps all."""
    overlap: Literal["remove", "keep"] = "remove"
    """`keep` trains on people who are also scored, as some published protocols do. The table then says so."""
    numbered_identities: Literal["same", "different"] | None = None
    """Whether an identity such as `17` or `s17` is the same person in every set. Needed if numbers recur."""
    split_seed: int = Field(0, ge=0, lt=2**32)
    """Draws another split. A run's own seed never changes it."""

    @field_validator("split")
    @classmethod
    def _check_split(cls, split: tuple[float, float, float]) -> tuple[float, float, float]:
        if abs(sum(split) - 1) > 1e-6:
            raise ValueError("must be three shares that add up to 1, such as [0.6, 0.2, 0.2]")
        return split

    @model_validator(mode="after")
    def _has_faces(self) -> Self:
        if self.source is None and self.test is None:
            raise ValueError("needs source, or test if nothing is trained")
        return self

    @property
    def draw_seed(self) -> int:
        return self.split_seed

    @property
    def most_held_out(self) -> int:
        return self.max_held_out or (1000 if self.test else 2000)

    def idle(self) -> dict[str, str]:
        keys = ("split", "max_held_out", "min_held_out", "max_held_out_images")
        if self.source is None:
            beside = [name for name in Files.model_fields if name != "source"]
            return dict.fromkeys([*keys, *beside, *SELECTION], "there is no data.source")
        separate = self.test is not None and self.validation is not None
        return dict.fromkeys(keys, "the validation and test sets are separate") if separate else {}


def data_settings_class(source: object) -> type[GeneratedData] | type[FileData]:
    return GeneratedData if source == GENERATED else FileData
