name: mixfair_figure_5b
description: MixFairFace, Figure 5b. How crowded the identities are, by method.
extends: table_2.yaml

table:
  columns:
    - {metric: inter, groups: [each, Avg, Std], decimals: 3}

figures:
  - {kind: inter_similarity}
