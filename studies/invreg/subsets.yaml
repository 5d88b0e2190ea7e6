name: invreg_subsets
description: INV-REG's main text, Table 8. The number K of subsets in a partition.
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}

variants:
  INV-REG:
    method: {name: invreg}
    grid: {method.subsets: [2, 3, 4]}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}
