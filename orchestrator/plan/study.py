"""A study against a store: its runs, its searches, its record, and why anything has to be redone."""

from contextlib import suppress

from fairtrain.data.faceset import FaceSet
from fairtrain.errors import InputError, suggest
from orchestrator.plan.backlog import Backlog
from orchestrator.plan.capacity import Capacity
from orchestrator.plan.code import fingerprint
from orchestrator.plan.runs import Planner, RunPlan
from orchestrator.plan.searches import SearchPlan, plan_search
from orchestrator.spec.rows import Row
from orchestrator.spec.study import Study
from orchestrator.store import Store
from orchestrator.store.records import CountRecord, DataRecord, RowRecord, StudyRecord


class StudyPlan:
    """Planning writes nothing until `save` is called."""

    def __init__(self, study: Study, store: Store, capacity: Capacity, accept_code: bool = False) -> None:
        self.study, self.store = study, store
        self.earlier = store.find_study(study.name)
        self.planner = Planner(study, capacity, store.accepted_code())
        self._accepts = accept_code
        if accept_code:
            self._accept_code()
        self.rows: dict[str, tuple[Row, list[RunPlan]]] = {}
        """By the name of the line that it stands for."""
        self.searches: list[SearchPlan] = []
        search_changes: list[str] = []
        earlier_searches = (
            {search.variant: search for search in self.earlier.searches} if self.earlier else {}
        )
        for line in study.lines:
            if isinstance(line, Row):
                self.add_row(line.name, line)
            else:
                search, changes = plan_search(self.planner, line, earlier_searches.get(line.name))
                self.searches.append(search)
                search_changes += changes
                if winner := search.winning_row():
                    self.add_row(line.name, winner)
        self._check_figures()
        self.sample_runs = [run for search in self.searches for runs in search.samples for run in runs]
        self.code_before = self._superseded(self._code())
        self.data = self._describe_data()
        self.notes = list(
            dict.fromkeys(
                [*(note for data in self.data for note in data.notes), *self._explain(), *search_changes]
            )
        )
        """What to tell the user before any work starts."""

    def add_row(self, line: str, row: Row) -> list[RunPlan]:
        runs = self.planner.runs(row) if self.study.table.of == "scores" else []
        self.rows[line] = row, runs
        return runs

    @property
    def runs(self) -> list[RunPlan]:
        return [run for _, runs in self.ordered_rows() for run in runs]

    def search_epochs(self) -> tuple[int, int]:
        """The epochs of all trials and of unchosen winners; and at most how many are left to train."""
        requested = left = 0
        for search in self.searches:
            epochs, seeds = (
                max(runs[0].epochs for runs in search.samples),
                {run.seed for run in search.samples[0]},
            )
            requested += epochs * len(seeds) * search.record.budget
            left += epochs * len(seeds) * search.trials_left
            if search.family.name not in self.rows:
                requested += epochs * len(self.study.seeds)
                left += epochs * len(set(self.study.seeds) - seeds) * (search.trials_left > 0)
        return requested, left

    def backlog(self) -> Backlog:
        """The runs that lack something, with every row's first seed first."""
        backlog = Backlog(self.store)
        ranks = {seed: rank for rank, seed in enumerate(self.study.seeds)}
        for run in sorted(self.runs, key=lambda run: ranks[run.seed]):
            backlog.add(run, ranks[run.seed])
        return backlog

    def save(self) -> None:
        if self._accepts:
            self.store.put_accepted_code(self.planner.accepted_code)
        study = self.study
        rows = [
            RowRecord(
                name=row.name,
                variant=row.variant,
                point=row.point,
                settings=row.settings.dump(),
                data=self.planner.splits(row.settings).train.fingerprint,
            )
            for row, _ in self.ordered_rows()
        ]
        if study.lines[0].name not in self.rows:  # no other row may pass for the baseline meanwhile
            rows.insert(
                0,
                RowRecord(
                    name=study.lines[0].name, variant=study.lines[0].variant, point={}, settings={}, data=""
                ),
            )
        record = StudyRecord(
            name=study.name,
            description=study.description,
            spec_file=study.path.name,
            plugins=[str(plugin.path) for plugin in study.plugins],
            seeds=list(study.seeds),
            table=study.table.model_dump(mode="json"),
            figures=[figure.model_dump(mode="json") for figure in study.figures],
            rows=rows,
            runs=[run.record for run in self.runs],
            searches=[search.record for search in self.searches],
            data=self.data,
            code=self._code(),
            code_before=self.code_before,
        )
        self.store.put_study(record)

    def ordered_rows(self) -> list[tuple[Row, list[RunPlan]]]:
        return [self.rows[line.name] for line in self.study.lines if line.name in self.rows]

    def _code(self) -> dict[str, str]:
        parts = {part for run in self.runs + self.sample_runs for part in run.code}
        return {part: self.planner.hashed_code(part) for part in sorted(parts)}

    def _accept_code(self) -> None:
        if not self.earlier:
            raise InputError(f'--accept-code: there are no earlier results of "{self.study.name}" to accept.')
        current = {}
        for part in self.earlier.code:
            with suppress(KeyError):  # a plugin that the study no longer uses
                current[part] = self.planner.hashed_code(part)
        self.planner.accepted_code |= {
            fingerprint(part): old for part, old in self._superseded(current).items()
        }

    def _superseded(self, current: dict[str, str]) -> dict[str, str]:
        """For each edited component, its fingerprint before the edit."""
        if not self.earlier:
            return {}
        before = {}
        for part, last in self.earlier.code.items():
            if part in current:
                before[part] = self.earlier.code_before.get(part, last) if current[part] == last else last
        return {part: old for part, old in before.items() if old != current[part]}

    def _check_figures(self) -> None:
        names = [name for line in self.study.lines for name in (line.name, line.variant) if name]
        for figure in self.study.figures:
            for name in set(figure.rows) - set(names):
                raise InputError(
                    f'{self.study.path.name}: figures name the row "{name}", which there is not. '
                    f"{suggest(name, names)}"
                )

    def _describe_data(self) -> list[DataRecord]:
        wanted = [(row.settings, runs[0].data if runs else ["train"]) for row, runs in self.rows.values()]
        for search in self.searches:
            wanted += [(row.settings, self.planner.runs(row)[0].data) for row in search.family.extremes()]
        sets = {
            (self.planner.splits(settings), name): None
            for settings, names in wanted
            for name in sorted(names, key=_set_order)
        }
        records = [_describe(name, splits.named(name), splits.overlap([name])) for splits, name in sets]
        return list({record.model_dump_json(): record for record in records}.values())

    def _explain(self) -> list[str]:
        """Why results that the study had before no longer count."""
        if not self.earlier:
            return []
        edited = list(self.code_before)
        reasons = []
        if edited:
            reasons.append(
                f"The code of {', '.join(edited)} has changed since this study last ran, "
                "so what used it is redone. "
                "If the change cannot alter results, pass --accept-code."
            )
        for name in dict.fromkeys(data.name for data in self.data):
            before, now = (
                {data.fingerprint for data in part if data.name == name}
                for part in (self.earlier.data, self.data)
            )
            if before - now:
                reasons.append(f"The content of the {name} set has changed, so what used it is redone.")
        old_rows = {row.name: row.settings for row in self.earlier.rows}
        altered: dict[str, None] = {}
        for row, _ in self.rows.values():
            for section, values in row.settings.dump().items() if row.name in old_rows else ():
                old = old_rows[row.name].get(section, {})
                altered |= {
                    f"{section}.{key}": None for key in values if key in old and old[key] != values[key]
                }
        return (
            [*reasons, f"Settings that have changed since this study last ran: {', '.join(altered)}."]
            if altered
            else reasons
        )


def _set_order(name: str) -> tuple[int, str]:
    return {"train": 0, "validation": 1, "test": 2}.get(name, 3), name


def _describe(name: str, faces: FaceSet, overlap: list[str]) -> DataRecord:
    return DataRecord(
        name=name,
        source=faces.source,
        generated=faces.generated,
        fingerprint=faces.fingerprint,
        images=len(faces),
        identities=len(faces.identities),
        counts=[
            CountRecord(attribute=attribute, value=value, identities=people, images=images)
            for attribute, value, people, images in faces.counts()
        ],
        notes=faces.notes + overlap,
    )
