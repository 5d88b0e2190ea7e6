name: invreg_lambda
description: INV-REG's main text. The weight λ of the penalty; 0 is the baseline.
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}

variants:
  INV-REG:
    method: {name: invreg}
    grid: {method.weight: [0, 0.01, 0.025, 0.05, 0.1, 0.2]}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}

figures:
  - {kind: sweep, x: method.weight}
