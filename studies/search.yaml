name: search
description: INV-REG with λ, the number of partitions, K and the margin tuned together, beside an untuned baseline.
extends: recipes/small.yaml

variants:
  ArcFace:
    method: {name: baseline}
  INV-REG:
    method: {name: invreg}
    search:
      trials: 12
      objective: {metric: tar, group: Avg}
      space:
        method.weight: {low: 0.01, high: 0.5, log: true}
        method.partitions: {low: 1, high: 3}
        method.subsets: [2, 3, 4]
        loss.margin: {low: 0.2, high: 0.5}

seeds: [0, 1, 2]
