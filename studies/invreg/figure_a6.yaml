name: invreg_figure_a6
description: INV-REG, Figure A6. The pairs that ArcFace gets most wrong, with INV-REG's scores for them.
extends: ../recipes/small.yaml

base:
  loss: {name: arcface}

variants:
  ArcFace: {method.name: baseline}
  INV-REG + ArcFace: {method.name: invreg}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}

# On real data, faces are drawn only if you add `real_faces: true`.
figures:
  - {kind: hard_pairs}
