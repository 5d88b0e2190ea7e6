"""How often the intervals cover the truth, on simulated people. Run as a module for the table in the docs."""

from collections import defaultdict

import numpy as np

from fairtrain.evaluation import People, all_pairs, tar_at_far

GROUPS, WIDTH = 4, 24
EQUAL = {"noise": [0.7] * 4, "crowding": [2] * 4}
UNEQUAL = {"noise": [0.5, 0.6, 0.7, 0.7], "crowding": [0, 1, 2, 3]}


def draw(random, identities, noise, crowding):
    """People who differ in number of images, in steadiness, and in how typical of their group they are."""
    group = np.repeat(np.arange(GROUPS), identities)
    centres = random.normal(size=(len(group), WIDTH))
    centres[np.arange(len(group)), group] += np.take(crowding, group) * random.uniform(0, 2, len(group))
    spread = np.take(noise, group) * random.uniform(0.6, 1.4, len(group))
    labels = np.repeat(np.arange(len(group)), random.integers(2, 7, len(group)))
    images = centres[labels] + spread[labels, None] * random.normal(size=(len(labels), WIDTH))
    return People.of(images, labels, group[labels])


def measure(people, rate, intervals):
    scores = tar_at_far(people, rate, intervals).scores + all_pairs(people, rate, intervals).scores
    return {(score.metric, score.group): score for score in scores if score.metric != "far"}


def coverage(population, identities, rate, sets):
    """By metric and group (or "group", pooling them), the share of intervals that hold the true value."""
    random = np.random.default_rng(0)
    large = [measure(draw(random, 400, **population), rate, False) for _ in range(2 + sets // 25)]
    truth = {key: np.mean([scores[key].value for scores in large]) for key in large[0]}
    if population is EQUAL:
        for metric, group in truth:
            if group != "All":
                truth[metric, group] = 0 if group == "Std" else truth[metric, "Avg"]
        truth["fpr_ratio", "All"] = 1
    small = [measure(draw(random, identities, **population), rate, True) for _ in range(sets)]
    # It shrinks as a set grows, so its truth is its mean over sets of this size.
    truth["ifpr_std", "All"] = np.mean([scores["ifpr_std", "All"].value for scores in small])
    covered = defaultdict(list)
    for scores in small:
        for (metric, group), score in scores.items():
            if score.low is not None:
                key = metric, "group" if group.isdigit() else group
                covered[key].append(score.low <= truth[metric, group] <= score.high)
    return {key: np.mean(hits) for key, hits in covered.items()}


if __name__ == "__main__":
    cases = [(EQUAL, 50, 1e-2), (UNEQUAL, 50, 1e-2), (UNEQUAL, 100, 1e-3), (UNEQUAL, 10, 1e-2)]
    columns = [coverage(*case, sets=400) for case in cases]
    for key in columns[0]:
        print(f"| `{key[0]}` {key[1]} |", *(f"{100 * column[key]:.0f} |" for column in columns))
