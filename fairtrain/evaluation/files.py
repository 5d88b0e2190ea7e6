"""Scoring files from any code base: embeddings with their labels, or a checkpoint on a set of faces."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.sources import DEFAULT_GROUPS
from fairtrain.data.tables import Table, column_name, read_table
from fairtrain.data.weights import describe_dominance, describe_mixed, dominant_people
from fairtrain.errors import DivergedError, InputError, suggest
from fairtrain.evaluation.allpairs import all_pairs
from fairtrain.evaluation.people import People
from fairtrain.evaluation.protocols import Evaluation, check, default_protocol, evaluate, lacking
from fairtrain.evaluation.settings import EvalSettings
from fairtrain.evaluation.similarity import NEIGHBOURS, identity_similarity
from fairtrain.evaluation.tar import tar_at_far
from fairtrain.evaluation.threshold import check_rate
from fairtrain.models.checkpoints import load_checkpoint
from fairtrain.scores import ALL, METRICS, SUMMARIES, MetricName, Score

TEMPLATE_RATES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


@dataclass(frozen=True)
class Findings:
    """Scores, with the facts and remarks that belong beside them."""

    facts: dict[str, Any]
    scores: list[Score]
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        """The facts, each metric's values under short keys, and every score in full."""
        values: dict[str, Any] = {}
        for score in self.scores:
            key = f"{score.metric}_mean" if score.metric in ("intra", "inter") else score.metric
            if METRICS[MetricName.parse(score.metric).metric].summary_group == ALL and score.metric != "far":
                values[key] = score.value
            elif score.group in SUMMARIES:
                values[f"{score.metric}_{score.group.lower()}"] = score.value
                if score.group == ALL:
                    values.setdefault(key, {ALL: score.value})
            else:
                values.setdefault(key, {})[score.group] = score.value
        return {**self.facts, **values, "notes": self.notes, "scores": list(map(asdict, self.scores))}


def score_embeddings(
    embeddings: Path, labels: Path, group: str | None, fpr: float | None, far: float | None, device: str
) -> Findings:
    """The all-pairs metrics and similarities and, if `far` is given, TAR by group."""
    settings, place = _settings(fpr=fpr, far=far), _device(device)
    matrix, table = _read_matrix(embeddings), read_table(labels, required=["identity"])
    if matrix.ndim == 2 and len(matrix) != len(table):
        raise InputError(
            f"{embeddings} has {len(matrix):,} rows but {labels} has {len(table):,} labels. "
            "They must match row for row."
        )
    identities = table.identities().codes
    groups, notes = _read_groups(table, group, identities)
    try:
        people = People.of(matrix, identities, groups, place)
    except InputError as error:
        raise InputError(f"{embeddings}: {error}") from error
    notes += dominant_people(identities, groups)
    result = all_pairs(people, settings.fpr, intervals=True)
    facts: dict[str, Any] = {
        "images": len(matrix),
        "identities": len(people.sizes),
        "single_image_identities": int((people.sizes == 1).sum()),
        "inter_k": min(NEIGHBOURS, len(people.sizes) - 1),
        "fpr": settings.fpr,
        **_pair_facts(result.arrays),
    }
    scores = result.scores + identity_similarity(people, intervals=True).scores
    if far is not None:
        facts["target_far"] = far
        scores += tar_at_far(people, far, intervals=True).scores
    return Findings(facts, scores, notes)


def score_checkpoint(
    checkpoint: Path, faces: FaceSet, fpr: float | None, far: float | None, device: str
) -> Findings:
    """Every headline protocol that the set supports."""
    settings, place = _settings(fpr=fpr, far=far), _device(device)
    check(default_protocol(faces), faces)
    protocols = [name for name in ("tar", "masked", "allpairs", "pairs") if not lacking(name, faces)]
    evaluations = [Evaluation(name, settings.rate_for(name), intervals=True) for name in protocols]
    if faces.templates:
        evaluations += [Evaluation("templates", rate) for rate in (TEMPLATE_RATES if far is None else [far])]
    network: Any = load_checkpoint(checkpoint)
    network.to(place, memory_format=torch.channels_last)
    try:
        results = evaluate(network, faces, evaluations, place)
    except DivergedError as error:
        raise InputError(f"{checkpoint}: {error}") from error
    facts: dict[str, Any] = {"images": len(faces)}
    scores = []
    for evaluation, result in zip(evaluations, results, strict=True):
        if evaluation.protocol == "allpairs":
            facts |= {"identities": len(faces.identities), "target_far": settings.far, "fpr": settings.fpr}
            facts |= _pair_facts(result.arrays)
        if evaluation.protocol == "pairs":
            spreads = zip(result.arrays["group_names"].tolist(), result.arrays["folds"].std(1), strict=True)
            facts["accuracy_fold_std"] = {name: float(std) for name, std in spreads if np.isfinite(std)}
        rate = evaluation.rate if evaluation.protocol == "templates" else None
        scores += [replace(each, metric=str(MetricName(each.metric, rate=rate))) for each in result.scores]
    return Findings(facts, scores, faces.notes + describe_dominance(faces))


def _pair_facts(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    if not arrays:
        return {}
    (genuine, impostors), (true, false) = arrays["pairs"].tolist(), arrays["accepts"].tolist()
    return {
        "genuine_pairs": genuine,
        "impostor_pairs": impostors,
        "false_accepts": false,
        "achieved_fpr": false / impostors,
        "overall_tpr": true / genuine if genuine else None,
    }


def _settings(**rates: float | None) -> EvalSettings:
    given: dict[str, Any] = {name: check_rate(rate) for name, rate in rates.items() if rate is not None}
    return EvalSettings(**given)


def _device(name: str) -> torch.device:
    available = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    available += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in available:
        raise InputError(f'There is no device "{name}" here. {suggest(name, available)}')
    return torch.device(name)


def _read_matrix(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not a complete .npy file of numbers, as numpy.save writes ({error})."
        ) from error


def _read_groups(
    table: Table, group: str | None, identities: np.ndarray
) -> tuple[Attribute | None, list[str]]:
    others = [name for name in table.columns if name != "identity"]
    name = column_name(group) if group else next((name for name in DEFAULT_GROUPS if name in table), None)
    if name is None:
        hint = f'The labels have no column "group". Name one with --group: {", ".join(others)}.'
        return None, [hint] if others else []
    if name not in table:
        raise InputError(f'{table.path} has no column "{group}". {suggest(group, table.columns)}')
    groups = table.attribute(name)
    return groups, describe_mixed(groups.as_groups(identities, name, table.path))
