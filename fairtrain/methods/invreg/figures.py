"""What figures show of a run's partitions, stored so that a report needs no access to the data."""

import json
from typing import Any

import numpy as np

from fairtrain.methods.invreg.method import InvReg
from fairtrain.methods.invreg.records import makeup


def partition_arrays(protocol: str, trainer: Any) -> dict[str, np.ndarray]:
    """The arrays for one kind of figure, from a `Trainer`."""
    return _sample_faces(trainer) if protocol == "partition_faces" else _makeups(trainer)


def _makeups(trainer: Any) -> dict[str, np.ndarray]:
    """Counted afresh: the history has the labels of its day, and relabelling retrains nothing."""
    method = trainer.method
    if not isinstance(method, InvReg) or not method.subsets:
        return {}
    partitions = zip(method.partitions.cpu().numpy(), method.subsets, strict=True)
    return {"makeups": np.array([json.dumps(makeup(*partition, trainer.faces)) for partition in partitions])}


def _sample_faces(trainer: Any) -> dict[str, np.ndarray]:
    partitions = [partition for entry in trainer.history for partition in entry.get("partitions", [])]
    samples = [
        (image, number, subset)
        for number, partition in enumerate(partitions)
        for subset, images in enumerate(partition["samples"])
        for image in images
    ]
    if not samples:
        return {}
    images, numbers, subsets = np.array(samples).T
    return {
        "images": trainer.faces.read(images, trainer.model.input_size),
        "partition": numbers,
        "subset": subsets,
    }
