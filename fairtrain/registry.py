"""Losses, methods and models by name. Built-in ones and plugins register in the same way."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from fairtrain.errors import InputError, suggest
from fairtrain.settings import Settings

Component = TypeVar("Component", bound=type)


class ComponentSettings(Settings):
    """The settings of a loss, method or model. Each component nests a subclass named `Settings`."""

    name: str
    """The name that the component is registered under."""


class Registry(Mapping[str, Any]):
    """The classes of one kind of component. Importing that kind's package adds the built-in ones."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._classes: dict[str, Any] = {}

    def register(self, name: str) -> Callable[[Component], Component]:
        """A class decorator that makes the component available as `name`."""

        def add(component: Component) -> Component:
            owner = self._classes.get(name, component).__module__
            if owner != component.__module__:
                raise InputError(f'There is already a {self.kind} named "{name}", in {owner}.')
            self._classes[name] = component
            return component

        return add

    def remove(self, modules: Collection[str]) -> None:
        """Forget the components that those modules define."""
        self._classes = {name: kind for name, kind in self._classes.items() if kind.__module__ not in modules}

    def is_built_in(self, name: str) -> bool:
        return name in self and self[name].__module__.startswith("fairtrain.")

    def settings(self, name: str, **values: Any) -> Any:
        """The validated settings of the component called `name`."""
        if name not in self:
            raise InputError(f'"{name}" is not a known {self.kind}. {suggest(name, self)}')
        return self[name].Settings(name=name, **values)

    def __getitem__(self, name: str) -> Any:
        return self._classes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._classes))

    def __len__(self) -> int:
        return len(self._classes)


LOSSES = Registry("loss")
METHODS = Registry("method")
MODELS = Registry("model")
