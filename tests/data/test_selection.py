from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fairtrain.data.faceset import Attribute
from fairtrain.data.selection import select
from fairtrain.data.settings import GeneratedData
from fairtrain.data.sources import with_group
from fairtrain.data.splits import open_splits
from fairtrain.errors import InputError
from tests.training.runs import faces

GROUPS = ["a"] * 60 + ["b"] * 30 + ["c"] * 10 + [""] * 5
LABELS = np.repeat(np.arange(105), 1 + np.arange(105) % 5)
ATTRIBUTES = {
    "race": Attribute.of([GROUPS[each] for each in LABELS]),
    "odd": Attribute.of([str(each % 2) for each in LABELS]),
}
FACES = replace(faces(len(LABELS), 105), labels=LABELS, attributes=ATTRIBUTES)


def chosen(**settings):
    return select(FACES, GeneratedData(**settings), 0)


def people(**settings):
    return Counter(GROUPS[int(name)] for name in chosen(**settings).identities)


def test_people_with_few_images_go_and_those_with_many_are_capped():
    assert Counter(np.bincount(chosen(min_images=3, max_images=4).labels).tolist()) == {3: 21, 4: 42}
    assert chosen() is FACES


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"group_shares": {"a": 0.5, "b": 0.5}}, {"a": 30, "b": 30}),
        ({"group_shares": {"a": 0.2}}, {"a": 10, "b": 30, "c": 10}),
        ({"group_shares": {"c": 0.25}, "max_identities": 12}, {"a": 6, "b": 3, "c": 3}),
        ({"group_shares": {"a": 0}}, {"b": 30, "c": 10}),
        ({"max_identities": 21}, {"a": 12, "b": 6, "c": 2, "": 1}),
        ({"max_identities": 500}, Counter(GROUPS)),
    ],
)
def test_groups_get_their_shares(settings, expected):
    assert people(**settings) == expected


def test_a_smaller_draw_is_part_of_a_larger_one():
    few, many = (chosen(group_shares={"b": share}, max_identities=40).identities for share in (0.1, 0.5))
    assert {name for name in few if GROUPS[int(name)] == "b"} < set(many)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_images": 6}, "only 0 of the 105"),
        ({"group_shares": {"d": 0.5}}, "Choose from: a, b, c"),
        ({"group_shares": {"a": 0.8, "b": 0.4}}, "add up to 1.2"),
        ({"group_shares": {"a": 0.3, "b": 0.3, "c": 0.3}}, "add up to 0.9"),
        ({"group_shares": {"c": 0.5}, "max_identities": 30}, '"c" has people for only 20'),
    ],
)
def test_a_draw_that_cannot_be_made_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        chosen(**settings)


def test_the_test_people_do_not_depend_on_the_draw():
    small = {"identities": 40, "images": 3, "test_identities": 3, "test_images": 2}
    whole, drawn = (open_splits(GeneratedData(**small, **each), False) for each in ({}, {"max_images": 2}))
    assert (len(whole.train), len(drawn.train)) == (120, 80)
    assert whole.test.fingerprint == drawn.test.fingerprint


def test_crossed_attributes_are_unknown_where_either_is():
    crossed = with_group(FACES, ["Race", "odd"])
    groups = crossed.identity_attribute("race × odd")
    assert crossed.group == "race × odd"
    assert [(*groups.names, "")[code] for code in groups.codes] == [
        group and f"{group} × {person % 2}" for person, group in enumerate(GROUPS)
    ]
