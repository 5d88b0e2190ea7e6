"""Sample faces of each learned subset, stored so that a report needs no access to the data."""

from typing import Any

import numpy as np

from fairtrain.data.faceset import FaceSet


def sample_faces(history: list[dict[str, Any]], train: FaceSet, size: int) -> dict[str, np.ndarray]:
    partitions = [partition for entry in history for partition in entry.get("partitions", [])]
    samples = [
        (image, number, subset)
        for number, partition in enumerate(partitions)
        for subset, images in enumerate(partition["samples"])
        for image in images
    ]
    if not samples:
        return {}
    images, numbers, subsets = np.array(samples).T
    return {"images": train.read(images, size), "partition": numbers, "subset": subsets}
