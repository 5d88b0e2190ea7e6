"""A study's training, validation and test sets. They never depend on a run's seed."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairtrain.data.faceset import FaceSet
from fairtrain.data.generated import generate
from fairtrain.data.overlap import describe_overlap
from fairtrain.data.settings import SPLITS, FileData, FileSet, GeneratedData, GeneratedSet
from fairtrain.data.shares import apportion, only_people, shuffled_groups
from fairtrain.data.sources import open_faces, with_group
from fairtrain.data.tables import column_name
from fairtrain.errors import InputError, suggest


class Splits:
    """The sets that data settings describe, each opened when first asked for."""

    def __init__(self, settings: GeneratedData | FileData, selects: bool) -> None:
        self.settings, self.selects = settings, selects
        self._opened: dict[str, FaceSet] = {}

    @property
    def train(self) -> FaceSet:
        return self.named("train")

    @property
    def validation(self) -> FaceSet | None:
        settings = self.settings
        absent = (
            isinstance(settings, FileData) and not settings.validation and "validation" not in self._parts
        )
        return None if absent else self.named("validation")

    @property
    def test(self) -> FaceSet:
        return self.named("test")

    def named(self, name: str) -> FaceSet:
        """A split, or one of the further test sets."""
        if name not in self._opened:
            faces = self._opened[name] = self._open(name)
            if faces.attributes and not faces.group:
                choices = " or ".join(faces.attributes)
                faces.notes.append(f"{faces.source} has no group. Set data.group to {choices} to have one.")
        return self._opened[name]

    def overlap(self, names: Iterable[str]) -> list[str]:
        """A sentence for each way in which those sets share people or images with training or selection."""
        sentences = []
        for name in names:
            if name == "train" or (name == "validation" and not self.validation):
                continue
            sentences += describe_overlap(self.train, self.named(name), name)
            if self.selects and name != "validation" and self.validation:
                sentences += describe_overlap(self.validation, self.named(name), name, "validation")
        return sentences

    def _open(self, name: str) -> FaceSet:
        settings = self.settings
        if name not in (known := (*SPLITS, *settings.sets)):
            raise InputError(f'There is no set "{name}": add it under data.sets. {suggest(name, known)}')
        own = settings.set_settings(name)
        if isinstance(own, FileSet):
            faces = _open_files(own)
        elif isinstance(own, GeneratedSet):
            faces = generate(settings if isinstance(settings, GeneratedData) else GeneratedData(), own.kind)
        elif isinstance(settings, GeneratedData):
            return with_group(generate(settings, name), settings.group)
        elif name in self._parts:
            return self._parts[name]
        else:
            raise InputError(f"There is no {name} set: set data.{name}, or give it a share in data.split.")
        faces = with_group(faces, own.group or self._shared_group(faces))
        if isinstance(own, FileSet) and own.equal_groups:
            return _equal_groups(
                faces, settings.split_seed if isinstance(settings, FileData) else settings.seed
            )
        return faces

    def _shared_group(self, faces: FaceSet) -> str | None:
        group = self.settings.group
        return group if group and column_name(group) in faces.attributes else None

    @cached_property
    def _parts(self) -> dict[str, FaceSet]:
        """The splits that are cut from `data.source`."""
        settings = self.settings
        assert isinstance(settings, FileData)
        faces = _open_files(settings)
        if not faces.labelled:
            raise InputError(
                f"{faces.source} does not say who is in each image, so it cannot be trained on. "
                "Give it as data.test, or under data.sets."
            )
        # Training sets often have no groups, and data.group is then meant for the test set.
        meant_for_test = settings.test is not None and self._shared_group(self.test)
        faces = with_group(faces, self._shared_group(faces) if meant_for_test else settings.group)
        _, validation, test = settings.split
        if settings.validation or (settings.test and not self.selects):
            validation = 0
        if settings.test:
            validation, test = min(validation, settings.max_held_out / len(faces.identities)), 0
        return _split(faces, (1 - validation - test, validation, test), settings.split_seed)


def open_splits(settings: GeneratedData | FileData, selects: bool) -> Splits:
    """The sets of a study. `selects` says whether the study picks among its runs by validation scores."""
    return Splits(settings, selects)


def _open_files(files: FileData | FileSet) -> FaceSet:
    return open_faces(
        files.source,
        attributes=files.attributes,
        landmarks=files.landmarks,
        pairs=files.pairs if isinstance(files, FileSet) else None,
        race_codes=files.race_codes,
    )


def _split(faces: FaceSet, shares: tuple[float, float, float], seed: int) -> dict[str, FaceSet]:
    if shares[0] == 1:
        return {"train": faces}
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in SPLITS}
    for people in shuffled_groups(faces, seed).values():
        # Test comes before validation, so that it gets the odd person of a small group.
        train, test, _ = apportion(len(people), (shares[0], shares[2], shares[1]))
        cuts = np.split(people, [train, train + test])
        for name, piece in zip(("train", "test", "validation"), cuts, strict=True):
            pieces[name].append(piece)
    parts = {}
    for name, share in zip(SPLITS, shares, strict=True):
        if share == 0:
            continue
        if (count := sum(map(len, pieces[name]))) < 2:
            raise InputError(
                f"{faces.source} has {len(faces.identities)} identities, of which data.split leaves {count} "
                f"for {name}. It needs at least 2: change the shares, or give a separate set."
            )
        part = parts[name] = only_people(faces, pieces[name])
        if faces.group:
            lost = set(faces.attribute(faces.group).names) - set(part.attribute(faces.group).names)
            part.notes.extend(
                f'"{group}" has too few people to appear in the {name} split.' for group in sorted(lost)
            )
    return parts


def _equal_groups(faces: FaceSet, seed: int) -> FaceSet:
    groups = [people for code, people in shuffled_groups(faces, seed).items() if code >= 0]
    if not groups or not faces.labelled:
        raise InputError(f"equal_groups needs identities and groups, and {faces.source} does not have both.")
    smallest = min(map(len, groups))
    drawn = only_people(faces, [people[:smallest] for people in groups])
    note = f"{faces.source}: {smallest} identities were drawn from each group, to make them equal."
    return replace(drawn, notes=[*drawn.notes, note])
