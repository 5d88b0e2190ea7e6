name: mixfair_figure_5a
description: MixFairFace, Figure 5a. The identities with the highest false positive rates.
extends: table_2.yaml

table:
  columns:
    - {metric: atpr, groups: [Avg, Std]}
    - {metric: afpr, groups: [Avg, Std]}
    - ifpr_std

figures:
  - {kind: worst_identities}
