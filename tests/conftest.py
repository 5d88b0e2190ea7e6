import os
import re
import shutil
from pathlib import Path

import pytest

from orchestrator.spec.plugins import Plugins
from orchestrator.spec.shipped import STUDIES
from tests.buckets import Bucket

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


@pytest.fixture(scope="session")
def pretrained():
    """The fine-tuning recipe's backbone, if its weights are in the hub's cache. No test downloads."""
    from huggingface_hub import try_to_load_from_cache

    architecture = re.search(r"architecture: (\S+)", (STUDIES / "recipes/finetune.yaml").read_text())[1]
    if not isinstance(try_to_load_from_cache(f"timm/{architecture}", "model.safetensors"), str):
        pytest.skip(f"needs the weights of {architecture}: run `make weights`")
    return architecture


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A real S3 server on loopback, with the AWS variables that lead to it."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's weed")
    server = Bucket(tmp_path / "server")
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(autouse=True)
def plugins_forgotten():
    """Plugins stay registered until others are loaded, and one test's must not meet another's."""
    yield
    Plugins().load()
