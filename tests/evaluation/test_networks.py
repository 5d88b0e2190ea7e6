"""From a network and a set of faces to scores."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.distributed as dist

from fairtrain.data.faceset import Pairs, Templates
from fairtrain.data.settings import GeneratedData
from fairtrain.data.splits import open_splits
from fairtrain.embedding import embed
from fairtrain.errors import DivergedError, InputError
from fairtrain.evaluation import Evaluation, People, all_pairs, evaluate, tar_at_far
from fairtrain.evaluation.protocols import check, default_protocol
from fairtrain.models import build_model
from fairtrain.registry import MODELS
from fairtrain.scores import METRICS


def small_network():
    torch.manual_seed(0)
    return build_model(MODELS.settings("small"))


def splits():
    return open_splits(GeneratedData(identities=40, sets={"masked": {"kind": "masked"}}), selects=False)


@pytest.fixture(scope="module")
def faces():
    masked = splits().named("masked")
    return masked.subset(np.flatnonzero(masked.labels % 8 == 0))


def test_embedding_covers_every_image_and_leaves_no_trace(faces):
    network, some = small_network(), faces.subset(np.arange(65))
    network.bn2.eval()
    state = torch.get_rng_state()
    got = embed(network, some, "cpu", mirror=True)
    assert network.training and not network.bn2.training
    assert torch.equal(torch.get_rng_state(), state)
    images = torch.from_numpy(some.read(np.arange(65), 32)).permute(0, 3, 1, 2) / 127.5 - 1
    network.eval()
    torch.testing.assert_close(got, network(images) + network(images.flip(3)), atol=1e-3, rtol=1e-4)


def test_tar_takes_no_mirror_and_all_pairs_does(faces):
    network = small_network()
    tar, pairs = evaluate(network, faces, [Evaluation("tar", 0.01), Evaluation("allpairs", 0.01)])
    plain, mirrored = (
        People.of(embed(network, faces, "cpu", mirror), faces.labels, faces.attribute(faces.group))
        for mirror in (False, True)
    )
    assert tar.scores == tar_at_far(plain, 0.01).scores
    assert pairs.scores == all_pairs(mirrored, 0.01).scores


def test_each_protocol_gives_the_metrics_listed_for_it(faces):
    rows = np.arange(len(faces))
    pairs = Pairs(rows[:-1], rows[1:], faces.labels[:-1] == faces.labels[1:])
    listed = replace(
        faces, pairs=pairs, templates=Templates(rows, rows, np.ones(len(rows)), lambda: (pairs, ""))
    )
    protocols = [*dict.fromkeys(metric.protocol for metric in METRICS.values()), "hard_pairs"]
    results = evaluate(
        small_network(), listed, [Evaluation(name, 0.01, intervals=True) for name in protocols]
    )
    for protocol, result in zip(protocols, results, strict=True):
        names = {name for name, metric in METRICS.items() if metric.protocol == protocol}
        assert {score.metric for score in result.scores} == names
    hard = results[-1].arrays
    assert np.array_equal(hard["second_images"], faces.read(hard["second"], 32))
    assert default_protocol(listed) == "templates"


@pytest.mark.parametrize("protocol", ["masked", "pairs", "templates"])
def test_a_protocol_that_the_set_cannot_support_is_refused(faces, protocol):
    with pytest.raises(InputError, match=f"The {protocol} protocol needs"):
        check(protocol, replace(faces, attributes={}, group=None))


def test_a_broken_network_gets_no_score(faces):
    network = small_network()
    network.fc.bias.data[0] = torch.nan
    with pytest.raises(DivergedError):
        evaluate(network, faces, [Evaluation("tar", 0.01)])


@pytest.mark.parametrize("protocol", ["tar", "allpairs", "similarity", "hard_pairs"])
def test_a_network_that_gives_only_zeros_has_diverged(faces, protocol):
    network = small_network()
    for parameter in network.parameters():
        parameter.data.zero_()
    with pytest.raises(DivergedError, match="zeros"):
        evaluate(network, faces, [Evaluation(protocol, 0.01)])


def test_a_network_that_gives_one_point_gets_no_value_from_any_protocol(faces):
    network, rows = small_network(), np.arange(len(faces))
    network.fc.weight.data.zero_()
    groups = faces.attribute(faces.group).take(rows[:-1])
    pairs = Pairs(rows[:-1], rows[1:], faces.labels[:-1] == faces.labels[1:], groups)
    listed = replace(
        faces, pairs=pairs, templates=Templates(rows, rows, np.ones(len(rows)), lambda: (pairs, ""))
    )
    protocols = {metric.protocol for metric in METRICS.values()}
    results = evaluate(network, listed, [Evaluation(name, 0.01, intervals=True) for name in protocols])
    scores = [score for result in results for score in result.scores]
    assert {score.metric for score in scores} == set(METRICS)
    assert all(score.value is None and "collapsed" in score.note for score in scores)


def embed_on_rank(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    network, faces = small_network(), splits().train
    network.bn2.running_mean += rank
    shares = [embed(network, faces.subset(np.arange(size)), "cpu") for size in (1, 33)]
    halved = embed(network, faces.subset(np.arange(33)), "cpu", dtype=torch.bfloat16)
    assert halved.equal(shares[1].bfloat16())
    torch.save((shares, network.bn2.running_mean), folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_workers_share_the_work_and_use_the_first_ones_statistics(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    want = embed(small_network(), splits().train.subset(np.arange(33)), "cpu")
    torch.multiprocessing.spawn(embed_on_rank, (tmp_path,), nprocs=2)
    for rank in (0, 1):
        (one, many), statistics = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(torch.cat([one, many]), torch.cat([want[:1], want]), atol=1e-3, rtol=1e-4)
        assert (statistics == rank).all()
