"""Scoring a network on a set of faces, by any number of protocols."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from fairtrain import distributed
from fairtrain.data.faceset import FaceSet
from fairtrain.embedding import embed_views
from fairtrain.errors import DivergedError, InputError, suggest
from fairtrain.evaluation.allpairs import all_pairs
from fairtrain.evaluation.collapse import without_collapsed_lists
from fairtrain.evaluation.hard_pairs import hard_pairs
from fairtrain.evaluation.pairs import pair_accuracy
from fairtrain.evaluation.people import MAX_GROUPS, People
from fairtrain.evaluation.results import Result
from fairtrain.evaluation.similarity import identity_similarity
from fairtrain.evaluation.tar import masked_tar, tar_at_far
from fairtrain.evaluation.templates import template_tar
from fairtrain.scores import RATED_PROTOCOLS

_MODULES = {
    "tar": "tar",
    "masked": "tar",
    "allpairs": "allpairs",
    "similarity": "similarity",
    "pairs": "pairs",
    "pairs_fine": "pairs",
    "templates": "templates",
    "hard_pairs": "hard_pairs",
}
_WITHOUT_MIRROR = ("tar", "masked")


@dataclass(frozen=True)
class Evaluation:
    """One protocol, at a rate if it takes one, with or without intervals."""

    protocol: str
    rate: float | None = None
    intervals: bool = False
    mirror: bool | None = None
    """Whether an embedding is the sum of an image's and its mirror image's. By default, as published."""

    @property
    def mirrored(self) -> bool:
        return self.protocol not in _WITHOUT_MIRROR if self.mirror is None else self.mirror

    @property
    def fitted(self) -> bool:
        """Whether it needs the validation set, to fit a threshold or a calibration."""
        return False


def evaluate(
    network: Any,
    faces: FaceSet,
    evaluations: Sequence[Evaluation],
    device: torch.device | str = "cpu",
    validation: FaceSet | None = None,
) -> list[Result]:
    """A result for each evaluation, from one pass of the network over the set.

    Under `torch.distributed` every rank must call this, and only rank 0's results hold anything.
    """
    for evaluation in evaluations:
        check(evaluation.protocol, faces)
        if evaluation.rate is None and evaluation.protocol in RATED_PROTOCOLS:
            raise InputError(f"The {evaluation.protocol} protocol needs a rate.")
    views = embed_views(network, faces, device, {each.mirrored for each in evaluations})
    if not all(view.sum().isfinite() for view in views.values()):
        raise DivergedError(f"The network's embeddings of {faces.source} are not finite.")
    if not all(view.any(1).all() for view in views.values()):
        raise DivergedError(f"The network embeds images of {faces.source} as zeros, which have no direction.")
    if distributed.rank() > 0:
        return [Result([]) for _ in evaluations]

    @cache
    def people(mirror: bool) -> People:
        groups = faces.attribute(faces.group) if faces.group else None
        return People.of(views[mirror], faces.labels, groups, device)

    @cache
    def template_results(mirror: bool) -> dict[float, Result]:
        assert faces.templates is not None
        rates = [each.rate or 0.0 for each in evaluations if each.protocol == "templates"]
        return dict(zip(rates, template_tar(views[mirror], faces.templates, rates), strict=True))

    def run(protocol: str, rate: float, intervals: bool, mirror: bool) -> Result:
        match protocol:
            case "tar":
                return tar_at_far(people(mirror), rate, intervals)
            case "masked":
                return masked_tar(people(mirror), _masked(faces), rate, intervals)
            case "allpairs":
                return all_pairs(people(mirror), rate, intervals)
            case "similarity":
                return identity_similarity(people(mirror), intervals=intervals)
            case "templates":
                return template_results(mirror)[rate]
            case "hard_pairs":
                return _with_images(hard_pairs(people(mirror)), faces, network.input_size)
        assert faces.pairs is not None
        identities = faces.labels if intervals and faces.labelled else None
        result = pair_accuracy(views[mirror], faces.pairs, protocol == "pairs_fine", identities)
        return without_collapsed_lists(result, views[mirror], faces.pairs)

    return [run(each.protocol, each.rate or 0.0, each.intervals, each.mirrored) for each in evaluations]


def check(protocol: str, faces: FaceSet) -> None:
    """Refuse a protocol that the set cannot support at all."""
    if protocol not in _MODULES:
        raise InputError(f'"{protocol}" is not a known protocol. {suggest(protocol, _MODULES)}')
    if needed := lacking(protocol, faces):
        raise InputError(f"The {protocol} protocol needs {needed}. {faces.source} does not have that.")


def lacking(protocol: str, faces: FaceSet) -> str:
    """What the set would need for the protocol, if anything."""
    if protocol == "templates":
        return "" if faces.templates else "templates, as IJB-B and IJB-C have"
    if protocol in ("pairs", "pairs_fine"):
        return "" if faces.pairs else "a list of pairs, as LFW, RFW and .bin files have"
    if not faces.labelled:
        return "each image's identity"
    if faces.group and len(faces.attribute(faces.group).names) > MAX_GROUPS:
        return f"at most {MAX_GROUPS} groups"
    if protocol == "masked" and not 0 < _masked(faces).sum() < len(faces):
        return 'an attribute "masked" that is "yes" for some images and "no" for the rest'
    return ""


def default_protocol(faces: FaceSet) -> str:
    """The protocol that gives a set's headline score."""
    if faces.templates:
        return "templates"
    return "tar" if faces.labelled else "pairs"


def protocol_modules(protocol: str) -> tuple[str, ...]:
    """The modules whose code, with all that they import and this one alone, decides a protocol's result."""
    return (
        "fairtrain.embedding",
        "fairtrain.evaluation.collapse",
        f"fairtrain.evaluation.{_MODULES[protocol]}",
    )


def _masked(faces: FaceSet) -> np.ndarray:
    attribute = faces.attributes.get("masked")
    if attribute is None or attribute.names != ("no", "yes") or attribute.codes.min() < 0:
        return np.zeros(len(faces), bool)
    return attribute.codes == 1


def _with_images(result: Result, faces: FaceSet, size: int) -> Result:
    images = {f"{end}_images": faces.read(result.arrays[end], size) for end in ("first", "second")}
    return Result(result.scores, result.arrays | images)
