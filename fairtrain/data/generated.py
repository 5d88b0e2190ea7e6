"""Sets of generated people, with a bias that is planted and therefore known.

The groups are made up, and are alike in all but their looks and their numbers. Within each group people
differ widely in some traits and little in the rest, and the wide traits are not the same from group to
group. A network that has seen few people of a group has therefore had little reason to learn their traits.
"""

import zlib

import numpy as np
import xxhash

from fairtrain.data import drawing
from fairtrain.data.cache import Arrays, cached, digest
from fairtrain.data.faceset import Attribute, FaceSet, Pairs
from fairtrain.data.images import Images
from fairtrain.data.settings import GeneratedData
from fairtrain.data.shares import apportion

GROUPS = ("Alder", "Birch", "Cedar", "Elm", "Hazel", "Rowan")
TONES = (0.35, 0.05, 0.65, 0.2, 0.8, 0.5)
POPULATIONS = {
    "skewed": (70, 10, 10, 10),
    "balanced": (1, 1, 1, 1),
    "world": (38, 31, 18, 13),
    "six_groups": (50, 10, 10, 10, 10, 10),
}
# Which of every four consecutive traits vary widely in each group.
WIDE_TRAITS = ((0,), (1,), (2,), (3,), (0, 2), (1, 3))
WIDE, NARROW, BETWEEN_IMAGES = 1.3, 0.45, 0.17
STORED_SIZE = 32
FOLDS, PAIRS_PER_FOLD = 10, 120


class DrawnImages(Images):
    """Faces that are drawn when read, except at the small network's size, where they are cached."""

    def __init__(self, values: np.ndarray, source: str) -> None:
        def build() -> Arrays:
            pixels = drawing.draw(values, STORED_SIZE)
            hashes = np.array([xxhash.xxh3_64_intdigest(image.data) for image in pixels], np.uint64)
            return {"pixels": pixels, "hashes": hashes}

        stored = cached("generated", digest(values), build)
        self.values, self.source, self.pixels, self.hashes = (
            values,
            source,
            stored["pixels"],
            stored["hashes"],
        )

    def name(self, row: int) -> str:
        return f"{self.source}, image {row}"

    def stored_size(self, row: int) -> tuple[int, int]:
        return STORED_SIZE, STORED_SIZE

    def read(self, rows: np.ndarray, size: int) -> np.ndarray:
        return self.pixels[rows] if size == STORED_SIZE else drawing.draw(self.values[rows], size)


def generate(settings: GeneratedData, kind: str) -> FaceSet:
    """The split or further test set called `kind`. No two kinds share a person."""
    shares = POPULATIONS["six_groups" if kind == "skin_tones" else settings.population]
    if kind == "train":
        sizes, images = apportion(settings.identities, shares, at_least=1), settings.images
    else:
        sizes, images = np.full(len(shares), settings.test_identities), settings.test_images
    random = np.random.default_rng([settings.seed, zlib.crc32(kind.encode())])
    labels = np.repeat(np.arange(sizes.sum()), images)
    group = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[labels]
    long_hair = (labels % 2).astype(np.int32)
    masked = (np.arange(len(labels)) % images % 2 * (kind == "masked")).astype(np.int32)

    tone = np.array(TONES)[group] + random.uniform(-0.08, 0.08, sizes.sum())[labels]
    values = np.column_stack(
        [
            _traits(random, labels, group),
            random.uniform(-1, 1, (len(labels), len(drawing.CONDITIONS))),
            *(tone, long_hair, np.full(len(labels), kind == "children"), masked),
        ]
    ).astype(np.float32)

    if kind == "skin_tones":
        rank = np.argsort(np.argsort(TONES)).astype(np.int32)
        group_name, groups = "skin_tone", Attribute(rank[group], tuple(f"Tone {n}" for n in range(1, 7)))
    else:
        group_name, groups = "race", Attribute(group, GROUPS[: len(sizes)])
    attributes = {group_name: groups, "gender": Attribute(long_hair, ("A", "B"))}
    if kind == "masked":
        attributes["masked"] = Attribute(masked, ("no", "yes"))
    source = f"generated faces ({kind})"
    return FaceSet(
        DrawnImages(values, source),
        labels,
        tuple(f"{kind}-{person:06d}" for person in range(sizes.sum())),
        source,
        attributes,
        group_name,
        pairs=None if kind == "train" else _pairs(random, groups, settings.test_identities, images),
        generated=True,
    )


def _traits(random: np.random.Generator, labels: np.ndarray, group: np.ndarray) -> np.ndarray:
    count = len(drawing.TRAITS)
    spread = np.array([np.where(np.isin(np.arange(count) % 4, wide), WIDE, NARROW) for wide in WIDE_TRAITS])
    own = random.uniform(-1, 1, (labels[-1] + 1, count))[labels] * spread[group]
    return own + random.uniform(-BETWEEN_IMAGES, BETWEEN_IMAGES, own.shape)


def _pairs(random: np.random.Generator, groups: Attribute, people: int, images: int) -> Pairs:
    """For each group, ten folds that are half genuine and half impostor pairs."""
    shape = (len(groups.names), FOLDS * PAIRS_PER_FOLD)
    same = np.broadcast_to(np.arange(shape[1]) % PAIRS_PER_FOLD < PAIRS_PER_FOLD // 2, shape)
    person, image = random.integers(people, size=shape), random.integers(images, size=shape)
    other_person = np.where(same, person, (person + random.integers(1, people, shape)) % people)
    other_image = (image + random.integers(1, images, shape)) % images
    before = np.arange(shape[0])[:, None] * people
    first = ((before + person) * images + image).ravel()
    second = ((before + other_person) * images + other_image).ravel()
    return Pairs(first, second, same.ravel(), groups.take(first))
