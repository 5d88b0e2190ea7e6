"""From entries to one run's validated settings."""

from dataclasses import dataclass, fields, replace
from typing import Any

from pydantic import ValidationError

from fairtrain import losses, methods, models  # noqa: F401 (they register the built-in components)
from fairtrain.data.settings import FileData, GeneratedData, data_settings_class
from fairtrain.errors import InputError, suggest
from fairtrain.evaluation.settings import EvalSettings
from fairtrain.models.finished import CHECKPOINT, EMBEDDINGS
from fairtrain.models.staged import StagedModel
from fairtrain.registry import LOSSES, METHODS, MODELS, ComponentSettings
from fairtrain.settings import Settings
from fairtrain.training.settings import Setup, TrainSettings
from orchestrator.spec.entries import Entry, Setting, nest
from orchestrator.spec.finished import TRAINING_ONLY, for_finished_model
from orchestrator.spec.mistakes import explain, shown
from orchestrator.spec.schema import Resources

COMPONENTS = {"model": MODELS, "loss": LOSSES, "method": METHODS}
FIXED: dict[str, type[Settings]] = {"train": TrainSettings, "eval": EvalSettings, "resources": Resources}
SELECTORS = {
    "data": ("source", "generated"),
    "model": ("name", "small"),
    "loss": ("name", "arcface"),
    "method": ("name", "baseline"),
}
"""The key that decides which other keys a section has, and its default."""
UNSET = "???"


@dataclass(frozen=True)
class RunSettings:
    data: GeneratedData | FileData
    model: ComponentSettings
    loss: ComponentSettings
    method: ComponentSettings
    train: TrainSettings
    eval: EvalSettings
    resources: Resources

    @property
    def setup(self) -> Setup:
        return Setup(model=self.model, loss=self.loss, method=self.method, train=self.train)

    def dump(self) -> dict[str, Any]:
        """The settings that have an effect, as JSON values."""
        return {
            name: {} if self.finished and name in TRAINING_ONLY else effective(getattr(self, name), "json")
            for name in SECTIONS
        }

    @property
    def finished(self) -> bool:
        """Whether the model is scored as it is."""
        return self.train.epochs == 0


SECTIONS = [field.name for field in fields(RunSettings)]


def effective(settings: Settings, mode: str = "python") -> dict[str, Any]:
    return settings.model_dump(mode=mode, exclude=set(settings.idle()))


def section_classes(section: str) -> list[type[Settings]]:
    if section in COMPONENTS:
        return [component.Settings for component in COMPONENTS[section].values()]
    return [GeneratedData, FileData] if section == "data" else [FIXED[section]]


def check_known(entry: Entry) -> None:
    """Refuse a key that no choice of loss, method, model or data has."""
    section = entry.setting[0]
    if section not in SECTIONS:
        beside = ["grid", "search"] if entry.key[:1] == ("variants",) else []
        homes = [f"{name}.{section}" for name in SECTIONS if section in _keys(name)]
        hint = f"Did you mean {' or '.join(homes)}?" if homes else suggest(section, SECTIONS + beside)
        raise entry.mistake(f"{section} is not a section of the run settings. {hint}")
    if len(entry.setting) == 1:
        example = f"{{{SELECTORS[section][0]}: {entry.value}}}" if section in SELECTORS else "{key: value}"
        raise entry.mistake(
            f"{section} is {shown(entry.value)}, but must hold keys, as in `{section}: {example}`."
        )
    if entry.setting[1] not in _keys(section):
        raise entry.mistake(f"{entry.name} is not a known key. {suggest(entry.setting[1], _keys(section))}")


def _keys(section: str) -> list[str]:
    return [key for model in section_classes(section) for key in model.model_fields]


def resolve(entries: list[Entry]) -> tuple[RunSettings, dict[Setting, str]]:
    """The settings, and why each `(section, key)` that was written but has no effect has none."""
    entries, unused = for_finished_model(entries)
    tree = nest(entries)
    sections: dict[str, Any] = {}
    for section in SECTIONS:
        values = tree.get(section, {})
        own = [entry for entry in entries if entry.setting[0] == section]
        model, choice = _choose(section, values, own)
        applying = {key: value for key, value in values.items() if key in model.model_fields}
        unused |= {(section, key): f"{choice} has no such setting" for key in values.keys() - applying.keys()}
        _check_set(applying, (section,), own)
        try:
            sections[section] = settings = model.model_validate(applying)
        except ValidationError as error:
            key, message = explain(error, model, applying, (section,))
            raise _blame(key, message, own) from error
        unused |= {(section, key): reason for key, reason in settings.idle().items()}
    if sections["model"].name in (CHECKPOINT, EMBEDDINGS) and sections["train"].epochs:
        message = f"the model {sections['model'].name} can only be scored. Set train.epochs to 0."
        raise _blame(("model", "embeddings"), message, entries)
    if isinstance(sections["model"], StagedModel.Settings) and sections["model"].frozen_stages == "all":
        sections["train"] = sections["train"].model_copy(update={"backbone_lr": None})
        unused.setdefault(("train", "backbone_lr"), "all stages are frozen")
    run = RunSettings(**sections)
    return replace(run, train=run.setup.train), unused


def _choose(section: str, values: dict[str, Any], own: list[Entry]) -> tuple[type[Settings], str]:
    if section in FIXED:
        return FIXED[section], section
    key, default = SELECTORS[section]
    choice = values.setdefault(key, None if section == "data" and "test" in values else default)
    if section == "data":
        return data_settings_class(choice), "generated data" if choice == default else "data from files"
    known = COMPONENTS[section]
    if not isinstance(choice, str) or choice not in known:
        message = (
            f"{section}.name is {shown(choice)}, which is not a known {section}. {suggest(choice, known)}"
        )
        raise _blame((section, key), message, own)
    return known[choice].Settings, f'the {section} "{choice}"'


def _check_set(values: dict[str, Any], parent: Setting, own: list[Entry]) -> None:
    for key, value in values.items():
        name = ".".join(setting := (*parent, key))
        if isinstance(value, dict):
            _check_set(value, setting, own)
        elif value == UNSET:
            raise _blame(setting, f"{name} must be set: pass --set {name}=..., or extend this file.", own)


def _blame(key: tuple[Any, ...], message: str, own: list[Entry]) -> InputError:
    """The mistake, placed at the last entry that is closest to `key`."""
    for length in range(len(key), 0, -1):
        for entry in reversed(own):
            if entry.setting[:length] == key[:length]:
                return entry.mistake(message)
    return InputError(message)
