import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from fairtrain.data import loading
from fairtrain.data.cache import cached
from fairtrain.data.loading import batches
from fairtrain.data.sources import open_faces
from fairtrain.errors import InputError
from tests.data.layouts import WRITTEN, picture, put, write_insightface


def test_red_stays_red_from_every_source(tmp_path):
    packed = open_faces(WRITTEN / "colour")
    jpeg, png = packed.images.encoded(0), packed.images.encoded(1)
    put(tmp_path / "folder/red/1.jpg", jpeg)
    put(tmp_path / "folder/red/2.png", png)
    others = (
        open_faces(tmp_path / "folder"),
        open_faces(put(tmp_path / "a.bin", pickle.dumps(([jpeg, png], [1])))),
    )
    first, *rest = (next(batches(faces, [np.arange(2)], 112, "cpu")) for faces in (packed, *others))
    assert first.mean((0, 2, 3)).tolist() == pytest.approx([1, -1, -1], abs=0.02)
    assert all(torch.equal(first, other) for other in rest)


@pytest.mark.parametrize(("held_bytes", "threads"), [(1 << 30, 0), (0, 0), (0, 3)])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_batches_are_ordered_mirrored_and_scaled(device, held_bytes, threads, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setattr(loading, "HELD_SET_BYTES", held_bytes)
    faces, random = open_faces(WRITTEN / "im2rec"), np.random.default_rng(0)
    indices, flips = random.integers(32, size=(9, 5)), random.random((9, 5)) < 0.5
    found = list(batches(faces, indices, 112, device, flips, threads))
    for batch, wanted, mirrored in zip(found, indices, flips, strict=True):
        pixels = faces.read(wanted, 112)
        pixels[mirrored] = pixels[mirrored, :, ::-1]
        assert batch.is_contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(
            batch.cpu(), (torch.from_numpy(pixels).permute(0, 3, 1, 2) - 127.5) / 127.5
        )


def test_a_loader_thread_passes_on_the_name_of_a_bad_record(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "HELD_SET_BYTES", 0)
    faces = open_faces(write_insightface(tmp_path, [picture(0), picture(1)[:1000]], [0, 1]))
    with pytest.raises(InputError, match="record 2 cannot be read"):
        list(batches(faces, np.array([[0], [1], [0]]), 112, "cpu", threads=2))


def test_the_cache_keeps_one_entry_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTRAIN_CACHE", str(tmp_path))
    builds = []

    def build():
        builds.append(1)
        return {"values": np.arange(1000)}

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cached("kind", "key", build)["values"].sum(), range(4))) == {499_500}
    builds.clear()
    assert not cached("kind", "key", build)["values"].flags.writeable
    assert (builds, len(list(tmp_path.iterdir()))) == ([], 1)
    (path,) = tmp_path.glob("*/values.npy")
    put(path, path.read_bytes()[:500])
    assert cached("kind", "key", build)["values"].sum() == 499_500


def test_the_cache_needs_no_lock_and_outlives_a_killed_builder(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTRAIN_CACHE", str(tmp_path))
    monkeypatch.delattr("fcntl.flock")
    dies = "import os; from fairtrain.data.cache import cached; cached('kind', 'key', lambda: os._exit(9))"
    assert subprocess.run([sys.executable, "-c", dies], check=False).returncode == 9
    (draft,) = tmp_path.iterdir()
    assert cached("kind", "key", lambda: {"values": np.arange(3)})["values"].tolist() == [0, 1, 2]
    assert not draft.exists()
