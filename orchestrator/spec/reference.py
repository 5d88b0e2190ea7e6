"""The JSON Schema and the reference page, both generated from the settings models."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from orchestrator.spec.mistakes import models_in
from orchestrator.spec.schema import StudyFile
from orchestrator.spec.settings import COMPONENTS, SECTIONS, section_classes

INTRODUCTION = """# Spec reference

Every key of a study file, with its default. `orchestrator schema --markdown` generates this page from the
settings models. [specs.md](specs.md) explains how the keys combine."""


def json_schema() -> dict[str, Any]:
    """A schema for editors. It is looser than `plan`, since a file's settings may be completed by others."""
    models: list[type[BaseModel]] = [
        StudyFile,
        *(model for section in SECTIONS for model in section_classes(section)),
    ]
    references, schema = models_json_schema([(model, "validation") for model in dict.fromkeys(models)])
    definitions = schema["$defs"]

    def take(model: type[BaseModel]) -> dict[str, Any]:
        return dict(definitions[references[model, "validation"]["$ref"].rpartition("/")[2]])

    sections = {}
    for section in SECTIONS:
        keys: dict[str, list[Any]] = {}
        for model in section_classes(section):
            for key, value in take(model)["properties"].items():
                keys[key] = [each for each in keys.get(key, []) if each != value] + [value]
        if section in COMPONENTS:
            keys["name"] = [
                {"enum": list(COMPONENTS[section])},
                {"type": "string", "description": "A plugin's name."},
            ]
        properties = {
            key: values[0] if len(values) == 1 else {"anyOf": values} for key, values in keys.items()
        }
        sections[section] = {
            "type": "object",
            "properties": properties,
            "additionalProperties": section in COMPONENTS,
        }
    root = take(StudyFile)
    root["properties"]["base"] = {"type": ["object", "null"], "properties": sections}
    definitions["Variant"]["properties"] |= sections
    definitions["Variant"]["type"] = ["object", "null"]
    listed = {reference["$ref"].rpartition("/")[2] for reference in references.values()}
    definitions = {name: value for name, value in definitions.items() if name not in listed}
    for name in ("Columns", "Objective", "FileSet", "GeneratedSet"):  # each has a one-word short form
        definitions[name]["type"] = ["object", "string"]
        definitions[name].pop("required", None)
    for key in ("objective", "constraints"):
        several = definitions["Search"]["properties"][key]
        definitions["Search"]["properties"][key] = {"anyOf": [several, several["items"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def reference() -> str:
    seen: set[type[BaseModel]] = set()
    parts = [INTRODUCTION, "## The study", *_tables("Top level", StudyFile, seen), "## Run settings"]
    for section in SECTIONS:
        names: dict[Any, list[str]] = {}
        for name, component in COMPONENTS.get(section, {}).items():
            names.setdefault(component.Settings, []).append(f"`{name}`")
        for model in dict.fromkeys(section_classes(section)):
            kind = ", ".join(names.get(model, [])) or (
                model.__name__.removesuffix("Data").lower() if section == "data" else ""
            )
            parts += _tables(f"`{section}`: {kind}".removesuffix(": "), model, seen, nested=False)
    return "\n\n".join(parts)


def _tables(
    title: str, model: type[BaseModel], seen: set[type[BaseModel]], nested: bool = True
) -> Iterator[str]:
    if nested and model in seen:
        return
    seen.add(model)
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in model.model_fields.items():
        if key == "name" and field.is_required():
            continue
        value = field.get_default(call_default_factory=True)
        default = (
            "required"
            if field.is_required()
            else f"`{json.dumps(value, default=lambda each: each.model_dump(exclude_defaults=True))}`"
        )
        meaning = " ".join((field.description or "").split()).replace("|", r"\|")
        lines.append(f"| `{key}` | {default} | {meaning} |")
    yield f"### {title}\n\n" + ("\n".join(lines) if len(lines) > 2 else "It has no settings.")
    for key, field in model.model_fields.items():
        for inner in models_in(field.annotation):
            yield from _tables(f"{inner.__name__} (in `{key}`)", inner, seen)
