name: invreg_figure_a3
description: INV-REG, Figure A3. Faces and groups in the subsets of the three partitions.
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}

variants:
  INV-REG: {method.name: invreg}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}

# On real data, faces are drawn only if you add `real_faces: true`.
figures:
  - {kind: partition_faces}
  - {kind: partition_makeup}
