"""Whatever is edited, in whatever order, a store gives the table that an empty one would."""

import json
import random
import shutil

import pytest
from PIL import Image

from orchestrator import run_study
from tests.studying import write_faces

LOSS = """
from pathlib import Path
from fairtrain.losses import LOSSES, MarginLoss
from near import shift

@LOSSES.register("mine")
class Mine(MarginLoss):
    class Settings(MarginLoss.Settings):
        file: str

    def margin(self, cosines):
        return cosines - VALUE - shift() - float(Path(self.settings.file).read_text())
"""
METHOD = """
from fairtrain.methods import METHODS, Method

@METHODS.register("mine")
class Mine(Method):
    def objective(self, step):
        return step.classify().values.mean() + VALUE * step.embeddings.square().mean()
"""
EDITS = ("setting", "loss", "method", "far module", "file", "image", "label")
COMPONENTS = {"loss mine": ("loss", "far module"), "method mine": ("method",)}
ROWS = {"loss mine": "Loss", "method mine": "Method"}


def lay_out(folder, state):
    """The study, with each thing that can be edited in the state given. Earlier states come back."""
    (folder / "loss.py").write_text(LOSS.replace("VALUE", str(state["loss"] / 10)))
    (folder / "method.py").write_text(METHOD.replace("VALUE", str(state["method"] + 1)))
    (folder / "near.py").write_text("def shift():\n    import far\n    return far.SHIFT")
    (folder / "far.py").write_text(f"SHIFT = {state['far module'] / 7}")
    (folder / "margin.txt").write_text(str(state["file"] / 9))
    for person in range(30):
        Image.new("RGB", (32, 32), (80 * state["image"], person, 0)).save(
            folder / f"faces/faces{person}/x.png"
        )
    lines = (f"faces{person},{'ab'[person // (state['label'] + 1) % 2]}\n" for person in range(30))
    (folder / "labels.csv").write_text("identity,group\n" + "".join(lines))
    return {
        "plugins": [folder / "loss.py", folder / "method.py"],
        "seeds": [0],
        "base": {
            "data": {"source": folder / "faces", "attributes": folder / "labels.csv"},
            "model": {"input_size": 16, "width": 4},
            "train": {"epochs": 2, "batch_size": 16, "lr": 0.1 / (1 + state["setting"])},
            "eval": {"far": 0.1, "fpr": 0.1, "metrics": ["threshold"]},
        },
        "variants": {
            "Loss": {"loss": {"name": "mine", "file": folder / "margin.txt"}},
            "Method": {"method": {"name": "mine"}},
        },
    }


@pytest.mark.parametrize("seed", range(3))
def test_every_table_is_that_of_a_fresh_store_unless_it_says_otherwise(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(
        "orchestrator.report.outputs.write_figures", lambda *_: []
    )  # they take most of the time
    draws, state = random.Random(seed), dict.fromkeys(EDITS, 0)
    write_faces(tmp_path / "faces")
    states_by_code, accepted_edits, times_accepted = {}, set(), 0

    def fresh(state):
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        return run_study(lay_out(tmp_path, state), tmp_path / "fresh", debug=True).runs

    for step, edit in enumerate(
        [EDITS[0], *draws.sample(EDITS, len(EDITS)), *draws.choices(EDITS[1:4], k=5)]
    ):
        state = state | {edit: draws.choice([value for value in range(3) if value != state[edit]])}
        accept = step > 0 and draws.random() < 0.5
        results = run_study(lay_out(tmp_path, state), tmp_path / "out", accept_code=accept, debug=True)
        origins = json.loads((tmp_path / "out/study/study.json").read_text())
        for part, edits in COMPONENTS.items():
            states_by_code[origins["code"][part]] = {name: state[name] for name in edits}
            accepted_edits |= {part} if accept and edit in edits else set()

        # The provenance names the code that trained each row. With that code, a fresh store must agree.
        claimed = dict(state)
        for each in origins["accepted_code"]:
            assert each["component"] in accepted_edits and each["rows"] == [ROWS[each["component"]]]
            assert each["trained_with"] != each["current"]
            claimed |= states_by_code[each["trained_with"]]
            times_accepted += 1
        assert results.runs.equals(fresh(claimed)), (step, edit, accept)
        assert ("accepted" in (tmp_path / "out/study/table.md").read_text()) == (claimed != state)
    assert times_accepted
