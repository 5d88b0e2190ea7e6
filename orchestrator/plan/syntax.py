"""What a module does, apart from its comments, docstrings, layout and messages."""

import ast
import re
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

from orchestrator.plan.hashing import digest
from orchestrator.spec.imports import imported_names

_SPEAKERS = {"print", "warn", "debug", "info", "warning", "error", "critical"}
_PROSE = re.compile(r"[A-Za-z]{2} |[ :][A-Za-z]{2}")


class Syntax(NamedTuple):
    hash: str
    imports: list[str]
    mentions: frozenset[str]
    """The names that it reads from any object, or holds as text."""
    texts: frozenset[str]
    """Its strings, other than the names that it registers."""
    looks_up: frozenset[str]
    """The objects that it indexes by something other than a constant, as in `LOSSES[name]`."""


@cache
def parse(source: bytes, ours: bool) -> Syntax:
    """In our own code every sentence is a message. In a user's, one may be a prompt, and so it counts."""
    tree, mentions, looks_up = ast.parse(source), set(), set()
    texts: Counter[str] = Counter()

    def essence(node: Any, spoken: bool = False) -> Any:
        match node:
            case list():
                return [essence(item, spoken) for item in node if not _does_nothing(item)]
            case ast.Raise(exc=ast.Call(func=error)):
                return ["Raise", essence(error)]
            case ast.Assert(test=test):
                return ["Assert", essence(test)]
            case ast.Constant(value=str()) | ast.JoinedStr() if ours and _is_prose(node):
                return "message"
            case ast.Constant(value=str()) if spoken:
                return "message"
            case ast.Constant(value=value):
                mentions.add(str(value))
                texts.update([value] if isinstance(value, str) else [])
                return repr(value)
            case ast.ClassDef(name=name) if ours and name.endswith("Settings"):
                # Their values are in the key, so declaring one more with a default changes nothing.
                node.body = [item for item in node.body if not isinstance(item, ast.AnnAssign)]
            case ast.Expr(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name))):
                spoken = spoken or name in _SPEAKERS
            case ast.Call(func=ast.Attribute(attr="register"), args=[ast.Constant(value=str(name))]):
                texts[name] -= 1
            case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), slice=index):
                looks_up.update([] if isinstance(index, ast.Constant) else [name])
            case ast.Attribute(attr=name):
                mentions.add(name)
        if not isinstance(node, ast.AST):
            return node
        fields = ((name, essence(value, spoken)) for name, value in ast.iter_fields(node))
        # Newer Pythons add fields, which are empty in code that older ones accept.
        return [type(node).__name__, {name: value for name, value in fields if value not in (None, [])}]

    imports = list(imported_names(tree))
    return Syntax(digest(essence(tree)), imports, frozenset(mentions), frozenset(+texts), frozenset(looks_up))


def _is_prose(node: ast.AST) -> bool:
    texts = [
        each.value
        for each in ast.walk(node)
        if isinstance(each, ast.Constant) and isinstance(each.value, str)
    ]
    return any(" " in text and "->" not in text and _PROSE.search(text) for text in texts)  # -> as in einsum


def _does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
