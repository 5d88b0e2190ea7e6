"""Labelling a set's identities with an attribute classifier that the user supplies."""

import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.attributes import LABEL_SOURCE, NOT_ATTRIBUTES
from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.loading import batches
from fairtrain.data.tables import column_name, write_table
from fairtrain.data.votes import Votes
from fairtrain.errors import InputError

Classifier = Callable[[Tensor], Any]
Scaling = Literal["signed", "unit", "imagenet"]

# The mean and deviation that each scaling takes from RGB values in [0, 1].
SCALINGS = {
    "signed": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "unit": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
BATCH_SIZE = 128


def load_classifier(path: Path, device: str = "cpu") -> Classifier:
    """An ONNX model, a `torch.export` or TorchScript file, or the function `classify` of a Python file."""
    try:
        match path.suffix.lower():
            case ".py":
                return runpy.run_path(str(path))["classify"]
            case ".onnx":
                import onnxruntime

                session = onnxruntime.InferenceSession(path)
                return lambda images: session.run(None, {session.get_inputs()[0].name: images.cpu().numpy()})[
                    0
                ]
            case ".pt2":
                return torch.export.load(path).module().to(device)
            case _:
                return torch.jit.load(path, map_location=device).eval()
    except Exception as error:  # each loader has exceptions of its own, and a Python file can raise any
        raise InputError(
            f"Cannot load the classifier {path}: {type(error).__name__}: {error}\n"
            "Give an .onnx model (which needs onnxruntime), a .pt2 or TorchScript file, "
            "or a .py file that defines classify(images)."
        ) from error


def annotate(
    faces: FaceSet,
    classifier: Classifier,
    classes: Sequence[str],
    size: int = 112,
    scaling: Scaling = "signed",
    device: str = "cpu",
) -> Attribute:
    """For each identity, the class that most of its images get. `classes` names the classifier's outputs.

    Outputs may share a name, and then vote together.
    """
    if not faces.labelled:
        raise InputError(
            f"{faces.source} does not say who is in each image, so it has no identities to label."
        )
    if len(set(classes)) < 2 or not all(classes):
        raise InputError(
            "Name each of the classifier's outputs, in order, with at least two different classes."
        )
    if not 8 <= size <= 1024:
        raise InputError(f"The classifier's input size is {size}, and must be from 8 to 1024.")
    mean, deviation = torch.tensor(SCALINGS[scaling], device=device)[:, :, None, None]
    indices = np.split(np.arange(len(faces)), range(BATCH_SIZE, len(faces), BATCH_SIZE))
    chosen = [
        _classify(classifier, (((images + 1) / 2 - mean) / deviation).contiguous(), len(classes))
        for images in batches(faces, indices, size, device)
    ]
    named = Attribute.of(classes)
    return Attribute(Votes(faces.labels, named.codes[np.concatenate(chosen)]).winners, named.names)


@torch.no_grad()
def _classify(classifier: Classifier, images: Tensor, classes: int) -> np.ndarray:
    try:
        scores = torch.as_tensor(classifier(images))
    except Exception as error:
        raise InputError(
            f"The classifier failed on a batch of shape {tuple(images.shape)}: {error}"
        ) from error
    if scores.shape != (len(images), classes):
        raise InputError(
            f"The classifier gave scores of shape {tuple(scores.shape)} for {len(images)} images, "
            f"and {classes} classes are named."
        )
    if scores.isnan().any():
        raise InputError("The classifier gave scores that are not numbers.")
    return scores.argmax(1).cpu().numpy()


def check_destination(path: Path, attribute: str) -> None:
    """Refuse, before the slow part, what `write_annotations` could not write."""
    if column_name(attribute) in ("", *NOT_ATTRIBUTES):
        raise InputError(f'"{attribute}" cannot name an attribute.')
    if path.exists():
        raise InputError(f"{path} already exists. Remove it, or choose another output.")
    try:
        path.touch()
        path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def write_annotations(path: Path, faces: FaceSet, attribute: str, labels: Attribute, model: str) -> None:
    """An attribute table in which every row says that it is model-labelled."""
    values = [labels.names[code] for code in labels.codes]
    source = [f"model-labelled by {model}, by the majority of each identity's images"] * len(values)
    write_table(path, {"identity": faces.identities, column_name(attribute): values, LABEL_SOURCE: source})
