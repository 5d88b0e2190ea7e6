"""Users' own losses, methods and models, carried as source text so that workers need no copy."""

import linecache
import sys
import traceback
import types
from dataclasses import dataclass
from pathlib import Path

from fairtrain.errors import InputError

MODULE_PREFIX = "orchestrator_plugin_"


@dataclass(frozen=True)
class Plugin:
    path: Path
    source: bytes

    @classmethod
    def read(cls, path: Path) -> "Plugin":
        if not path.is_file():
            raise InputError(f"{path}: a plugin must be one Python file.")
        return cls(path, path.read_bytes())

    def load(self) -> None:
        """Run the file, which registers its components, unless this process already has."""
        name = MODULE_PREFIX + self.path.stem.replace(".", "_")
        if getattr(sys.modules.get(name), "__source__", None) == self.source:
            return
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(self.path)
        linecache.checkcache(module.__file__)
        try:
            exec(compile(self.source, self.path, "exec"), module.__dict__)
        except Exception as error:
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == module.__file__
            ]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            raise InputError(
                f"{self.path}:{line}: the plugin failed to load: {type(error).__name__}: {error}"
            ) from error
        module.__dict__["__source__"] = self.source
