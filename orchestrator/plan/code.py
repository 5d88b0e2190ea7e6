"""Fingerprints of the code that a result depends on."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import fairtrain
from fairtrain.errors import InputError
from fairtrain.evaluation import protocols
from fairtrain.models.finished import CHECKPOINT
from orchestrator.plan.hashing import digest
from orchestrator.plan.syntax import Syntax, parse
from orchestrator.spec.plugins import Plugins
from orchestrator.spec.settings import COMPONENTS

LOOP = "training loop"
PARTITION_PROTOCOLS = ("partition_faces", "partition_makeup")  # for figures, on the training set
_ROOT = Path(fairtrain.__file__).parent
# Read now, as the modules are imported, so that an edit during a long study is not taken for what runs.
SOURCES = {
    ".".join(path.relative_to(_ROOT.parent).with_suffix("").parts): path.read_bytes()
    for path in _ROOT.rglob("*.py")
}
_REGISTRIES = {"loss": "LOSSES", "method": "METHODS", "model": "MODELS"}
_WITHOUT_EFFECT = {"fairtrain.errors", "fairtrain.registry", "fairtrain.settings"}


class Fingerprint(NamedTuple):
    hash: str
    mentions: frozenset[str]
    is_plugin: bool
    texts: frozenset[str]
    """The strings in the user's own code."""


class Code:
    """The loop, the protocols and the registered components, as this process has them."""

    def __init__(self, plugins: Plugins) -> None:
        self.plugins = plugins
        self._known: dict[str, Fingerprint] = {}

    def __getitem__(self, component: str) -> Fingerprint:
        """The fingerprint of the loop, or of a component such as `loss arcface` or `protocol tar`."""
        if component not in self._known:
            self._known[component] = self._fingerprint(component)
        return self._known[component]

    def _fingerprint(self, component: str) -> Fingerprint:
        kind, _, name = component.partition(" ")
        alone: set[str] = set()
        if component == f"model {CHECKPOINT}":  # its embeddings are kept under its key
            roots = [COMPONENTS[kind][name].__module__, "fairtrain.embedding"]
        elif kind in COMPONENTS:
            roots = self._roots(component, COMPONENTS[kind][name])
        elif component == LOOP:
            roots = ["fairtrain.training.trainer"]
        elif name in PARTITION_PROTOCOLS:
            roots = ["fairtrain.methods.invreg.figures"]
        else:
            roots, alone = list(protocols.protocol_modules(name)), {protocols.__name__}
        modules = self._closure(roots) | alone
        while more := self._closure(self._borrowed(modules)) - modules:
            modules |= more
        ours = [parse(SOURCES[name], True) for name in modules & SOURCES.keys()]
        own = self._own(modules)
        versions = [self.plugins.packages[name] for name in modules & self.plugins.packages.keys()]
        return Fingerprint(
            digest(sorted([*(each.hash for each in ours + own), *versions])),
            frozenset().union(*(each.mentions for each in ours)),
            bool(own or versions),
            frozenset().union(*(each.texts for each in own)),
        )

    def _own(self, modules: set[str]) -> list[Syntax]:
        return [
            parse(module.source, False) for name, module in self.plugins.modules.items() if name in modules
        ]

    def _borrowed(self, modules: set[str]) -> Iterator[str]:
        """The modules of the components that the user's code may take from a registry."""
        own = self._own(modules)
        for kind, registry in COMPONENTS.items():
            any_name = any(_REGISTRIES[kind] in each.looks_up for each in own)
            for name, found in registry.items():
                named = any_name or any(name in each.texts for each in own)
                if named and (found.__module__ in SOURCES or self._users(found)):
                    yield from self._roots(f"{kind} {name}", found)

    def _roots(self, component: str, kind: type) -> list[str]:
        bases = [base.__module__ for base in kind.__mro__]
        if kind.__module__ in SOURCES:
            return bases
        if not (users := self._users(kind)):
            raise InputError(
                f"the {component} is defined in {kind.__module__}, which no plugin imports, so workers could "
                "not load it. Put it in a file, and list that under `plugins`."
            )
        return [*bases, *users, *self.plugins.computed]

    def _users(self, kind: type) -> list[str]:
        """A plugin that imports the class from a module of its own may also configure it."""
        home = {kind.__module__, kind.__module__.partition(".")[0]}
        return [root for root in self.plugins.roots if home & self._closure([root, *self.plugins.computed])]

    def _closure(self, roots: Iterable[str]) -> set[str]:
        """The modules, and all that they import from fairtrain, from the user's code and from packages."""
        found: set[str] = set()
        waiting = list(roots)
        while waiting:
            if (name := waiting.pop()) in found or name in _WITHOUT_EFFECT:
                continue
            found.add(name)
            if name in SOURCES:
                waiting += parse(SOURCES[name], True).imports
            elif name in self.plugins.modules:
                waiting += self.plugins.modules[name].imports(name)
            elif name.startswith("fairtrain."):  # a name that a package of ours only passes on
                package, _, attribute = name.rpartition(".")
                waiting.append(getattr(getattr(sys.modules.get(package), attribute, None), "__module__", ""))
        return found
