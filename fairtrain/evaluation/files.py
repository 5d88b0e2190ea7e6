"""Scoring files from any code base: embeddings with their labels, or a checkpoint on a set of faces."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairtrain.data.faceset import CROSSED, Attribute, FaceSet
from fairtrain.data.sources import DEFAULT_GROUPS, group_parts
from fairtrain.data.tables import Table, read_table
from fairtrain.data.weights import describe_dominance, describe_mixed, dominant_people
from fairtrain.errors import DivergedError, InputError, suggest
from fairtrain.evaluation.allpairs import all_pairs
from fairtrain.evaluation.audit.rates import error_rate_cuts, error_rates
from fairtrain.evaluation.audit.tally import Counts
from fairtrain.evaluation.counting.survey import survey
from fairtrain.evaluation.counting.threshold import check_rate, check_threshold
from fairtrain.evaluation.people import People
from fairtrain.evaluation.protocols import Evaluation, check, default_protocol, evaluate, lacking
from fairtrain.evaluation.results import Result
from fairtrain.evaluation.settings import EvalSettings
from fairtrain.evaluation.similarity import NEIGHBOURS, identity_similarity
from fairtrain.evaluation.tar import tar_at_far, tar_cuts
from fairtrain.intervals import group_differences, unpack
from fairtrain.models.base import to_channels_last
from fairtrain.models.checkpoints import describe_input, load_checkpoint
from fairtrain.models.finished import read_matrix
from fairtrain.scores import ALL, ALPHA, METRICS, SUMMARIES, MetricName, Score

TEMPLATE_RATES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


@dataclass(frozen=True)
class Findings:
    """Scores, with the facts and remarks that belong beside them."""

    facts: dict[str, Any]
    scores: list[Score]
    notes: list[str] = field(default_factory=list)
    tables: dict[str, Any] = field(default_factory=dict)
    """What goes with the error rates: `pairs`, `fmr_matrix` and `group_differences`."""

    def as_json(self) -> dict[str, Any]:
        """The facts, each metric's values under short keys, and every score in full."""
        values: dict[str, Any] = {}
        for score in self.scores:
            key = f"{score.metric}_mean" if score.metric in ("intra", "inter") else score.metric
            metric = METRICS[MetricName.parse(score.metric).metric]
            if metric.summary_group == ALL and not metric.is_count and score.metric != "far":
                values[key] = score.value
            elif score.group in SUMMARIES:
                values[f"{score.metric}_{score.group.lower()}"] = score.value
                if score.group == ALL:
                    values.setdefault(key, {ALL: score.value})
            else:
                values.setdefault(key, {})[score.group] = score.value
        return {
            **self.facts,
            **values,
            **self.tables,
            "notes": self.notes,
            "scores": list(map(asdict, self.scores)),
        }


def score_embeddings(
    embeddings: Path,
    labels: Path,
    group: str | Sequence[str] | None,
    fpr: float | None,
    far: float | None,
    device: str,
    threshold: float | None = None,
    alpha: float = ALPHA,
) -> Findings:
    """The error rates, the all-pairs metrics and similarities and, if `far` is given, TAR by group."""
    settings, place = _settings(fpr, far, threshold, alpha), _device(device)
    matrix, table = read_matrix(embeddings), read_table(labels, required=["identity"])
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
    # One pass over the pairs serves all the protocols.
    survey(
        people,
        error_rate_cuts(people, settings.fpr, True, threshold)
        + ([] if far is None else tar_cuts(people, far, True)),
    )
    rates = error_rates(people, settings.fpr, True, threshold, alpha)
    result = all_pairs(people, settings.fpr, True, threshold)
    facts: dict[str, Any] = {
        "images": len(matrix),
        "identities": len(people.sizes),
        "single_image_identities": int((people.sizes == 1).sum()),
        "inter_k": min(NEIGHBOURS, len(people.sizes) - 1),
        **_decision_facts(settings, rates),
        **_pair_facts(result.arrays),
    }
    scores = rates.scores + result.scores + identity_similarity(people, intervals=True).scores
    if far is not None:
        facts["target_far"] = far
        scores += tar_at_far(people, far, intervals=True).scores
    return Findings(facts, scores, notes, _tables(rates))


def score_checkpoint(
    checkpoint: Path,
    faces: FaceSet,
    fpr: float | None,
    far: float | None,
    device: str,
    threshold: float | None = None,
    alpha: float = ALPHA,
    given_input: dict[str, Any] | None = None,
) -> Findings:
    """Every headline protocol that the set supports. `given_input` has arguments of `load_checkpoint`."""
    settings, place = _settings(fpr, far, threshold, alpha), _device(device)
    check(default_protocol(faces) if threshold is None else "rates", faces)
    protocols = [name for name in ("rates", "tar", "masked", "allpairs", "pairs") if not lacking(name, faces)]
    evaluations = [Evaluation.of(settings, name, intervals=True) for name in protocols]
    if faces.templates:
        evaluations += [Evaluation("templates", rate) for rate in (TEMPLATE_RATES if far is None else [far])]
    network: Any = load_checkpoint(checkpoint, **given_input or {})
    to_channels_last(network.to(place))
    try:
        results = evaluate(network, faces, evaluations, place)
    except DivergedError as error:
        raise InputError(f"{checkpoint}: {error}") from error
    facts: dict[str, Any] = {**describe_input(network), "images": len(faces)}
    scores, tables = [], {}
    for evaluation, result in zip(evaluations, results, strict=True):
        if evaluation.protocol == "rates":
            facts |= _decision_facts(settings, result)
            tables = _tables(result)
        if evaluation.protocol == "allpairs":
            facts |= {"identities": len(faces.identities), "target_far": settings.far}
            facts |= _pair_facts(result.arrays)
        if evaluation.protocol == "pairs":
            spreads = zip(result.arrays["group_names"].tolist(), result.arrays["folds"].std(1), strict=True)
            facts["accuracy_fold_std"] = {name: float(std) for name, std in spreads if np.isfinite(std)}
        rate = evaluation.rate if evaluation.protocol == "templates" else None
        scores += [replace(each, metric=str(MetricName(each.metric, rate=rate))) for each in result.scores]
    return Findings(facts, scores, faces.notes + describe_dominance(faces), tables)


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


def _decision_facts(settings: EvalSettings, rates: Result) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "fpr": settings.fpr if settings.threshold is None else None,
        "alpha": settings.alpha,
    }
    return facts | ({"threshold": float(rates.arrays["threshold"])} if "threshold" in rates.arrays else {})


def _tables(rates: Result) -> dict[str, Any]:
    arrays = rates.arrays
    if "counts" not in arrays:
        return {}
    names = arrays["group_names"].tolist()
    counts = {
        name: Counts(*line) for name, line in zip([*names, ALL], arrays["counts"].tolist(), strict=True)
    }

    def cell(row: int, column: int) -> dict[str, Any]:
        false, pairs, bound = (
            arrays[f"matrix_{key}"][row, column].item() for key in ("false_matches", "pairs", "bound")
        )
        measured = pairs and np.isnan(bound)
        return {
            "fmr": false / pairs if measured else None,
            "at_most": bound if pairs and not measured else None,
            "false_matches": false,
            "impostor_pairs": pairs,
        }

    return {
        "pairs": {
            name: {"genuine": own.genuine_pairs, "impostor": own.impostor_pairs}
            for name, own in counts.items()
        },
        "fmr_matrix": {
            one: {other: cell(y, x) for x, other in enumerate(names)} for y, one in enumerate(names)
        },
        "group_differences": [gap._asdict() for gap in group_differences(unpack(arrays))],
    }


def _settings(fpr: float | None, far: float | None, threshold: float | None, alpha: float) -> EvalSettings:
    if threshold is not None and fpr is not None:
        raise InputError("Give --threshold or --fpr, not both: each of them decides the threshold.")
    if not 0 <= alpha <= 1:
        raise InputError(f"--alpha, the weight of false matches, must be from 0 to 1, not {alpha}.")
    given: dict[str, Any] = {
        name: check_rate(rate) for name, rate in (("fpr", fpr), ("far", far)) if rate is not None
    }
    return EvalSettings(
        **given, threshold=None if threshold is None else check_threshold(threshold), alpha=alpha
    )


def _device(name: str) -> torch.device:
    available = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    available += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in available:
        raise InputError(f'There is no device "{name}" here. {suggest(name, available)}')
    return torch.device(name)


def _read_groups(
    table: Table, group: str | Sequence[str] | None, identities: np.ndarray
) -> tuple[Attribute | None, list[str]]:
    others = [name for name in table.columns if name != "identity"]
    parts = group_parts(group) or [name for name in DEFAULT_GROUPS if name in table][:1]
    if not parts:
        hint = f'The labels have no column "group". Name one with --group: {", ".join(others)}.'
        return None, [hint] if others else []
    for name in parts:
        if name not in table:
            raise InputError(f'{table.path} has no column "{name}". {suggest(name, table.columns)}')
    groups = Attribute.crossed([table.attribute(name) for name in parts])
    return groups, describe_mixed(groups.as_groups(identities, CROSSED.join(parts), table.path))
