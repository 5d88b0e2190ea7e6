"""Scoring a row that trains nothing."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.faceset import FaceSet
from fairtrain.embedding import embed_views
from fairtrain.frozen import keep
from fairtrain.models.finished import Embeddings, open_finished
from orchestrator.plan.hashing import digest
from orchestrator.store.index import object_name
from orchestrator.store.records import StateRecord
from orchestrator.worker.provenance import provenance
from orchestrator.worker.scoring import Job, score

WEIGHTS = "given"  # in place of the hash of trained weights: the key covers these


class Remembered:
    """A network whose embeddings are kept, so that another measure or a remedy costs no second pass."""

    def __init__(self, network: Any, key: str, job: Job) -> None:
        self.network, self.key, self.input_size, self._job = network, key, network.input_size, job

    def embed_set(
        self, faces: FaceSet, device: torch.device, mirrors: Collection[bool]
    ) -> dict[bool, Tensor]:
        @cache
        def views() -> dict[bool, Tensor]:
            found = embed_views(self.network, faces, device, mirrors)
            self._job.guard.check()  # or other weights' embeddings might be kept under this key
            return found

        def view(mirror: bool) -> Tensor:
            size = 4 * len(faces) * self.network.embedding_size
            kept = keep(digest(self.key, faces.fingerprint, mirror), size, lambda: views()[mirror].numpy())
            return views()[mirror] if kept is None else torch.from_numpy(np.array(kept))

        return {mirror: view(mirror) for mirror in mirrors}


def score_finished(job: Job) -> None:
    run = job.assignment.segment.run
    network: Any = open_finished(job.model_settings(), job.splits, run.data)
    origin = provenance(run, job.device, job.guard.plugins, {})
    if not isinstance(network, Embeddings):
        network.to(job.device).register_forward_hook(job.pulse.tick)
        for weights in network.parameters():
            if weights.dim() == 4:
                weights.data = weights.data.to(memory_format=torch.channels_last)
        network = Remembered(network, digest(run.keys[0], origin.device, origin.versions), job)
    score(job, network, WEIGHTS, origin)
    with job.pulse.storage():
        name = object_name("states", run.keys[0], WEIGHTS)
        job.report({name: job.store.write(name, StateRecord(history=[], provenance=origin))}, [], "")
