"""Drawing and saving all of a study's figures."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import matplotlib

from fairtrain.scores import METRICS
from orchestrator.layout import ERROR_KINDS, Figure, FigureKind
from orchestrator.report.audit.rows import rate_scorings, set_name
from orchestrator.report.columns import Column
from orchestrator.report.figures import errors, faces, identities, overview, partitions, search
from orchestrator.report.figures.picture import Picture
from orchestrator.report.figures.style import GREY, MOST_ROWS, SETTINGS, Chart, NothingToDraw
from orchestrator.report.results import Results
from orchestrator.store.objects import Objects

_DECLARED: dict[FigureKind, Callable[[Results, Figure], Chart]] = {
    "sweep": overview.sweep,
    "epsilon": overview.epsilon,
    "partition_makeup": partitions.partition_makeup,
    "partition_faces": faces.partition_faces,
    "hard_pairs": faces.hard_pairs,
    "group_similarity": identities.group_similarity,
    "inter_similarity": identities.inter_similarity,
    "worst_identities": identities.worst_identities,
    "det": errors.det,
    "score_distributions": errors.score_distributions,
    "threshold_rates": errors.threshold_rates,
    "fmr_matrix": errors.fmr_matrix,
}


def draw_all(results: Results, columns: list[Column], folder: Objects) -> list[Picture]:
    generated = any(data.generated for data in results.study.data)
    pictures = []
    seen: Counter[str] = Counter()
    with matplotlib.rc_context(SETTINGS):
        for kind, section, spec, draw in _wanted(results, columns):
            seen[kind] += 1
            name = kind if seen[kind] == 1 else f"{kind}_{seen[kind]}"
            try:
                chart = draw()
            except NothingToDraw as reason:
                if spec:
                    caption = f"The figure {name} is not drawn: {reason}."
                    pictures.append(Picture(name=name, section=section, caption=caption, drawn=False))
                continue
            cut = section != "search" and kind not in ERROR_KINDS and len(results.rows) > MOST_ROWS
            parts = spec and spec.caption, chart.caption, cut and f"At most {MOST_ROWS} rows are drawn."
            caption = " ".join(part for part in parts if isinstance(part, str) and part)
            pictures.append(Picture(name=name, section=section, caption=caption))
            for file, content in zip(pictures[-1].files, _render(chart, generated), strict=True):
                folder.put(file, content)
    return pictures


def _wanted(
    results: Results, columns: list[Column]
) -> Iterator[tuple[str, str, Figure | None, Callable[[], Chart]]]:
    """Each figure's kind, its section of the page, its spec if it was declared, and how to draw it."""
    if columns:
        yield "differences", "differences", None, partial(overview.differences, results, columns)
        yield "tradeoff", "tradeoff", None, partial(overview.tradeoff, results, columns)
        yield "curves", "training", None, partial(overview.curves, results)
    for usual in _error_figures(results, columns):
        yield usual.kind, "errors", None, partial(_DECLARED[usual.kind], results, usual)
    for record in results.study.searches:
        for draw in (search.history, search.pareto, search.importance):
            yield f"search_{draw.__name__}", "search", None, partial(draw, results, record)
    for spec in results.figures:
        yield spec.kind, "declared", spec, partial(_DECLARED[spec.kind], results, spec)


def _error_figures(results: Results, columns: list[Column]) -> list[Figure]:
    """For each set whose error rates are in the table or rest on enough people, those not declared."""
    tabled = any(METRICS[column.kind].protocol == "rates" for column in columns)
    measured = set(results.summary.drop_nulls("identities_low")["metric"])
    declared = {(spec.kind, spec.set) for spec in results.figures}
    sets = [
        set_name(each)
        for each in rate_scorings(results)
        if not each[2] and (tabled or f"{each[0]}fmr" in measured)
    ]
    return [
        Figure(kind=kind, set=name) for name in sets for kind in ERROR_KINDS if (kind, name) not in declared
    ]


def _render(chart: Chart, generated: bool) -> tuple[bytes, bytes]:
    """As PDF and as PNG."""
    figure = chart.figure
    if generated:
        # In the picture itself, since a figure travels without its caption.
        figure.supxlabel("Generated faces", x=0.995, horizontalalignment="right", fontsize=6, color=GREY)
    # Laying out is most of the cost. Left to savefig, it would be done anew for each format.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue(), png.getvalue()
