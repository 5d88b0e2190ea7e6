name: mixfair_table_4
description: MixFairFace, Table 4. All pairs at one threshold, with six groups.
extends: ../recipes/small_six_groups.yaml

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
    - {metric: atpr, groups: [each, Avg, Std]}
    - {metric: afpr, groups: [each, Avg, Std]}
    - ifpr_std
  published:
    file: ../published/mixfairface_table_4.csv
    source: MixFairFace (AAAI 2023), Table 4. Trained on MS1M, tested on IJB-C with skin tones A1 (lightest) to A6.
      aTPR in %; aFPR and iFPR-std in 1e-5, at FPR 1e-5
