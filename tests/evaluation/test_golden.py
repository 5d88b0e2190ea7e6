import csv
import json

import numpy as np
import pytest

from fairtrain.data.faceset import Pairs
from fairtrain.evaluation import People, all_pairs, identity_similarity, masked_tar, pair_accuracy, tar_at_far
from fairtrain.evaluation.templates import pool_templates, tar_from_scores
from orchestrator.cli.evaluate import evaluate
from tests.goldens import assert_close, golden

pytestmark = pytest.mark.golden
COUNTED, SCORED = 1e-12, 1e-6  # ratios of counts; cosines of unit vectors held in float32


def each(prefix):
    return pytest.mark.parametrize("path", golden(prefix), ids=lambda path: path.stem)


@each("tar_groups")
def test_tar_by_group_and_masked(path):
    want = np.load(path)
    people, far = People.of(want["embeddings"], want["identity"], want["group"]), want["far"].item()
    result, masked = tar_at_far(people, far), masked_tar(people, want["masked"], far)
    names = [str(name) for name in np.unique(want["group"])]
    assert_close([result.score("tar", name).value for name in names], want["tar"], COUNTED)
    for group, key in (("Avg", "avg"), ("Std", "std"), ("All", "tar_all")):
        assert_close(result.score("tar", group).value, want[key], COUNTED)
    thresholds = dict(zip((*people.group_names, "All"), result.arrays["threshold"], strict=True))
    assert_close([thresholds[name] for name in names], want["threshold"], SCORED)
    assert_close(thresholds["All"], want["threshold_all"], SCORED)
    assert_close(masked.score("masked_tar").value, want["tar_masked"], COUNTED)
    assert_close(masked.arrays["threshold"][0], want["threshold_masked"], SCORED)


@each("tar_at_far")
def test_threshold_rule_with_ties(path):
    want = np.load(path)
    scores = np.concatenate([want["genuine"], want["impostor"]])
    results = tar_from_scores(scores, np.arange(len(scores)) < len(want["genuine"]), want["far"])
    assert_close([result.scores[0].value for result in results], want["tar"], COUNTED)
    assert_close([result.arrays["threshold"][0] for result in results], want["threshold"], COUNTED)


@each("pair_accuracy")
@pytest.mark.parametrize("suffix", ["", "_fine"])
def test_pair_accuracy(path, suffix):
    want = np.load(path)
    first = np.arange(len(want["same"]))
    pairs = Pairs(first, first + len(first), want["same"])
    result = pair_accuracy(np.vstack([want["e1"], want["e2"]]), pairs, fine=bool(suffix))
    assert_close(result.arrays["folds"][0], want[f"fold_acc{suffix}"], COUNTED)
    assert_close(result.score(f"accuracy{suffix}").value, want[f"acc{suffix}"], COUNTED)
    if not suffix:
        assert_close(result.arrays["folds"].std(), want["acc_std"], 1e-9)


@each("templates")
def test_template_pooling(path):
    want = np.load(path)
    ids, unit = pool_templates(want["embeddings"], want["template"], want["media"], want["detector_score"])
    assert np.array_equal(ids, want["template_ids"])
    assert_close(unit, want["template_features"], SCORED)


def intra_of_several_images(want):
    """The reference counts an identity with one image as 1. We leave it out, as from iTPR."""
    return np.where(np.isnan(want["itpr"]), np.nan, want["intra"])


@each("allpairs")
def test_each_identitys_rates_and_similarities(path):
    expected, want = json.loads((path / "expected.json").read_text()), np.load(path / "per_identity.npz")
    rows = list(csv.DictReader((path / "labels.csv").read_text().splitlines()))
    identities = np.array([row["identity"] for row in rows]).astype(want["identity"].dtype)
    people = People.of(np.load(path / "embeddings.npy"), identities, [row["group"] for row in rows])
    got = all_pairs(people, expected["fpr"]).arrays | identity_similarity(people, expected["inter_k"]).arrays
    want = {**want, "intra": intra_of_several_images(want)}
    for key in ("itpr", "ifpr", "intra", "inter"):
        np.testing.assert_allclose(got[key], want[key], atol=COUNTED if key.endswith("pr") else SCORED)


@each("allpairs")
def test_the_command_gives_every_expected_value(path, capsys):
    expected = json.loads((path / "expected.json").read_text())
    evaluate(embeddings=path / "embeddings.npy", labels=path / "labels.csv", fpr=expected["fpr"], json=True)
    got = json.loads(capsys.readouterr().out)
    want = np.load(path / "per_identity.npz")
    group_of = {
        row["identity"]: row["group"]
        for row in csv.DictReader((path / "labels.csv").read_text().splitlines())
    }
    intra, groups = (
        intra_of_several_images(want),
        np.array([group_of[str(each)] for each in want["identity"]]),
    )
    expected["intra_mean"] = {name: np.nanmean(intra[groups == name]) for name in expected["intra_mean"]}
    for key, value in expected.items():
        assert got[key] == pytest.approx(value, rel=SCORED), key
