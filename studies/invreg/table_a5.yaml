name: invreg_table_a5
description: INV-REG, Table A5. Penalising only the latest partition, or all of them.
extends: ../recipes/small.yaml

base:
  loss: {name: arcface}

variants:
  ArcFace: {method.name: baseline}
  INV-REG (latest partition): {method: {name: invreg, keep: latest}}
  INV-REG (all partitions): {method: {name: invreg, keep: all}}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}
  published:
    file: ../published/invreg_table_a5.csv
    source: INV-REG (ICCV 2023), Table A5. Trained on MS1MV2, tested on MFR. TAR in %
