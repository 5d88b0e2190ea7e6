name: invreg_table_a1
description: INV-REG, Table A1. Who is in the training set.
extends: ../recipes/small.yaml

table:
  of: data
  published:
    file: ../published/invreg_table_a1.csv
    source: INV-REG (ICCV 2023), Table A1. MS1MV2, with race and gender estimated by a model
