"""Identities and attribute values as people write them, in a table's column or in the names of folders."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fairtrain.data.faceset import MAX_CATEGORIES, Attribute
from fairtrain.data.names import folded, names_a_split, tidy
from fairtrain.errors import InputError

Where = Callable[[int], str]
"""The file and line, or the folder, that a row came from."""

GAPS = frozenset(
    {"", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "(null)", "\\n", "?", "??", "???", "missing"}
    | {"unknown", "(unknown)", "undefined", "unlabeled", "unlabelled", "unspecified", "not available"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# R, Python and spreadsheets mark a gap with these, but they are also North America, "no glasses" and "minus".
GAPS_OR_VALUES = frozenset({"na", "none", "nil", "unk", "-", "--", "---", "–", "—", "."})
GIVEN_NAMES = ("Na", "Nan", "Nil")
MAX_CHECKED_VALUES = 1000  # a column with more is free text, and cannot be a group


def read_identities(values: Sequence[str], where: Where, in_table: bool = True) -> Attribute:
    """Who each row shows. No program marks a gap with a folder called `NA`, so there it is initials."""
    people = _merged(Attribute.of(values))
    keys = [folded(name) for name in people.names]
    gaps = GAPS | GAPS_OR_VALUES if in_table else GAPS | {"none"}
    for code, name in enumerate(people.names):
        if keys[code] in gaps and name not in GIVEN_NAMES:
            raise InputError(
                f'{where(_first_row(people, code))}: the identity "{name}" seems to mark a gap, and would '
                "make one person of everyone who has it. Remove those images or, if it is a person, "
                "use another name."
            )
    if clash := _clash(people, keys, "the identity", where):
        raise InputError(clash)
    return people


def read_attribute(values: Sequence[str], column: str, where: Where) -> Attribute:
    """An attribute whose marked gaps are unknown. What would mislead only in a group becomes its `doubt`."""
    attribute = Attribute.of(values)
    if len(attribute.names) > MAX_CHECKED_VALUES:
        return attribute
    attribute = _merged(_renamed(attribute, ["" if folded(n) in GAPS else n for n in attribute.names]))
    keys = [folded(name) for name in attribute.names]
    clash = _clash(attribute, keys, column, where)
    if clash and len(keys) <= MAX_CATEGORIES:
        raise InputError(clash)
    return replace(attribute, doubt=clash or _doubt(attribute, keys, column, where))


def _renamed(attribute: Attribute, names: Sequence[str]) -> Attribute:
    renamed = Attribute.of([*names, ""])
    return Attribute(renamed.codes[attribute.codes], renamed.names)


def _merged(attribute: Attribute) -> Attribute:
    """Spellings that look alike become one. A name with a single spelling stays as it was written."""
    tidied = [tidy(name) for name in attribute.names]
    if len(uses := Counter(tidied)) == len(tidied):
        return attribute
    pairs = zip(attribute.names, tidied, strict=True)
    return _renamed(attribute, [plain if uses[plain] > 1 else name for name, plain in pairs])


def _first_row(attribute: Attribute, code: int) -> int:
    return int(np.argmax(attribute.codes == code))


def _clash(attribute: Attribute, keys: list[str], column: str, where: Where) -> str:
    seen: dict[str, int] = {}
    for code, key in enumerate(keys):
        if (other := seen.setdefault(key, code)) != code:
            earlier, later = sorted((other, code), key=lambda each: _first_row(attribute, each))
            return (
                f'{where(_first_row(attribute, later))}: {column} is "{attribute.names[later]}" here and '
                f'"{attribute.names[earlier]}" in {where(_first_row(attribute, earlier))}. '
                "If they are one, spell them alike. If they are two, rename one."
            )
    return ""


def _doubt(attribute: Attribute, keys: list[str], column: str, where: Where) -> str:
    for code, key in enumerate(keys):
        if key in GAPS_OR_VALUES:
            return (
                f'{where(_first_row(attribute, code))}: {column} is "{attribute.names[code]}", which may '
                'mark a gap or name a group. For a gap, write "unknown" or leave it empty. For a group, '
                'spell it out, as in "North America" or "no glasses".'
            )
    if len(keys) > 1 and all(map(names_a_split, keys)):
        return (
            f"{where(_first_row(attribute, 0))}: {column} holds splits ({', '.join(attribute.names)}), not "
            "groups of people. Give a manifest of each as data.source, data.validation and data.test."
        )
    return ""
