name: search
description: ArcFace and INV-REG, each tuned with the same number of trials on validation people.
extends: recipes/small.yaml

variants:
  ArcFace:
    method: {name: baseline}
  INV-REG:
    method: {name: invreg}

# Each variant gets a search of its own, over the keys that apply to it.
search:
  trials: 12
  objective: {metric: tar, group: Avg}
  space:
    loss.margin: {low: 0.2, high: 1.0}
    method.weight: {low: 0.01, high: 0.5, log: true}
    method.partitions: {low: 1, high: 3}
    method.subsets: [2, 3, 4]

seeds: [0, 1, 2]
