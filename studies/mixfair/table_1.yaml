name: mixfair_table_1
description: MixFairFace, Table 1. Ten-fold pair accuracy by group, after training on balanced groups.
extends: ../recipes/small_balanced.yaml

base:
  model: {head: debias}
  loss: {name: cosface}

variants:
  CosFace: {method.name: baseline}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: accuracy_fine, groups: [each, Avg, Std]}
  published:
    file: ../published/mixfairface_table_1.csv
    source: MixFairFace (AAAI 2023), Table 1. Trained on Balancedface, tested on RFW. Accuracy in %
