name: invreg_figure_a1
description: INV-REG, Figure A1. Who is in each subset, as the partition's own weight λ_p grows.
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}

variants:
  INV-REG:
    method: {name: invreg}
    grid: {method.partition_weight: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}

figures:
  - {kind: partition_makeup, partition: 1}
