import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FAIRTRAIN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def outside_data():
    """The folder with `faces/` and `formats/`: photographs and lists that the project may not hold."""
    if "FAIRTRAIN_TEST_DATA" not in os.environ:
        pytest.skip("FAIRTRAIN_TEST_DATA is not set")
    return Path(os.environ["FAIRTRAIN_TEST_DATA"])
