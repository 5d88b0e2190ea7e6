"""A study against one listing of a store: its runs, its searches and its missing segments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fairtrain.errors import InputError, suggest
from orchestrator.plan.acceptance import accept, stored_acceptances, version_before_edit
from orchestrator.plan.code import Code
from orchestrator.plan.runs import Planner, RunPlan
from orchestrator.plan.searches import SearchPlan, plan_search
from orchestrator.plan.segments import Segment, missing_segments
from orchestrator.plan.sets import describe_sets
from orchestrator.spec.rows import Row
from orchestrator.spec.study import Study
from orchestrator.store import Store
from orchestrator.store.records import Acceptance, DataRecord
from orchestrator.store.versions import version_objects


@dataclass(frozen=True)
class RowPlan:
    row: Row
    runs: Sequence[RunPlan]


@dataclass(frozen=True)
class StudyPlan:
    study: Study
    planner: Planner
    rows: Mapping[str, RowPlan]
    """By the line of the table that each stands for. A search has one once it has a winner."""
    searches: Sequence[SearchPlan]
    segments: Sequence[Segment]
    data: Sequence[DataRecord]
    acceptance: Acceptance | None
    """What this command accepts, and has still to store."""
    accepts_code: bool

    @cached_property
    def runs(self) -> list[RunPlan]:
        return [run for row in self.rows.values() for run in row.runs]

    @property
    def has_work(self) -> bool:
        return bool(self.segments) or any(search.trials_left for search in self.searches)

    @property
    def sample_runs(self) -> list[RunPlan]:
        """Runs that stand for those that the searches will ask for."""
        return [
            run for search in self.searches for run in (*search.finals, *(runs[0] for runs in search.samples))
        ]

    @property
    def runs_to_do(self) -> list[RunPlan]:
        """Those that have missing segments, and those that stand for the searches'."""
        return [segment.run for segment in self.segments] + self.sample_runs

    @cached_property
    def code(self) -> dict[str, str]:
        return dict(sorted({item for run in self.runs + self.sample_runs for item in run.code.items()}))


def plan(study: Study, store: Store, accept_code: bool = False) -> StudyPlan:
    """Planning writes nothing."""
    _check_figures(study)
    if accept_code and not version_objects(store, study.name):
        raise InputError(f'--accept-code: there are no earlier results of "{study.name}" to accept.')
    code, acceptances = Code(study.plugins), stored_acceptances(store)
    accepted = version_before_edit(store, study, code) if accept_code else None
    acceptance = accept(accepted, code) if accepted else None
    if acceptance and (acceptance in acceptances or not acceptance.changes):
        acceptance = None
    planner = Planner(study, store, code, acceptances + ([acceptance] if acceptance else []))

    rows, searches = {}, []
    for line in study.lines:
        row: Row | None
        if isinstance(line, Row):
            row = line
        else:
            searches.append(search := plan_search(planner, store, line, accepted))
            row = search.winning_row(search.record)
        if row:
            rows[line.name] = plan_row(planner, row)

    data = describe_sets(
        planner,
        [(each.row.settings, each.runs[0].data if each.runs else ["train"]) for each in rows.values()]
        + [(run.settings, run.data) for search in searches for run in search.finals],
    )
    order = {seed: rank for rank, seed in enumerate(study.seeds)}
    runs = sorted((run for row in rows.values() for run in row.runs), key=lambda run: order[run.seed])
    store.verify((run.record for run in runs), arrays=bool(study.figures))
    return StudyPlan(
        study, planner, rows, searches, missing_segments(runs, store.index), data, acceptance, accept_code
    )


def plan_row(planner: Planner, row: Row) -> RowPlan:
    runs = planner.runs(row) if planner.study.table.of == "scores" else []
    return RowPlan(replace(row, settings=runs[0].settings) if runs else row, runs)


def _check_figures(study: Study) -> None:
    names = [name for line in study.lines for name in (line.name, line.variant) if name]
    for figure in study.figures:
        for name in set(figure.rows) - set(names):
            raise InputError(
                f'{study.file}: figures name the row "{name}", which there is not. {suggest(name, names)}'
            )
