name: invreg_table_a7
description: INV-REG, Table A7. The number of partitions, at the schedule's end and two epochs later.
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}
  train: {extra_epochs: 2}

variants:
  CIFP-ArcFace: {method.name: baseline}
  INV-REG:
    method: {name: invreg}
    grid: {method.partitions: [1, 2, 3, 4]}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: "tar:scheduled", groups: [Avg, Std]}
    - {metric: tar, groups: [Avg, Std], label: "TAR, two epochs later (%)"}
  published:
    file: ../published/invreg_table_a7.csv
    source: INV-REG (ICCV 2023), Table A7. Trained on MS1MV2, tested on MFR. TAR in %
