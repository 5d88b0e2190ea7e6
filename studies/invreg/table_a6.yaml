name: invreg_table_a6
description: INV-REG, Table A6. The spread over five seeds.
extends: ../recipes/small.yaml

base:
  loss: {name: arcface}

variants:
  ArcFace: {method.name: baseline}
  INV-REG + ArcFace: {method.name: invreg}

seeds: [0, 1, 2, 3, 4]

table:
  columns:
    - {metric: tar, groups: [Avg, Std, All]}
  published:
    file: ../published/invreg_table_a6.csv
    source: INV-REG (ICCV 2023), Table A6. Trained on MS1MV2, tested on MFR. TAR in %; the spread is not defined there
