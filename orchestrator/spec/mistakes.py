"""Pydantic's errors as sentences that name the key, the value and what would work."""

import json
import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from fairtrain.errors import suggest
from orchestrator.spec.document import Key, dotted


def shown(value: Any) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def explain(error: ValidationError, model: type[BaseModel], given: Any, prefix: Key = ()) -> tuple[Key, str]:
    """The key of the most telling error, and a sentence about it."""
    # Of a union's complaints, the deepest comes from the member that the user meant.
    problem = max(error.errors(), key=lambda item: (item["type"] == "extra_forbidden", len(item["loc"])))
    key = (*prefix, *_written(problem["loc"], given))
    name, value = dotted(key) or "the spec", problem["input"]
    match problem["type"]:
        case "extra_forbidden":
            known = _fields_at(model, problem["loc"][:-1])
            return key, f"{name} is not a known key. {suggest(problem['loc'][-1], known)}"
        case "missing":
            return key, f"{dotted((*key, problem['loc'][-1]))} must be set."
        case "literal_error":
            choices = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
            return key, f"{name} is {shown(value)}, which is not allowed. {suggest(value, choices)}"
        case "model_type" | "dict_type":
            reason = "it must hold keys and values"
        case "tuple_type" | "list_type":
            reason = "it must be a list, in square brackets"
        case "value_error":
            reason = str(problem["ctx"]["error"]).rstrip(".")
        case _:
            reason = problem["msg"].replace("Input", "it", 1)
    end = "" if reason.endswith("?") else "."
    return key, f"{name}{'' if isinstance(value, dict) else f' is {shown(value)}'}: {reason}{end}"


def _written(location: Key, given: Any) -> Iterator[str | int]:
    """The location without the names of union members, which users never wrote."""
    for part in location:
        if (isinstance(given, dict) and part in given) or (isinstance(given, list) and isinstance(part, int)):
            given = given[part]  # type: ignore[index]
            yield part


def _fields_at(model: type[BaseModel], location: Key) -> list[str]:
    models = [model]
    for part in location:
        fields = [
            each.model_fields[part] for each in models if isinstance(part, str) and part in each.model_fields
        ]
        models = [inner for field in fields for inner in models_in(field.annotation)] or models
    return list(dict.fromkeys(name for each in models for name in each.model_fields))


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The pydantic models that a type annotation mentions."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)
