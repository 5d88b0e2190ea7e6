import io
import json

import numpy as np
import pytest

from benchmarks.report import PROVENANCE
from orchestrator.report.figures import faces, identities, overview, partitions
from orchestrator.report.figures.style import NothingToDraw
from orchestrator.report.results import Results
from orchestrator.store.records import ScoreLink, ScoreRecord
from orchestrator.store.versions import write_study
from tests.report.stores import put_study

IMAGES = np.zeros((2, 8, 8, 3), np.uint8)
PAIRS = {"first": [0, 0], "second": [1, 2], "same": [True, False], "score": [0.6, 0.8], "group": [0, 0]}


def axes(store, draw, figure, protocol=None, arrays=None, generated=True):
    """Draw a figure of the known study. `arrays` gives each run's arrays."""
    study = put_study(store, figures=[figure])
    study.data.append(study.data[0].model_copy(update={"name": "test"}))
    for data in study.data:
        data.generated = generated
    for run in study.runs:
        if protocol:
            run.scores.append(ScoreLink(key=run.state, split="test", protocol=protocol, rate=None, epoch=10))
            store.write(f"scores/{run.state}", ScoreRecord(scores=[], provenance=PROVENANCE))
            np.savez(content := io.BytesIO(), **arrays(run))
            store.put(f"arrays/{run.state}", content.getvalue())
    write_study(store, study)
    results = Results(store, "s")
    return draw(results, results.figures[0]).figure.axes


def pair_arrays(run):
    embeddings = [[1, 0], [0.6, 0.8], [0.8, 0.6]] if run.row == "Base" else [[1, 0], [1, 0], [0, 1]]
    return PAIRS | {
        "embeddings": embeddings,
        "group_names": ["A"],
        "first_images": IMAGES,
        "second_images": IMAGES,
    }


def face_arrays(run):
    return {"images": IMAGES, "partition": [0, 0], "subset": [0, 1]}


def test_a_sweep_plots_means_against_the_setting(store):
    (ax,) = axes(store, overview.sweep, {"kind": "sweep", "x": "method.weight", "rows": ["Better"]})
    assert ax.containers[0].lines[0].get_xydata().tolist() == [[0.05, pytest.approx(76)]]


def test_worst_identities_are_ranked_within_a_seed_and_then_averaged(store):
    def arrays(run):
        return {"ifpr": np.roll([1e-5, 5e-5, 3e-5], run.seed) * (run.seed + 1)}

    (ax,) = axes(store, identities.worst_identities, {"kind": "worst_identities"}, "allpairs", arrays)
    assert ax.lines[0].get_ydata() == pytest.approx([10, 6, 2])


def test_each_group_has_a_density_around_its_own_values(store):
    def arrays(run):
        values = [0.1, 0.2, 0.7, 0.7]
        return {"intra": values, "inter": values, "group": [0, 0, 1, 1], "group_names": ["A", "B"]}

    intra, *_ = axes(store, identities.group_similarity, {"kind": "group_similarity"}, "similarity", arrays)
    for line, centre in zip(intra.lines, (0.15, 0.7), strict=True):
        x, density = line.get_data()
        assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)
        assert np.average(x, weights=density) == pytest.approx(centre)


def test_lone_people_and_undefined_values_do_not_flatten_the_densities(store):
    def arrays(run):
        values = [*np.linspace(0.5, 0.9, 20), np.nan, 0.8, np.nan, 0.99]
        groups = [0] * 21 + [1, 2, -1]
        return {"intra": values, "inter": values, "group": groups, "group_names": ["A", "Lone", "Single"]}

    intra, *_ = axes(store, identities.group_similarity, {"kind": "group_similarity"}, "similarity", arrays)
    many, lone = (line.get_ydata().max() for line in intra.lines)
    assert lone < 4 * many


def test_undefined_false_positive_rates_are_not_drawn_as_zeros(store):
    with pytest.raises(NothingToDraw, match="false accept"):
        kind = {"kind": "worst_identities"}
        axes(store, identities.worst_identities, kind, "allpairs", lambda run: {"ifpr": [np.nan] * 3})


def test_makeup_shares_out_each_crossed_group(store):
    makeup = {"race": {"A": [1, 1], "B": [1, 1]}, "race × gender": {"A × f": [3, 1], "B × f": [0, 2]}}
    kind, arrays = "partition_makeup", {"makeups": [json.dumps(makeup)]}
    ax, _ = axes(store, partitions.partition_makeup, {"kind": kind}, kind, lambda run: arrays)
    assert [bar.get_width() for bar in ax.patches] == [75, 0, 25, 100]


def test_hard_pairs_are_scored_by_every_row(store):
    labels = [
        ax.get_xlabel()
        for ax in axes(store, faces.hard_pairs, {"kind": "hard_pairs"}, "hard_pairs", pair_arrays)
    ]
    assert [label for label in labels if label] == ["1: 0.60\n2: 1.00", "1: 0.80\n2: 0.00"]


@pytest.mark.parametrize(("kind", "arrays"), [("hard_pairs", pair_arrays), ("partition_faces", face_arrays)])
def test_real_faces_appear_only_when_asked_for_even_if_stored(store, kind, arrays):
    draw = getattr(faces, kind)
    with pytest.raises(NothingToDraw, match="real_faces"):
        axes(store, draw, {"kind": kind}, kind, arrays, generated=False)
    assert axes(store, draw, {"kind": kind, "real_faces": True}, kind, arrays, generated=False)[0].images
