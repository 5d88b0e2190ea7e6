"""The function that Ray Train runs in every process of a worker group: take segments until retired."""

import gc
import os
import pickle
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import ray

from fairtrain.errors import InputError
from orchestrator.errors import ExecutionError
from orchestrator.messages import SESSION, Fatal, Finished, Ready
from orchestrator.worker.config import GroupConfig, StudyConfig

if TYPE_CHECKING:
    import torch


def serve(config: dict[str, Any]) -> None:
    group: GroupConfig = config["group"]
    mailbox, rank = config["mailbox"], ray.train.get_context().get_world_rank()
    together = group.processes > len(group.workers)
    name = group.workers[0 if together else rank]
    actor = ray.cloudpickle.dumps(ray.get_runtime_context().current_actor)
    study: StudyConfig = ray.get(mailbox.register.remote(name, actor))
    _enter(study)
    gc.set_threshold(50_000)  # imports make many objects, and little garbage

    # torch is imported here, so that Ray Train's controller, which also loads this module, goes without it.
    from orchestrator.worker import peers
    from orchestrator.worker.worker import Worker, describe_failure, open_device

    def tell(message: Any) -> None:
        ray.get(mailbox.send.remote(SESSION, message))

    try:
        open_device(device := _device(group), group.cpus)
        if together:
            peers.form_group(group, rank, device)
        worker = Worker(name, study, tell)
        peers.on_all(True)
    except (InputError, ExecutionError) as error:
        tell(Fatal(str(error), isinstance(error, InputError)))
        raise
    if peers.is_leader():
        tell(Ready(name))

    while job := peers.from_leader(ray.get(mailbox.next.remote(name)) if peers.is_leader() else None):
        try:
            assignment, wait = pickle.loads(job)
            finished = Finished(name, unreadable=worker.do(assignment, device, wait))
        except ExecutionError as error:
            tell(Fatal(str(error)))
            raise
        except Exception as error:
            if together and peers.is_broken_link(error):
                raise  # a peer has died, which is the loss of a worker and no fault of the run's
            failure = describe_failure(error)
            # After any other error the peers may be stuck in a collective, or the GPU unusable.
            if not failure.diverged and (together or group.gpus):
                tell(Finished(name, failure, reusable=False))
                raise
            finished = Finished(name, failure)
        if peers.is_leader():
            tell(finished)


def _enter(study: StudyConfig) -> None:
    """Take on the driver's folder and variables. A node with its own keys to the bucket keeps those."""
    has_keys = "AWS_ACCESS_KEY_ID" in os.environ
    os.environ.update(
        {
            name: value
            for name, value in study.environment.items()
            if not (has_keys and name.startswith("AWS_"))
        }
    )
    with suppress(OSError):
        os.chdir(study.folder)


def _device(group: GroupConfig) -> "torch.device":
    import torch

    if not group.gpus:
        return torch.device("cpu")
    visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",")  # with the peers' GPUs, if there are peers
    return torch.device("cuda", visible.index(str(ray.get_gpu_ids()[0])))
