name: mixfair_table_2
description: MixFairFace, Table 2. All pairs at one threshold, after training on balanced groups.
extends: ../recipes/small_balanced.yaml

base:
  model: {head: debias}
  loss: {name: cosface}

variants:
  CosFace: {method.name: baseline}
  ArcFace: {loss: {name: arcface, margin: 0.5}}
  Mix(i): {method.name: mixup}
  Mix(m): {method.name: manifold_mixup}
  PASS: {method.name: pass}
  CIFP-CosFace: {loss.name: cifp_cosface}
  MixFairFace: {method.name: mixfair}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: atpr, groups: [each, Avg, Std]}
    - {metric: afpr, groups: [each, Avg, Std]}
    - ifpr_std
  published:
    file: ../published/mixfairface_table_2.csv
    source: MixFairFace (AAAI 2023), Table 2. Trained on Balancedface, tested on RFW. aTPR in %; aFPR and iFPR-std in 1e-5, at FPR 1e-5
