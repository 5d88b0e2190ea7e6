"""Scoring a row that trains nothing."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.cache import kept
from fairtrain.data.faceset import FaceSet
from fairtrain.embedding import embed_views
from fairtrain.errors import DivergedError, InputError
from fairtrain.models.base import to_channels_last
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
            found = kept(digest(self.key, faces.fingerprint, mirror), size, lambda: views()[mirror].numpy())
            return views()[mirror] if found is None else torch.from_numpy(np.array(found))

        return {mirror: view(mirror) for mirror in mirrors}


def score_finished(job: Job) -> None:
    run = job.assignment.segment.run
    network: Any = open_finished(
        job.model_settings(), job.splits, run.data, run.seed if run.record.seeded else 0
    )
    origin = provenance(run, job.device, job.guard.plugins, {})
    if not isinstance(network, Embeddings):
        network.to(job.device).register_forward_hook(job.pulse.tick)
        to_channels_last(network)
        network = Remembered(network, digest(run.keys[0], origin.device, origin.versions), job)
    try:
        score(job, network, WEIGHTS, origin)
    except DivergedError as error:  # nothing was trained, so the model itself is at fault
        raise InputError(str(error)) from error
    with job.pulse.storage():
        name = object_name("states", run.keys[0], WEIGHTS)
        job.report({name: job.store.write(name, StateRecord(history=[], provenance=origin))}, [], "")
