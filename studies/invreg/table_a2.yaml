name: invreg_table_a2
description: INV-REG, Table A2. Its effect on the two CosFace losses.
extends: ../recipes/small.yaml

variants:
  CosFace: {loss.name: cosface}
  INV-REG + CosFace: {loss.name: cosface, method.name: invreg}
  CIFP-CosFace: {loss.name: cifp_cosface}
  INV-REG + CIFP-CosFace: {loss.name: cifp_cosface, method.name: invreg}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std, All]}
  published:
    file: ../published/invreg_table_a2.csv
    source: INV-REG (ICCV 2023), Table A2. Trained on MS1MV2, tested on MFR. TAR in %
