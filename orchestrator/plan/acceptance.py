"""`--accept-code`: taking over what earlier code has trained."""

from contextlib import suppress

from fairtrain.errors import InputError
from orchestrator.plan.code import LOOP, Code
from orchestrator.store import Store, format1
from orchestrator.store.records import Acceptance, StudyRecord
from orchestrator.store.status import is_finished
from orchestrator.store.versions import sound_versions


def stored_acceptances(store: Store) -> list[Acceptance]:
    """All that have been made in this store, oldest first."""
    return [found for name in store.index.under("accepted/") if (found := store.read(Acceptance, name))]


def store_acceptance(store: Store, acceptance: Acceptance, study: StudyRecord) -> None:
    """It is filed under the version that made it, so that forgetting that version takes it back."""
    last = max((int(name.split("/")[1]) for name in store.index.under("accepted/")), default=0)
    store.write(f"accepted/{last + 1:08d}/{study.name}/{study.version}", acceptance)


def edits_since(version: StudyRecord, code: Code) -> dict[str, tuple[str, str]]:
    """By component, the fingerprint that a version was run with and today's, where they differ."""
    edits: dict[str, tuple[str, str]] = {}
    for part, was in version.code.items():
        with suppress(KeyError, InputError):  # a plugin that the study no longer has
            edits |= {part: (was, code[part].hash)} if code[part].hash != was else {}
    return edits


def version_before_edit(store: Store, study: str, code: Code) -> StudyRecord | None:
    """The version that was run before the latest edit, unless the study has been finished since.

    No version further back is looked at: its code may have had a fault that has since been fixed.
    """
    for version in sound_versions(store, study):
        if edits_since(version, code):
            return version
        if is_finished(store, version):
            break
    return None


def accept(version: StudyRecord, code: Code) -> Acceptance:
    settings: dict[str, set[str]] = {}
    for row in filter(lambda row: row.settings, version.rows):
        settings.setdefault(LOOP, set()).update(row.settings["train"])
        for kind in ("model", "loss", "method"):
            settings.setdefault(f"{kind} {row.settings[kind]['name']}", set()).update(row.settings[kind])
    return Acceptance(
        changes={part: edit for part, edit in edits_since(version, code).items() if is_trained(part)},
        settings={part: sorted(names) for part, names in settings.items()},
        format=1 if version.version == format1.VERSION else 2,
    )


def is_trained(part: str) -> bool:
    return not part.startswith("protocol ")
