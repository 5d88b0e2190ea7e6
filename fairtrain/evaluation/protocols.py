"""Scoring a network on a set of faces, by any number of protocols."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import torch

from fairtrain import distributed
from fairtrain.data.faceset import FaceSet
from fairtrain.embedding import embed_views
from fairtrain.errors import DivergedError, InputError, suggest
from fairtrain.evaluation.audit.listed import Listed
from fairtrain.evaluation.audit.shared import Decision, SharedScoring
from fairtrain.evaluation.collapse import without_collapsed_lists
from fairtrain.evaluation.counting.survey import Cut, survey
from fairtrain.evaluation.counting.threads import torch_threads
from fairtrain.evaluation.hard_pairs import hard_pairs
from fairtrain.evaluation.pairs import pair_accuracy
from fairtrain.evaluation.people import MAX_GROUPS, People
from fairtrain.evaluation.results import Result
from fairtrain.evaluation.settings import EvalSettings
from fairtrain.evaluation.similarity import identity_similarity
from fairtrain.evaluation.tar import masked_tar, tar_at_far, tar_cuts
from fairtrain.evaluation.templates import template_tar
from fairtrain.scores import ALPHA, CLUSTERS, RATED_PROTOCOLS, SHARED_PROTOCOLS, Remedy

_MODULES = {
    "tar": "tar",
    "masked": "tar",
    "allpairs": "audit.shared",
    "rates": "audit.shared",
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
    threshold: float | Literal["validation"] | None = None
    """For `allpairs` and `rates`: a cosine that replaces the rate, or the other people on whom it is set."""
    remedy: Remedy | None = None
    """For the same two. It is always fitted on other people."""
    clusters: int = CLUSTERS
    alpha: float = ALPHA
    halves: bool = False
    """Whether those other people are half of the set itself. Only the other half is then scored."""

    @classmethod
    def of(cls, settings: EvalSettings, protocol: str, intervals: bool) -> "Evaluation":
        """With those of the settings that the protocol reads, so that no other changes its result's key."""
        plain = cls(protocol, settings.rate_for(protocol), intervals, settings.mirror)
        if protocol not in SHARED_PROTOCOLS:
            return plain
        return replace(
            plain,
            threshold=settings.threshold_source,
            remedy=settings.remedy,
            clusters=settings.clusters if settings.remedy == "faircal" else CLUSTERS,
            alpha=settings.alpha if protocol == "rates" else ALPHA,
        )

    @property
    def mirrored(self) -> bool:
        return self.protocol not in _WITHOUT_MIRROR if self.mirror is None else self.mirror

    @property
    def fitted(self) -> bool:
        """Whether it needs the validation set, to fit a threshold or a calibration."""
        return self.decision.is_fitted and not self.halves

    @property
    def decision(self) -> Decision:
        return Decision(self.rate or 0.0, self.threshold, self.remedy, self.clusters, self.halves)


@torch_threads()
def evaluate(
    network: Any,
    faces: FaceSet,
    evaluations: Sequence[Evaluation],
    device: torch.device | str = "cpu",
    validation: FaceSet | None = None,
) -> list[Result]:
    """A result for each evaluation, from one pass of the network over the set.

    What is fitted is fitted on `validation`. Under `torch.distributed` every rank must call this, and
    only rank 0's results hold anything.
    """
    for evaluation in evaluations:
        check_evaluation(evaluation, faces, validation)
    views = _views(network, faces, device, evaluations)
    fitted = [each for each in evaluations if each.fitted]
    validation_views = _views(network, validation, device, fitted) if validation and fitted else {}
    if distributed.rank() > 0:
        return [Result([]) for _ in evaluations]

    @cache
    def compared(mirror: bool) -> People | Listed:
        return _compared(views[mirror], faces, device)

    def people(mirror: bool) -> People:
        found = compared(mirror)
        assert isinstance(found, People)
        return found

    @cache
    def others(mirror: bool) -> People | Listed:
        assert validation is not None
        return _compared(validation_views[mirror], validation, device)

    @cache
    def shared(mirror: bool, decision: Decision) -> SharedScoring:
        needed = decision.is_fitted and not decision.halves
        return SharedScoring.of(compared(mirror), decision, others(mirror) if needed else None)

    @cache
    def template_results(mirror: bool) -> dict[float, Result]:
        assert faces.templates is not None
        rates = [each.rate or 0.0 for each in evaluations if each.protocol == "templates"]
        return dict(zip(rates, template_tar(views[mirror], faces.templates, rates), strict=True))

    def cuts(each: Evaluation) -> dict[People, list[Cut]]:
        if each.protocol in SHARED_PROTOCOLS:
            return shared(each.mirrored, each.decision).cuts(each.protocol, each.intervals)
        if each.protocol == "tar":
            return {people(each.mirrored): tar_cuts(people(each.mirrored), each.rate or 0.0, each.intervals)}
        return {}

    def run(each: Evaluation) -> Result:
        protocol, rate, intervals, mirror = each.protocol, each.rate or 0.0, each.intervals, each.mirrored
        match protocol:
            case "tar":
                return tar_at_far(people(mirror), rate, intervals)
            case "masked":
                return masked_tar(people(mirror), _masked(faces), rate, intervals)
            case "allpairs" | "rates":
                return shared(mirror, each.decision).result(protocol, intervals, each.alpha)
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

    wanted = [cuts(each) for each in evaluations]
    for scored in {scored: None for each in wanted for scored in each}:  # one pass over the pairs serves all
        survey(scored, [cut for each in wanted for cut in each.get(scored, [])])
    return [run(each) for each in evaluations]


def _views(
    network: Any, faces: FaceSet, device: torch.device | str, evaluations: Sequence[Evaluation]
) -> dict[bool, torch.Tensor]:
    views = embed_views(network, faces, device, {each.mirrored for each in evaluations})
    if not all(view.sum().isfinite() for view in views.values()):
        raise DivergedError(f"The network's embeddings of {faces.source} are not finite.")
    if not all(view.any(1).all() for view in views.values()):
        raise DivergedError(f"The network embeds images of {faces.source} as zeros, which have no direction.")
    return views


def _compared(embeddings: torch.Tensor, faces: FaceSet, device: torch.device | str) -> People | Listed:
    """All pairs of a set that says who is who, and otherwise those that it lists."""
    groups = faces.attribute(faces.group) if faces.group else None
    if faces.labelled:
        return People.of(embeddings, faces.labels, groups, device)
    assert faces.pairs is not None
    return Listed.of(embeddings, faces.pairs, groups)


def check_evaluation(evaluation: Evaluation, faces: FaceSet, validation: FaceSet | None) -> None:
    """Refuse an evaluation that these sets cannot support."""
    protocol = evaluation.protocol
    check(protocol, faces)
    if evaluation.rate is None and protocol in RATED_PROTOCOLS and not evaluation.decision.is_given:
        raise InputError(f"The {protocol} protocol needs a rate.")
    if protocol not in SHARED_PROTOCOLS and (evaluation.threshold is not None or evaluation.remedy):
        raise InputError(
            f"The {protocol} protocol sets its own thresholds, and takes no other and no remedy."
        )
    if evaluation.remedy and evaluation.decision.is_given:
        raise InputError("A remedy changes the scores, so it cannot be given a cosine as its threshold.")
    sets = [faces]
    if evaluation.fitted:
        if validation is None:
            raise InputError(f"The {'remedy' if evaluation.remedy else 'threshold'} needs a validation set.")
        check("rates", validation)
        sets.append(validation)
    for each in sets if evaluation.remedy == "group_thresholds" else []:
        if not group_names(protocol, each):
            raise InputError(
                f"A threshold for each group needs groups, and {each.source} has none. "
                "Set data.group, or choose the remedy faircal, which needs none."
            )


def group_names(protocol: str, faces: FaceSet) -> tuple[str, ...]:
    """The groups that a protocol scores: those of the set's people, or else of its listed pairs."""
    listed = protocol.startswith("pairs") or not faces.labelled
    groups = (
        faces.attribute(faces.group) if faces.group else faces.pairs.group if listed and faces.pairs else None
    )
    return groups.names if groups else ()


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
    if not (faces.labelled or (protocol == "rates" and faces.pairs)):
        return "each image's identity" + ", or a list of pairs of images" * (protocol == "rates")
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
