"""Telling when a level of folders is not the groups or the identities that it would be taken for."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from statistics import median

from fairtrain.data.names import folded, names_a_split
from fairtrain.errors import InputError

FEW_GROUPS = 6  # as on Fitzpatrick's scale
MAX_FOLDS = 10
MAX_GROUPS = 30
_DEMOGRAPHIC = re.compile(
    r"((african|american|asian|caucasian|indian|black|white|latin[oax]|hispanic|middle|eastern|european|arab"
    r"|south|north|(south|north)?(east|west)|others?|(fe)?males?|(wo)?m[ae]n|[mf]|boys?|girls?|child(ren)?|kids?"
    r"|teens?|adults?|young|old|seniors?|elderly|(dark|light)(er)?|medium)( |$))+"
    r"|(ages? ?)?(\d\d? ?- ?\d\d|\d\d\+)|(skin )?(tone|type|group|race) ?\w{1,3}"
)
_VIEW = re.compile(
    r"(front(al)?|profile|left|right|side|pose|view|angle|cam(era)?|vid(eo)?|clip|seq(uence)?|track|take|shot"
    r"|sess(ion)?|day|night|neutral|smil(e|ing)|happy|sad|angry|(un|no |with |without )?mask(ed)?|indoors?"
    r"|outdoors?|rgb|nir|vis|depth|thermal|aligned|loose|raw|crop(ped|s)?|originals?|images|frames) ?\d*"
)
_PERSON = re.compile(r"(id|identity|person|subject|subj|user|actor|[nps]) ?\d+|\d{3,}|m\.0.+")
_FULL_NAME = re.compile(r"[A-Z]\w+[ _][A-Z][\w -]+")
_MANIFEST = (
    "Say who is who in a manifest.csv in that folder, with the columns path, identity and, if there are "
    "groups, group. It is then read in place of the folders' names."
)


def is_demographic(name: str) -> bool:
    return bool(_DEMOGRAPHIC.fullmatch(folded(name)))


def check_not_splits(root: Path, tops: Collection[str]) -> None:
    splits = [name for name in tops if names_a_split(name)]
    if splits:
        raise InputError(
            f"{root} has folders that are splits, not groups or people: {', '.join(splits)}. Point at one "
            f"of them, such as {root / splits[0]}. A study takes them as data.source, data.validation and "
            "data.test."
        )


def check_identity_level(root: Path, people: Collection[str]) -> None:
    """For `identity/image`."""
    if sum(names_a_split(name) and name[-1].isdecimal() for name in people) > MAX_FOLDS:
        return  # train17 is then the seventeenth person of a training set
    # Among many people, Val and Dev are given names.
    plainly = any(names_a_split(name) and name.lower().startswith(("train", "test")) for name in people)
    if plainly or _most(people, names_a_split):
        check_not_splits(root, people)
    for kind, fits in (("groups", is_demographic), ("kinds of image", _is_view)):
        if _most(people, fits) and (fits is _is_view or len(people) <= MAX_GROUPS):
            raise InputError(
                f"The folders in {root}, such as {next(filter(fits, people))}, seem to be {kind}, and not "
                f"one for each person. {_MANIFEST}"
            )


def check_group_level(root: Path, folders: Collection[tuple[str, ...]]) -> None:
    """For `group/identity/image`."""
    sizes, inner = Counter(top for top, _ in folders), [name for _, name in folders]
    check_not_splits(root, sizes)
    repeated = len(sizes) > 1 and 2 * len(set(inner)) <= len(inner)
    few = 1 if _most(sizes, lambda name: bool(_FULL_NAME.fullmatch(name))) else FEW_GROUPS
    if _most(inner, lambda name: _is_view(name) or names_a_split(name) or is_demographic(name)):
        reason = "the inner folders are not named like people"
    elif len(sizes) == 1 or _most(sizes, is_demographic):
        return
    elif _most(sizes, lambda name: bool(_PERSON.fullmatch(folded(name)))):
        reason = "the outer folders are named like people"
    elif repeated and (_most(sizes, _is_view) or not any(re.search(r"\d", name) for name in inner)):
        reason = "the outer folders hold the same names"
    elif len(sizes) > max(few, median(sizes.values())):
        reason = f"it would have {len(sizes):,} groups of about {median(sizes.values()):.0f} people"
    else:
        return
    raise InputError(
        f"{root} has two levels of folders, as in {'/'.join(next(iter(folders)))}, but does not seem to be "
        f"group/identity/image: {reason}. {_MANIFEST}"
    )


def _is_view(name: str) -> bool:
    return bool(_VIEW.fullmatch(folded(name)))


def _most(names: Collection[str], fits: Callable[[str], bool]) -> bool:
    return 2 * sum(map(fits, names)) > len(names)
