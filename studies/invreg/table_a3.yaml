name: invreg_table_a3
description: INV-REG, Table A3. Children's faces and masked faces.
extends: ../recipes/small.yaml

variants:
  ArcFace: {loss.name: arcface}
  INV-REG + ArcFace: {loss.name: arcface, method.name: invreg}
  CIFP-ArcFace: {loss.name: cifp_arcface}
  INV-REG + CIFP-ArcFace: {loss.name: cifp_arcface, method.name: invreg}
  CosFace: {loss.name: cosface}
  INV-REG + CosFace: {loss.name: cosface, method.name: invreg}
  CIFP-CosFace: {loss.name: cifp_cosface}
  INV-REG + CIFP-CosFace: {loss.name: cifp_cosface, method.name: invreg}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: children/tar, groups: [All]}
    - {metric: masked/masked_tar, groups: [All]}
  published:
    file: ../published/invreg_table_a3.csv
    source: INV-REG (ICCV 2023), Table A3. Trained on MS1MV2, tested on MFR. TAR in % at FAR 1e-4
