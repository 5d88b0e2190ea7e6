name: invreg_controls
description: Controls for INV-REG that are not in its paper. Does splitting matter, and does learning the split?
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}

variants:
  CIFP-ArcFace: {method.name: baseline}
  One subset: {method: {name: invreg, subsets: 1}}
  Random subsets: {method: {name: invreg, source: random}}
  Learned: {method: {name: invreg, start: random}}
  Learned, principal start: {method: {name: invreg, start: principal}}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}

figures:
  - {kind: partition_makeup, partition: 1, rows: [Random subsets, Learned, "Learned, principal start"]}
