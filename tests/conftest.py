import os
import sys
from pathlib import Path

import pytest

from fairtrain.registry import LOSSES, METHODS, MODELS

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, and torch would take every core


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FAIRTRAIN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def outside_data():
    """The folder with `faces/` and `formats/`: photographs and lists that the project may not hold."""
    if "FAIRTRAIN_TEST_DATA" not in os.environ:
        pytest.skip("FAIRTRAIN_TEST_DATA is not set")
    return Path(os.environ["FAIRTRAIN_TEST_DATA"])


@pytest.fixture(autouse=True)
def plugins_forgotten():
    """Plugins register for the life of a process, and one test's must not meet another's."""
    yield
    for name in [name for name in sys.modules if name.startswith("orchestrator_plugin_")]:
        del sys.modules[name]
        for registry in (LOSSES, METHODS, MODELS):
            for key in [key for key, component in registry.items() if component.__module__ == name]:
                del registry._classes[key]
