"""Looking for files in such a way that a link which leads nowhere is never taken for an absent file."""

import os
from pathlib import Path

from fairtrain.data.names import comparable
from fairtrain.errors import InputError

CLUTTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir"}


def present(path: Path) -> bool:
    """Whether something is at `path`."""
    if path.exists():
        return True
    for link in (path, *path.parents):
        if link.is_symlink() and not link.exists():
            raise InputError(f"{link} is a link to {link.readlink()}, which is missing. Mend or remove it.")
    return False


def visible(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries, without hidden ones, in the same order on every machine."""
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in CLUTTER]
    for entry in shown:
        if entry.is_symlink() and not entry.is_file():
            present(Path(entry))
    return sorted(shown, key=lambda entry: comparable(entry.name))
