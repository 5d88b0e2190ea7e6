"""The studies that come with the package."""

import shutil
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel holds them inside the package, and a checkout beside it.
STUDIES = _PACKAGE / "studies" if (_PACKAGE / "studies").is_dir() else _PACKAGE.parent / "studies"


def shipped_studies() -> list[Path]:
    return sorted(path for path in STUDIES.rglob("*.yaml") if path.parent.name != "recipes")


def write_studies(folder: Path) -> tuple[int, int]:
    """Copy those that the folder lacks. Returns how many were written, and how many were there."""
    targets = {folder / path.relative_to(STUDIES): path for path in STUDIES.rglob("*") if path.is_file()}
    missing = [target for target in targets if not target.exists()]
    for target in missing:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(targets[target], target)
    return len(missing), len(targets) - len(missing)
