name: invreg_figure_a4
description: INV-REG, Figure A4. Faces in a partition with three subsets.
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}

variants:
  INV-REG (K = 3): {method: {name: invreg, subsets: 3}}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}

# On real data, faces are drawn only if you add `real_faces: true`.
figures:
  - {kind: partition_faces, partition: 1}
  - {kind: partition_makeup, partition: 1}
