import pytest
import torch

from fairtrain.errors import InputError
from tests.training import two_workers
from tests.training.runs import trainer


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    torch.multiprocessing.spawn(two_workers.work, (folder,), nprocs=2)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("objective", two_workers.OBJECTIVES, ids=str)
def test_two_workers_produce_one_workers_gradients(workers, objective):
    want = two_workers.gradients(*objective)
    torch.testing.assert_close(workers[0]["gradients"][objective], want, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("run", two_workers.RUNS)
def test_resuming_two_workers_is_bit_identical(workers, run):
    (whole, resumed), (other_whole, _) = (worker["resumed"][run] for worker in workers)
    assert whole == resumed == other_whole


def test_gradients_are_averaged_over_workers(workers):
    torch.testing.assert_close(workers[1]["averaged"], two_workers.averaged())


def test_both_workers_end_with_one_network(workers):
    assert workers[0]["network"] == workers[1]["network"]


def test_two_workers_share_out_one_workers_batches(workers):
    assert torch.equal(torch.cat([worker["labels"] for worker in workers], 1), two_workers.labels_seen())


def test_nan_on_one_worker_stops_both(workers):
    assert all("at step 3 of 4" in worker["failure"] for worker in workers)


def test_resuming_on_another_number_of_workers_is_refused(workers):
    with pytest.raises(InputError, match="saved with 2 workers, but this run has 1"):
        trainer().load_state_dict(workers[0]["state"])


def test_every_loss_and_method_gives_both_workers_one_timm_network(workers):
    assert len(workers[0]["on timm"]) == 3 * len(two_workers.EVERY_RUN)
    for name in ("on timm", "accumulated"):
        assert workers[0][name] == workers[1][name]
