"""When two spellings are one name, and what a name gives away."""

import re
import unicodedata

_WHOLE_AS_FLOAT = re.compile(r"^(-?\d+)[.,]00?$")  # as pandas writes a column that once had a gap
_JOINER = re.compile(r"_|(?<=[^\W\d])[-‐‑–](?=[^\W\d])")
_SPLIT = re.compile(
    r"(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?|hold ?out|gallery|probes?|query|fold|split)"
    r" ?(set|data|images|split)? ?\d*"
)
LOCATION = re.compile(
    r"\S*(://|\\|/\S*/|/\S*\.)\S*|(?<!\S)[~.]*/\S+|\S+\.(jpe?g|png|p[gp]m|bmp|webp|tiff?)\b", re.IGNORECASE
)
"""A word that is a path, a URL or the name of an image file. One slash may just join two values."""


def comparable(name: str) -> str:
    """One spelling of each accented letter, as macOS stores file names in another than people type."""
    return unicodedata.normalize("NFC", name)


def tidy(name: str) -> str:
    """Without what nobody means to tell two names apart by: odd spaces, invisible marks, `1.0` for `1`."""
    if not name.isascii():
        name = "".join(c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    return _WHOLE_AS_FLOAT.sub(r"\1", " ".join(name.split()))


def folded(name: str) -> str:
    """Also without case and the choice of `_`, `-` or space. Names that agree in this may well be one."""
    return _JOINER.sub(" ", tidy(name).casefold())


def names_a_split(name: str) -> bool:
    return bool(_SPLIT.fullmatch(folded(name)))
