"""What a reader must know before trusting the table."""

from collections import Counter, defaultdict

import polars as pl

from fairtrain.scores import METRICS, SHARED_PROTOCOLS, STD
from orchestrator.report.audit.rows import input_notes, threshold_notes
from orchestrator.report.columns import Column, headline
from orchestrator.report.comparison import any_comparable
from orchestrator.report.results import Results
from orchestrator.report.sheet import counted, listing, number
from orchestrator.report.statistics import ALPHA
from orchestrator.report.validation import best_epoch_notes

GENERATED = "Results on generated faces: they test the machinery, and are no evidence about real people."
MOST_NOTES = 12
"""Notes of one kind past this many are counted, so that a large grid does not bury its table."""
_MOST_REPEATS = 2


def data_notes(results: Results) -> list[str]:
    sets = results.study.data
    generated = list(dict.fromkeys(data.name for data in sets if data.generated))
    notes = []
    if generated:
        mixed = not all(data.generated for data in sets)
        notes.append(f"{GENERATED} Generated sets: {listing(generated)}." if mixed else GENERATED)
    names_by_note = defaultdict(list)
    for data in sets:
        for note in data.notes:
            names_by_note[note].append(data.name)
    return notes + _capped(
        [f"Data ({listing(list(dict.fromkeys(names)))}): {note}" for note, names in names_by_note.items()]
    )


def table_notes(results: Results, columns: list[Column], tested: bool) -> list[str]:
    return [
        *data_notes(results),
        *_conventions(results, columns, tested),
        *_capped(input_notes(results)),
        *_capped(
            threshold_notes(results)
            if any(METRICS[c.kind].protocol in SHARED_PROTOCOLS for c in columns)
            else []
        ),
        *_capped(best_epoch_notes(results)),
        *_not_compared(results, columns),
        *_capped(_unfinished(results)),
        *_capped(_accepted(results)),
        *_searches(results),
        *_capped(_score_notes(results, columns)),
    ]


def _conventions(results: Results, columns: list[Column], tested: bool) -> list[str]:
    seedless = [results.is_seedless(row) for row in results.rows[1:]]
    trained = not results.finished or not results.finished >= set(results.rows)
    seeded = trained and len(results.study.seeds) > 1
    if seeded:
        notes = ["Test scores: mean ± standard deviation (ddof 1) over n seeds."]
    elif trained:
        untested = "trained row" if any(seedless) else "difference"
        notes = [f"Test scores of one seed: no spread, and no {untested} can be tested."]
    else:
        notes = ["Test scores of finished models, which no seed changes."]
    if trained and results.finished:
        rows = [row for row in results.rows if row in results.finished]
        notes.append(f"Finished models, with one value for every seed: {listing(rows, separator='; ')}.")
    ddofs = {
        METRICS[column.kind].label: METRICS[column.kind].ddof for column in columns if column.group == STD
    }
    if ddofs:
        conventions = ", ".join(f"ddof {ddof} for {label}" for label, ddof in ddofs.items())
        notes.append(f"Std is the standard deviation over groups within a run ({conventions}).")
    tested = tested and any_comparable(results, columns)
    if tested and any(seedless):
        notes.append(
            f"* {'A finished model differs' if trained else 'Differs'} from {results.rows[0]}, in either "
            "direction: the 95% interval of the difference, over test identities, excludes 0."
        )
    if tested and seeded and not all(seedless):
        notes.append(
            f"* Differs from {results.rows[0]}, in either direction: seed-paired t test, p < {ALPHA} after "
            "Holm's correction over the rows of that column."
        )
    for column in [column for column in headline(columns) if column.group != STD][:1]:
        cells = results.summary.filter(split="test", metric=column.metric, group=column.group)
        half = cells.select(((pl.col("identities_high") - pl.col("identities_low")) / 2).mean()).item()
        if half:
            whose = "one run's " if trained else ""
            notes.append(
                f"Other test identities would move {whose}{column.name} by about "
                f"±{number(half, column.scale, column.decimals)} (95%)."
                + " Seeds do not show that."
                * trained
            )
    return notes


def _not_compared(results: Results, columns: list[Column]) -> list[str]:
    metrics = list(dict.fromkeys(column.metric for column in columns))
    affected: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for metric in metrics:
        unlike = results.unlike(metric)
        for how in dict.fromkeys(unlike.values()):
            affected[how, tuple(row for row in unlike if unlike[row] == how)].append(metric)
    return [
        f"Not comparable with {results.rows[0]}{'' if own == metrics else f' in {listing(own)}'}, "
        f"being scored {how}: {listing(rows, separator='; ')}."
        for (how, rows), own in affected.items()
    ]


def _unfinished(results: Results) -> list[str]:
    seeds: dict[tuple[str, str], list[int]] = defaultdict(list)
    for each in results.statuses:
        if each.state != "done":
            outcome = f"failed ({each.failure.summary})" if each.failure else "not finished"
            seeds[each.run.row, outcome].append(each.run.seed)
    return [
        f"{row}: {outcome}."
        if row in results.finished
        else f"{row}: {'seed' if len(own) == 1 else 'seeds'} {listing(own, 12)} {outcome}."
        for (row, outcome), own in seeds.items()
    ]


def _accepted(results: Results) -> list[str]:
    rows: dict[str, dict[str, None]] = defaultdict(dict)
    for (component, _), names in results.accepted.items():
        rows[component] |= dict.fromkeys(names)
    components = defaultdict(list)
    for component, own in rows.items():
        components[tuple(own)].append(component)
    return [
        f"Trained by earlier code of the {', '.join(names)}, whose edit was accepted as harmless "
        f"(--accept-code): {'all rows' if len(own) == len(results.rows) else listing(own, separator='; ')}."
        for own, names in components.items()
    ]


def _searches(results: Results) -> list[str]:
    notes = []
    for search in results.study.searches:
        trials = counted(len(search.trials), "trial")
        if search.winner is not None:
            notes.append(f"{search.variant}: chosen from {trials} on validation identities alone.")
        elif len(search.trials) < search.budget:
            notes.append(f"{search.variant} has no row yet: its search has run {trials} of {search.budget}.")
        elif any(trial.retry for trial in search.trials):
            notes.append(f"{search.variant} has no row yet: some of its trials have to be run again.")
        else:
            notes.append(f"{search.variant} has no row: {search.why_no_winner()}.")
    return notes


def _score_notes(results: Results, columns: list[Column]) -> list[str]:
    shown = {(column.metric, column.group): column for column in columns}
    noted = results.scores.filter(pl.col("note") != "", split="test").select("metric", "group", "note", "row")
    groups: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    rows: dict[str, dict[str, None]] = defaultdict(dict)
    for metric, group, note, row in noted.unique(maintain_order=True).iter_rows():
        if (metric, group) in shown:
            groups[shown[metric, group].heading, note][group] = rows[note][row] = None
    headings = Counter(note for _, note in groups)
    notes = [
        f"{heading}, {listing(list(names), 8)}: {note.rstrip('.')}."
        for (heading, note), names in groups.items()
        if headings[note] <= _MOST_REPEATS
    ]
    # What holds for a threshold holds for every metric that is measured at it.
    notes += [
        f"{_whose(results, list(rows[note]))}, in {count} metrics: {note.rstrip('.')}."
        for note, count in headings.items()
        if count > _MOST_REPEATS
    ]
    present = set(results.summary.filter(split="test").select("metric", "group").iter_rows())
    measured = {metric for metric, _ in present}
    return notes + [
        f'{column.heading}: the test set has no group "{column.group}".'
        for key, column in shown.items()
        if key not in present and column.metric in measured
    ]


def _whose(results: Results, rows: list[str]) -> str:
    return "All rows" if len(rows) == len(results.rows) > 1 else listing(rows, separator="; ")


def _capped(notes: list[str]) -> list[str]:
    if len(notes) <= MOST_NOTES:
        return notes
    return [*notes[:MOST_NOTES], f"There are {len(notes) - MOST_NOTES:,} more such notes; see study.json."]
