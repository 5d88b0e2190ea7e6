"""`--accept-code`: taking over what earlier code has trained."""

from contextlib import suppress

from fairtrain.errors import InputError
from fairtrain.models.finished import CHECKPOINT, EMBEDDINGS
from orchestrator.plan.code import LOOP, Code
from orchestrator.plan.keys import sections
from orchestrator.spec.rows import Row
from orchestrator.spec.study import Study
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


def version_before_edit(store: Store, study: Study, code: Code) -> StudyRecord | None:
    """The version that was run before the latest edit, with the code that may be accepted of it.

    Once the study has been finished with today's code of a component, no earlier code of that is looked
    at: it may have had a fault that has since been fixed.
    """
    versions, plugins = sound_versions(store, study.name), set(map(str, study.plugins.paths))
    if plugins and any(plugins.intersection(each.plugins) for each in sound_versions(store, study.name)):
        # Another file of the same name can have other plugins, whose components have the same names.
        versions = (each for each in versions if plugins.intersection(each.plugins) or not each.plugins)
    open_parts: set[str] | None = None
    for version in versions:
        version.code = {
            part: was for part, was in version.code.items() if not open_parts or part in open_parts
        }
        if edits_since(version, code):
            return version
        if is_finished(store, version):
            open_parts = (_components(study) if open_parts is None else open_parts) - version.code.keys()
            if not open_parts:
                break
    return None


def _components(study: Study) -> set[str]:
    rows = (row for line in study.lines for row in ([line] if isinstance(line, Row) else line.extremes()))
    return {part for row in rows for part in sections(row.settings)}


def accept(version: StudyRecord, code: Code) -> Acceptance:
    settings: dict[str, set[str]] = {}
    for row in filter(lambda row: row.settings, version.rows):
        settings.setdefault(LOOP, set()).update(row.settings["train"])
        for kind in filter(row.settings.get, ("model", "loss", "method")):
            settings.setdefault(f"{kind} {row.settings[kind]['name']}", set()).update(row.settings[kind])
    return Acceptance(
        changes={part: edit for part, edit in edits_since(version, code).items() if is_trained(part)},
        settings={part: sorted(names) for part, names in settings.items()},
        format=1 if version.version == format1.VERSION else 2,
    )


def is_trained(part: str) -> bool:
    return not part.startswith("protocol ") and part not in (f"model {CHECKPOINT}", f"model {EMBEDDINGS}")
