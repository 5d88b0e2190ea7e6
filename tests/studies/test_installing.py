"""The package as users install it, used outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.studying import ROOT, finish, python_path, start


@pytest.mark.ray
def test_a_wheel_built_from_a_git_url_runs_a_study(tmp_path):
    source, site, home = tmp_path / "source", tmp_path / "site", tmp_path / "home"
    for name in ("fairtrain", "orchestrator", "studies"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        subprocess.run(["git", *command.split()], cwd=source, check=True, capture_output=True)
    install = [
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        f"git+file://{source}",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    shutil.rmtree(source)

    home.mkdir()
    place = {"cwd": home, "env": os.environ | {"PYTHONPATH": python_path(site)}}
    where = subprocess.run(
        [sys.executable, "-c", "import orchestrator as o; print(o.__file__)"],
        capture_output=True,
        text=True,
        **place,
    )
    assert where.stdout.startswith(str(site))
    finish(start("init", **place))
    (home / "studies/search.yaml").write_text("my own")
    assert "Wrote 0 files" in finish(start("init", **place))
    assert (home / "studies/search.yaml").read_text() == "my own"
    output = finish(
        start(
            "run",
            "studies/lambda_sweep.yaml",
            "--recipe",
            "studies/recipes/tiny.yaml",
            "--set",
            "seeds=0",
            **place,
        )
    )
    assert "INV-REG (weight=0.2)" in output
    assert (home / "results/lambda_sweep/report.html").exists()
