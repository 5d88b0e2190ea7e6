"""A plan as a version of its study, and how it differs from the versions before."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from fairtrain.models.staged import StagedModel
from orchestrator.plan.acceptance import edits_since, is_trained, version_before_edit
from orchestrator.plan.hashing import digest
from orchestrator.plan.study import RowPlan, StudyPlan
from orchestrator.spec.rows import Row
from orchestrator.store import Store
from orchestrator.store.records import RowRecord, SearchRecord, StudyRecord
from orchestrator.store.versions import sound_versions


def version_id(plan: StudyPlan) -> str:
    """A hash of all that decides the outputs. It is the same before and after the searches have winners."""
    study = plan.study
    fixed = [run for line in study.lines if isinstance(line, Row) for run in plan.rows[line.name].runs]
    return digest(
        [line.name for line in study.lines],
        [
            list(run.scorings.values())
            for run in fixed + [run for each in plan.searches for run in each.finals]
        ],
        [
            each.record.model_dump(include={"id", "budget", "objectives", "constraints"})
            for each in plan.searches
        ],
        [data.fingerprint for data in plan.data if data.name == "train"],
        study.seeds,
        study.table.model_dump(mode="json"),
        [figure.model_dump(mode="json") for figure in study.figures],
    )[:8]


def study_record(
    plan: StudyPlan, rows: Mapping[str, RowPlan], searches: Sequence[SearchRecord]
) -> StudyRecord:
    """The version's record, with the rows and searches as they stand now."""
    study = plan.study
    ordered = [rows[line.name] for line in study.lines if line.name in rows]
    records = [
        RowRecord(
            name=each.row.name,
            variant=each.row.variant,
            point=each.row.point,
            settings=each.row.settings.dump(),
            data=""
            if each.row.settings.finished
            else plan.planner.splits(each.row.settings).train.fingerprint,
        )
        for each in ordered
    ]
    if (first := study.lines[0]).name not in rows:  # no other row may pass for the baseline meanwhile
        records.insert(0, RowRecord(name=first.name, variant=first.variant, point={}, settings={}, data=""))
    return StudyRecord(
        name=study.name,
        version=version_id(plan),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        options=study.options,
        description=study.description,
        spec_file=study.file,
        plugins=[str(path) for path in study.plugins.paths],
        seeds=list(study.seeds),
        table=study.table.model_dump(mode="json"),
        figures=[figure.model_dump(mode="json") for figure in study.figures],
        rows=records,
        runs=[run.record for each in ordered for run in each.runs],
        searches=list(searches),
        data=list(plan.data),
        code=plan.code,
    )


def plan_notes(plan: StudyPlan, store: Store) -> list[str]:
    """What to tell the user before any work starts."""
    notes = [
        *(note for data in plan.data for note in data.notes),
        *_random_and_frozen(plan),
        *_changes(plan, store),
    ]
    return list(dict.fromkeys(filter(None, notes + [search.note for search in plan.searches])))


def _random_and_frozen(plan: StudyPlan) -> Iterator[str]:
    for run in plan.runs + plan.sample_runs:
        model = run.settings.model
        if (
            isinstance(model, StagedModel.Settings)
            and model.frozen_stages
            and not (model.weights or run.pretrained)
        ):
            yield f"The {model.name} model's frozen stages have random weights. Is model.frozen_stages meant?"


def _changes(plan: StudyPlan, store: Store) -> Iterator[str]:
    name, code = plan.study.name, plan.planner.code
    if not (current := next(sound_versions(store, name), None)):
        return
    if plan.acceptance:
        yield f"The edits to {', '.join(plan.acceptance.changes)} are accepted, and the outputs say so."
    elif plan.accepts_code and plan.has_work:
        yield "--accept-code has found no new edit to accept."
    if plan.has_work and (before := version_before_edit(store, plan.study, code)):
        accepted = {edit for acceptance in plan.planner.accepted for edit in acceptance.changes.items()}
        edited = [part for part, edit in edits_since(before, code).items() if (part, edit) not in accepted]
        if trained := [part for part in edited if is_trained(part) and part in plan.code]:
            yield (
                f"The code of {', '.join(trained)} has changed since this study last ran, so what used it is "
                "redone. If the change cannot alter results, pass --accept-code."
            )
        if not all(map(is_trained, edited)):
            yield "The scoring code has changed since this study last ran, so its runs are scored again."
    if current.version == version_id(plan):
        return

    for set_name in dict.fromkeys(data.name for data in plan.data):
        was, now = (
            {each.fingerprint for each in sets if each.name == set_name} for sets in (current.data, plan.data)
        )
        if was - now:
            yield f"The content of the {set_name} set has changed, so what used it is redone."
    old_rows = {row.name: row.settings for row in current.rows}
    altered = {
        f"{section}.{key}": None
        for each in plan.rows.values()
        if each.row.name in old_rows
        for section, values in each.row.settings.dump().items()
        for key, value in values.items()
        if old_rows[each.row.name].get(section, {}).get(key, value) != value
    }
    if altered:
        yield f"Settings that have changed since this study last ran: {', '.join(altered)}."
    yield f'This is version {version_id(plan)} of "{name}". Version {current.version} keeps all its results.'
