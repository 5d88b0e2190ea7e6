"""A study's training, validation and test sets. They never depend on a run's seed."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from fairtrain.data.faceset import CROSSED, FaceSet
from fairtrain.data.generated import generate
from fairtrain.data.holdout import cap_images, divide, equal_groups
from fairtrain.data.overlap import aliases, shared_people
from fairtrain.data.selection import select
from fairtrain.data.settings import SPLITS, FileData, FileSet, GeneratedData, GeneratedSet
from fairtrain.data.shares import only_people
from fairtrain.data.sources import default_group, group_parts, open_faces, with_group
from fairtrain.data.weights import describe_dominance
from fairtrain.errors import InputError, suggest

LEAST_LEFT = 0.1  # of the source's people: with fewer, it was a copy of the set that it is scored on


class Splits:
    """The sets that data settings describe, each opened when first asked for."""

    def __init__(self, settings: GeneratedData | FileData, selects: bool) -> None:
        self.settings, self.selects = settings, selects
        self._opened: dict[str, FaceSet] = {}
        self._read: dict[str, FaceSet] = {}

    @property
    def train(self) -> FaceSet:
        return self.named("train")

    @property
    def validation(self) -> FaceSet | None:
        settings = self.settings
        absent = isinstance(settings, FileData) and not (settings.validation or self._shares["validation"])
        return None if absent else self.named("validation")

    @property
    def test(self) -> FaceSet:
        return self.named("test")

    def named(self, name: str) -> FaceSet:
        """A split, or one of the further test sets."""
        if name not in self._opened:
            faces = self._open(name)
            if name == "train":
                faces = select(faces, self.settings, self.settings.draw_seed)
            if name == "validation" and self.selects and name in self._given:
                self._refuse_test_people(faces)
            notes = [] if name == "train" else describe_dominance(faces)
            if not faces.group and (choices := faces.categories()):
                notes.append(f"The set has no group. Set data.group to {' or '.join(choices)} to have one.")
            self._opened[name] = faces.noting(*notes)
        return self._opened[name]

    def origins(self) -> dict[str, str]:
        """For each set, the name of the one that it is read as: its own, or `source` for a split of that."""
        names = (*SPLITS[1:], *self.settings.sets)
        cut = isinstance(self.settings, FileData) and self.settings.source is not None
        return {
            name: "source" if cut and name in SPLITS and name not in self._given else name for name in names
        }

    def overlap(self, names: Iterable[str]) -> list[str]:
        """A sentence for each of those sets that shares people with training, as `overlap: keep` allows.

        A study that would select on the people of a test set is refused.
        """
        settings, sentences = self.settings, []
        if not isinstance(settings, FileData):
            return []
        validation = self.validation  # opening it makes the check
        if settings.overlap == "remove" or not self._shares["train"]:
            return []
        for name in names:
            if name == "train" or (name == "validation" and validation is None):
                continue
            numbers = settings.numbered_identities or "same"
            if count := shared_people(self.train, self.named(name), numbers).sum():
                sentences.append(
                    f'{count:,} training identities share a name or an image with the set "{name}", and '
                    "were kept (data.overlap). Its scores are not those of unseen people."
                )
        return sentences

    def _open(self, name: str) -> FaceSet:
        settings = self.settings
        if name not in (known := (*SPLITS, *settings.sets)):
            raise InputError(f'There is no set "{name}": add it under data.sets. {suggest(name, known)}')
        own = settings.set_settings(name)
        if isinstance(own, FileSet):
            faces = self._grouped(self._whole(name), own.group)
            if settings.group and not (own.group or self._shared_group(faces)):
                faces = self._lacking_group(faces)
            return equal_groups(faces, settings.draw_seed) if own.equal_groups else faces
        if isinstance(own, GeneratedSet):
            faces = generate(settings if isinstance(settings, GeneratedData) else GeneratedData(), own.kind)
            return self._grouped(faces, own.group)
        if isinstance(settings, GeneratedData):
            return with_group(generate(settings, name), settings.group)
        if name == "train" and not self._shares[name]:
            raise InputError(
                "There are no people to train on. Set data.source, with a first share above 0 in data.split. "
                "To score a model as it is, set train.epochs to 0."
            )
        if not self._shares[name]:
            raise InputError(f"There is no {name} set: set data.{name}, or give it a share in data.split.")
        return self._cut(name)

    def _grouped(self, faces: FaceSet, own: str | Sequence[str] | None = None) -> FaceSet:
        return with_group(faces, own or self._shared_group(faces) or default_group(faces))

    def _lacking_group(self, faces: FaceSet) -> FaceSet:
        """A set may lack `data.group`, as long as some other set has it."""
        group = self.settings.group
        if isinstance(self.settings, FileData) and not any(
            map(self._shared_group, map(self._whole, self._given))
        ):
            with_group(self._source if self.settings.source else faces, group)  # raises if that lacks it
        wanted = CROSSED.join(group_parts(group))
        return faces.noting(
            *[f'The set has no "{wanted}", so its group is "{faces.group}".'] * bool(faces.group)
        )

    def _shared_group(self, faces: FaceSet) -> str | Sequence[str] | None:
        group = self.settings.group
        return group if faces.attributes.keys() >= set(group_parts(group)) else None

    @property
    def _files(self) -> FileData:
        assert isinstance(self.settings, FileData)
        return self.settings

    @cached_property
    def _given(self) -> dict[str, FileSet]:
        """The validation and test sets that the user brought."""
        sets = {name: self.settings.set_settings(name) for name in (*SPLITS, *self.settings.sets)}
        return {name: own for name, own in sets.items() if isinstance(own, FileSet)}

    def _whole(self, name: str) -> FaceSet:
        """A given set before any draw from it, so that the draw has no say in who is trained on."""
        if name not in self._read:
            self._read[name] = _open_files(self._given[name])
        return self._read[name]

    def _shared(self, faces: FaceSet, names: Iterable[str]) -> dict[str, np.ndarray]:
        """For each of those given sets that has any of these people, which."""
        numbers = self._files.numbered_identities
        found = {name: shared_people(faces, self._whole(name), numbers) for name in names}
        return {name: people for name, people in found.items() if people.any()}

    @property
    def _given_tests(self) -> list[str]:
        return [name for name in self._given if name != "validation"]

    def _refuse_test_people(self, validation: FaceSet) -> None:
        shared = self._shared(validation, self._given_tests)
        if self._files.overlap == "keep" and self._shares["test"]:
            shared["test"] = shared_people(validation, self.test, self._files.numbered_identities)
        for name, people in shared.items():
            if people.any():
                first = int(np.argmax(people[validation.labels]))
                raise InputError(
                    f'data.validation shares people or images with the set "{name}", such as '
                    f"{validation.images.name(validation.row(first))}, so the study would select on its test "
                    "people. Give a validation set of other people, or remove data.validation to have them "
                    "held out of data.source."
                )

    @cached_property
    def _shares(self) -> dict[str, float]:
        """The share of `data.source` that each split is to have, before any cap."""
        settings = self._files
        if settings.source is None:
            return dict.fromkeys(SPLITS, 0)
        _, validation, test = settings.split
        if settings.validation or (settings.test and not self.selects):
            validation = 0
        if settings.test:
            test = 0
        return dict(zip(SPLITS, (round(1 - validation - test, 9), validation, test), strict=True))

    @cached_property
    def _source(self) -> FaceSet:
        """`data.source`, without the people of the given sets."""
        settings = self._files
        faces = _open_files(settings)
        if not faces.labelled:
            raise InputError(
                f"{faces.source} does not say who is in each image, so it cannot be trained on. "
                "Give it as data.test, or under data.sets."
            )
        # Training sets often have no groups, and data.group is then meant for the test set.
        meant_for_test = settings.test is not None and self._shared_group(self._whole("test"))
        faces = self._grouped(faces, None if meant_for_test else settings.group)
        if settings.overlap == "keep" or not (shared := self._shared(faces, self._given)):
            return faces
        kept = ~np.any(list(shared.values()), axis=0)
        where = " or ".join(f'"{name}"' for name in shared)
        found = (
            f"{(~kept).sum():,} of the {len(kept):,} identities in data.source are also in the set {where}"
        )
        if kept.sum() < max(2, LEAST_LEFT * len(kept)):
            raise InputError(
                f"{found}, which leaves too few to train on. Give sets of different people, or data.source "
                "alone to have it split. If names such as s17 recur by chance, set data.numbered_identities "
                "to different. To follow a protocol that trains on its test people, set data.overlap to keep."
            )
        return only_people(faces, kept).noting(f"{found}, by name or by image, and were left out.")

    @cached_property
    def _people(self) -> dict[str, np.ndarray]:
        """Which identities of the source are drawn for each split."""
        return divide(self._source, self._shares, self._files)

    @cached_property
    def _aliases(self) -> np.ndarray:
        return aliases(self._source)

    def _cut(self, name: str) -> FaceSet:
        settings, source, drawn = self._files, self._source, self._people[name]
        people = drawn if name == "train" else drawn & ~self._leaking(name)
        if people.sum() < 2:
            raise InputError(
                f"{source.source}: all but {people.sum()} of the {drawn.sum():,} identities drawn for {name} "
                "are also in another set. Change data.split, or remove the copies that `data inspect` shows."
            )
        part, notes = only_people(source, people), []
        if dropped := np.count_nonzero(drawn != people):
            notes.append(
                f"{dropped:,} identities share a name or an image with another set, and were left out."
            )
        if source.group and part is not source:
            lost = set(source.attribute(source.group).names) - set(part.attribute(source.group).names)
            notes += [
                f'"{group}" has too few people to appear in the {name} split.' for group in sorted(lost)
            ]
        if name != "train" and settings.max_held_out_images:
            part = cap_images(part, settings.max_held_out_images, settings.split_seed)
        return part.noting(*notes)

    def _leaking(self, name: str) -> np.ndarray:
        """The identities that may not be in a held-out split, since they are elsewhere under some name."""
        keeps, selecting = self._files.overlap == "keep", name == "validation" and self.selects
        elsewhere = np.zeros(len(self._source.identities), bool)
        if not keeps:
            elsewhere |= self._people["train"]
        if selecting or (name == "validation" and not keeps):
            elsewhere |= self._people["test"]
        if selecting and keeps:
            for people in self._shared(self._source, self._given_tests).values():
                elsewhere |= people
        return np.isin(self._aliases, self._aliases[elsewhere])


def open_splits(settings: GeneratedData | FileData, selects: bool) -> Splits:
    """The sets of a study. `selects` says whether the study picks among its runs by validation scores."""
    return Splits(settings, selects)


def _open_files(files: FileData | FileSet) -> FaceSet:
    assert files.source is not None
    return open_faces(
        files.source,
        attributes=files.attributes,
        landmarks=files.landmarks,
        pairs=files.pairs if isinstance(files, FileSet) else None,
        race_codes=files.race_codes,
        grouped=False,
        labels_suffice=True,
    )
