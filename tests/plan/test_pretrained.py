"""Pretrained weights, and the training set's groups, in a run's key."""

import pytest
import torch
from safetensors.torch import save_file

from fairtrain.models.hub import import_timm
from orchestrator import plan_study
from orchestrator.plan.pretrained import Pretrained
from orchestrator.store import Store
from tests.studying import call, debug_run, weights, write_faces, write_study

STUDY = """
seeds: [0]
base:
  model: {name: timm, architecture: test_resnet, input_size: 16, stage: 1, frozen_stages: all}
  train: {epochs: 1}
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Publishes new weights, as if they had been downloaded. Returns the first layer's."""

    def publish(seed):
        torch.manual_seed(seed)
        state = import_timm().create_model("test_resnet").state_dict()
        save_file(state, tmp_path / "blob")
        return state["conv1.0.weight"]

    monkeypatch.setattr("fairtrain.models.backbones.download", lambda _: tmp_path / "blob")
    return publish


def test_the_key_has_the_bytes_of_the_weights_and_not_their_place(tmp_path, hub):
    spec, out, first = write_study(tmp_path, STUDY), tmp_path / "out", hub(0)
    assert debug_run(spec, out) == 0
    assert first.numpy().tobytes() in weights(out)["base", 0]
    copy = tmp_path / "copy.safetensors"
    copy.write_bytes((tmp_path / "blob").read_bytes())
    assert plan_study(spec, out, {"model.pretrained": str(copy)}).epochs_to_train == 0
    hub(1)
    assert plan_study(spec, out).epochs_to_train == 1
    (tmp_path / "blob").unlink()
    assert call("export", out / "study", "--format", "weights") == 0


def test_a_node_without_the_file_gets_it_from_the_store(tmp_path, hub, monkeypatch):
    monkeypatch.setenv("FAIRTRAIN_CACHE", str(tmp_path / "node"))
    hub(0)

    class Model:
        def pretrained_file(self):
            return tmp_path / "blob"

    planned, content = Pretrained.of(Model()), (tmp_path / "blob").read_bytes()
    planned.share(Store(tmp_path / "out"))
    hub(1)  # the node has other weights under that name
    assert planned.locate(Store(tmp_path / "out")).read_bytes() == content


def test_new_groups_retrain_the_rows_that_sample_by_them(tmp_path):
    write_faces(tmp_path / "faces")

    def label(shift):
        lines = [f"faces{person},{'ab'[(person + shift) % 30 < 10]}" for person in range(30)]
        (tmp_path / "groups.csv").write_text("\n".join(["identity,group", *lines]))

    label(0)
    write_faces(tmp_path / "others", seed=1)
    data = "base: {data: {source: faces, attributes: groups.csv, test: others}}"
    spec = write_study(tmp_path, f"seeds: [0]\n{data}\ngrid: {{train.sampler: [identities, groups]}}")
    assert debug_run(spec, tmp_path / "out") == 0
    label(3)
    assert [row["epochs_to_train"] for row in plan_study(spec, tmp_path / "out").rows] == [0, 4]
