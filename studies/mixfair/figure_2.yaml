name: mixfair_figure_2
description: MixFairFace, Figure 2. How tight and how crowded each group's identities are.
extends: ../recipes/small_balanced.yaml

base:
  model: {head: debias}
  loss: {name: cosface}

variants:
  CosFace: {method.name: baseline}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: intra, groups: [each, Avg, Std], decimals: 3}
    - {metric: inter, groups: [each, Avg, Std], decimals: 3}

figures:
  - {kind: group_similarity}
