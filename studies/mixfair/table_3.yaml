name: mixfair_table_3
description: MixFairFace, Table 3. All pairs at one threshold, after training on groups with the world's shares.
extends: ../recipes/small_world.yaml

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
    file: ../published/mixfairface_table_3.csv
    source: MixFairFace (AAAI 2023), Table 3. Trained on Globalface, tested on RFW. aTPR in %; aFPR and iFPR-std in 1e-5, at FPR 1e-5
