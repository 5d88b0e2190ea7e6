"""Keeping a machine's folders, which often hold a user's name, out of what gets shared."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any


def absolute_paths(value: Any) -> Iterator[str]:
    """Those of the texts inside a value that are absolute paths."""
    if _is_absolute(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from absolute_paths(item)


def without_folders(value: Any, among: Collection[str] = ()) -> Any:
    """The value with each absolute path cut to its last part, or to as many as tell it from those `among`."""
    if _is_absolute(value):
        parts = PurePosixPath(value).parts[1:]
        others = {PurePosixPath(other).parts[1:] for other in among} - {parts}
        length = next(
            (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others)), len(parts)
        )
        return "/".join(parts[-length:])
    if isinstance(value, Mapping):
        return {key: without_folders(item, among) for key, item in value.items()}
    return [without_folders(item, among) for item in value] if isinstance(value, list | tuple) else value


def _is_absolute(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("/", "~/"))
