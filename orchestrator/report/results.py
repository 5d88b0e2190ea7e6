"""A study's stored results as Polars frames."""

import json
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from orchestrator.layout import Figure, Table
from orchestrator.report.comparability import Scoring, scoring_of, unlike_first, with_another_alpha
from orchestrator.report.resampling import between_groups, between_rows
from orchestrator.report.sharing import shareable
from orchestrator.report.statistics import ALPHA, paired_differences, summarise_seeds
from orchestrator.report.validation import with_validation
from orchestrator.store.index import object_name
from orchestrator.store.records import (
    Constraint,
    Objective,
    RunRecord,
    ScoreRecord,
    SearchRecord,
    StateRecord,
    TrialRecord,
)
from orchestrator.store.status import run_statuses
from orchestrator.store.store import R, Store
from orchestrator.store.versions import open_study, read_study

if TYPE_CHECKING:
    import numpy as np

RUN_COLUMNS = ["row", "seed", "split", "metric", "group", "value"]
_SCORE_SCHEMA = pl.Schema(
    {
        "row": pl.String(),
        "seed": pl.Int64(),
        "split": pl.String(),
        "metric": pl.String(),
        "group": pl.String(),
        "value": pl.Float64(),
        "low": pl.Float64(),
        "high": pl.Float64(),
        "note": pl.String(),
        "key": pl.String(),
    }
)


class Results:
    """One version of a study, as the store held it when this was made. Rates are fractions in every frame."""

    def __init__(self, store: Store, name: str, version: str | None = None) -> None:
        self.store = store
        self.study = shareable(read_study(store, name, version))
        self.layout = Table.model_validate(self.study.table)
        self.figures = [Figure.model_validate(figure) for figure in self.study.figures]
        self.rows = [row.name for row in self.study.rows]
        self.finished = {run.row for run in self.study.runs if not run.seeded}
        """The rows of finished models, which no seed changes."""
        self.statuses = run_statuses(store, self.study)
        self.weights: dict[str, str] = {}
        """The hash of the weights that a state's key, or a score's, stands for here."""
        for run in self.study.runs:
            scores = run.scores_by_state()
            for state, weights in store.weights(run).items():
                self.weights |= dict.fromkeys([state, *scores[state]], weights.hash)
        keys = {link.key for run in self.study.runs for link in run.scores}
        self.records = self._read(ScoreRecord, "scores", keys)

    def _read(self, model: type[R], kind: str, keys: set[str]) -> dict[str, R]:
        found = {key: self.store.read(model, object_name(kind, key, self.weights[key])) for key in keys}
        return {key: record for key, record in found.items() if record}

    def __repr__(self) -> str:
        frames = "runs, scores, summary, differences, group_differences, status, curves, trials"
        return f"<Results of {self.study.name!r}, with the frames {frames}>"

    @cached_property
    def states(self) -> dict[str, StateRecord]:
        return self._read(StateRecord, "states", {run.state for run in self.study.runs})

    def arrays(self, score: str) -> "dict[str, np.ndarray]":
        return self.store.arrays(score, self.weights[score])

    def accepted_for(self, run: RunRecord) -> dict[str, str]:
        """By component, the earlier code that trained some of the run, and that the user accepted."""
        return run.accepted | (self.states[run.state].provenance.accepted if run.state in self.states else {})

    @cached_property
    def accepted(self) -> dict[tuple[str, str], list[str]]:
        """The rows that each such component and fingerprint has trained."""
        rows: dict[tuple[str, str], dict[str, None]] = {}
        for run in self.study.runs:
            for earlier in self.accepted_for(run).items():
                rows.setdefault(earlier, {})[run.row] = None
        return {earlier: list(names) for earlier, names in sorted(rows.items())}

    def rates(self, split: str) -> dict[Scoring, set[float | None]]:
        """The false accept rates asked of a split."""
        rates: dict[Scoring, set[float | None]] = {}
        for run in self.study.runs:
            for link in run.scores:
                if link.split == split:
                    rates.setdefault((link.prefix, link.protocol, link.suffix), set()).add(link.rate)
        return rates

    @cached_property
    def scores(self) -> pl.DataFrame:
        """`runs`, plus each score's interval from resampling identities, its note and its record's key."""
        lines = [
            (run.row, run.seed, link.split, name, s.group, s.value, s.low, s.high, s.note, link.key)
            for run in self.study.runs
            for link in run.scores
            if link.key in self.records
            for s in self.records[link.key].scores
            for name in [link.prefix + s.metric + link.suffix]
        ]
        # Built by column, which Polars does several times faster than by line.
        frame = pl.DataFrame(list(zip(*lines, strict=True)), _SCORE_SCHEMA, orient="col")
        return frame.unique(RUN_COLUMNS[:-1], keep="first", maintain_order=True)

    @property
    def runs(self) -> pl.DataFrame:
        """Every final score: row, seed, split, metric, group, value."""
        return self.scores.select(RUN_COLUMNS)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """n, mean and spread over seeds, by row, split, metric and group."""
        return summarise_seeds(self.scores)

    @cached_property
    def differences(self) -> pl.DataFrame:
        """Each row minus the first, where both had the same test set and rate.

        Seeds decide what is `resolved`. Between two finished models, the test identities do.
        """
        unlike = [(row, metric) for metric in self.scores["metric"].unique() for row in self.unlike(metric)]
        apart = pl.DataFrame(unlike, {"row": pl.String, "metric": pl.String}, orient="row")
        alike = self.scores.join(apart, on=apart.columns, how="anti", maintain_order="left")
        paired = paired_differences(alike, self.rows[0] if self.rows else "", self.finished)
        found = paired.join(between_rows(self), ["row", "metric", "group"], "left", maintain_order="left")
        seedless = pl.col("row").is_in(list(filter(self.is_seedless, self.rows)))
        beyond_people = (pl.col("identity_low") > 0) | (pl.col("identity_high") < 0)
        resolved = pl.when(seedless).then(beyond_people).otherwise(pl.col("p_holm") < ALPHA)
        return found.with_columns(resolved=resolved.fill_null(False))

    def is_seedless(self, row: str) -> bool:
        """Whether the row and the first are both finished models."""
        return self.finished >= {row, self.rows[0]}

    @cached_property
    def group_differences(self) -> pl.DataFrame:
        """Within each row, each group's FMR and FNMR minus each other's, where there is an interval."""
        return between_groups(self)

    @cached_property
    def scored(self) -> dict[tuple[str, Scoring], dict[int, str]]:
        """By row and scoring of a test set, the key of each seed's record, where that is stored."""
        found: dict[tuple[str, Scoring], dict[int, str]] = {}
        for run in self.study.runs:
            for link in run.scores:
                if link.split == "test" and link.key in self.records:
                    found.setdefault((run.row, (link.prefix, link.protocol, link.suffix)), {})[run.seed] = (
                        link.key
                    )
        return found

    def unlike(self, metric: str) -> dict[str, str]:
        """The rows whose metric cannot be compared with the first row's, and how they were scored."""
        return with_another_alpha(self.study, metric) | self._unlike.get(scoring_of(metric), {})

    @cached_property
    def _unlike(self) -> dict[Scoring, dict[str, str]]:
        return unlike_first(self.study)

    @cached_property
    def status(self) -> pl.DataFrame:
        """Whether each run is done, failed or missing, with the reason for a failure."""
        schema = pl.Schema(
            {"row": pl.String(), "seed": pl.Int64(), "status": pl.String(), "reason": pl.String()}
        )
        lines = [
            (
                each.run.row,
                each.run.seed,
                each.state.replace("waiting", "missing"),
                each.failure.reason if each.failure else "",
            )
            for each in self.statuses
        ]
        return pl.DataFrame(lines, schema, orient="row")

    def history(self, run: RunRecord) -> list[dict[str, Any]]:
        return with_validation(self.states[run.state].history, run) if run.state in self.states else []

    @cached_property
    def curves(self) -> pl.DataFrame:
        """What training logged in each epoch: row, seed, epoch, name, value."""
        lines = [
            (run.row, run.seed, entry["epoch"], name, value)
            for run in self.study.runs
            for entry in self.history(run)
            for name, value in scalars(entry).items()
        ]
        types = pl.String(), pl.Int64(), pl.Int64(), pl.String(), pl.Float64()
        return pl.DataFrame(
            lines, list(zip(["row", "seed", "epoch", "name", "value"], types, strict=True)), orient="row"
        )

    @cached_property
    def trials(self) -> pl.DataFrame:
        """A line per trial, with a column per searched setting and per validation metric."""
        lines = [
            {"variant": search.variant, "trial": trial.number, "state": trial.state}
            | {"front": trial.number in search.front, "winner": trial.number == search.winner}
            | trial.point
            | {f"{metric} {group}": value for (metric, group), value in measured(search, trial).items()}
            for search in self.study.searches
            for trial in search.trials
        ]
        for name in {name for line in lines for name in line}:
            own = [line for line in lines if line.get(name) is not None]
            # Polars would merge or refuse values of several kinds, so those are given as JSON.
            kinds = {float if type(line[name]) is int else type(line[name]) for line in own}
            for line in own if len(kinds) > 1 else []:
                line[name] = json.dumps(line[name])
        return pl.DataFrame(lines, infer_schema_length=None, strict=False)


def measured(search: SearchRecord, trial: TrialRecord) -> dict[tuple[str, str], float]:
    """A trial's validation scores, by metric and group. Only a complete trial has any."""
    goals: list[Objective | Constraint] = [*search.objectives, *search.constraints]
    values = [*(trial.values or []), *(trial.constraints or [])]
    return {(goal.metric, goal.group): value for goal, value in zip(goals, values, strict=False)}


def scalars(entry: dict[str, Any]) -> dict[str, float]:
    """The plain numbers in one epoch's entry of a training history."""
    return {name: value for name, value in entry.items() if name != "epoch" and type(value) in (int, float)}


def load_results(path: str | os.PathLike[str], version: str | None = None) -> Results:
    """Open a study's output folder, such as `results/lambda_sweep`. By default, its current version."""
    return Results(*open_study(path), version)
