name: invreg_table_a4
description: INV-REG, Table A4. REx against IRMv1 as the penalty.
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}

variants:
  CIFP-ArcFace: {method.name: baseline}
  INV-REG (REx): {method: {name: invreg, penalty: rex}}
  INV-REG (IRMv1): {method: {name: invreg, penalty: irmv1}}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}
  published:
    file: ../published/invreg_table_a4.csv
    source: INV-REG (ICCV 2023), Table A4. Trained on MS1MV2, tested on MFR. TAR in %
