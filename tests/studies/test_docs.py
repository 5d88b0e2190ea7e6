"""The docs' `sh` blocks are run, their studies are checked, and their links lead somewhere."""

import re
import shlex
import shutil

import pytest

from orchestrator import load_results
from orchestrator.spec.shipped import STUDIES
from tests.studying import ROOT, call

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "orchestrator " in "".join(blocks(page, "sh"))],
    ids=lambda page: page.name,
)
def test_the_commands_of_a_page_work(page, tmp_path, monkeypatch, request):
    """They run in this process and on tiny data, or ORL for `my_faces`. Other tests cover Ray, and `make`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    assert call("init") == 0
    shutil.copy(STUDIES / "recipes/tiny.yaml", "studies/recipes/small.yaml")
    if photographs := "my_faces" in "".join(blocks(page, "sh")):
        request.getfixturevalue("pretrained")
        (tmp_path / "my_faces").symlink_to(request.getfixturevalue("outside_data") / "faces/orl")
    for block in blocks(page, "yaml"):
        if named := re.match(r"# (\S+\.yaml)\n", block):
            (tmp_path / named[1]).write_text(block)
    commands = re.findall(
        r"^(?:python -m )?orchestrator (.*)", "".join(blocks(page, "sh")).replace("\\\n", ""), re.MULTILINE
    )
    assert commands
    for command in commands:
        words = shlex.split(command, comments=True)
        assert call(*words, *["--debug"] * (words[0] == "run" and "--debug" not in words)) == 0, command
    if photographs:
        found = load_results("results/finetune").runs.filter(split="test", metric="tar", group="All")["value"]
        assert len(found) == 3 and found.min() > 0.7  # chance is 0.01


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
