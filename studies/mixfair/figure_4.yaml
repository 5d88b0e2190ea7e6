name: mixfair_figure_4
description: MixFairFace, Figure 4. The bias difference |ε| during training.
extends: ../recipes/small_balanced.yaml

base:
  model: {head: debias}
  loss: {name: cosface}

variants:
  CosFace: {method.name: baseline}
  CIFP-CosFace: {loss.name: cifp_cosface}
  MixFairFace: {method.name: mixfair}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: atpr, groups: [Avg, Std]}
    - {metric: afpr, groups: [Avg, Std]}
    - ifpr_std

figures:
  - {kind: epsilon}
