name: invreg_figure_a2
description: INV-REG, Figure A2. Average TAR against the partition's own weight λ_p.
extends: figure_a1.yaml

figures:
  - {kind: sweep, x: method.partition_weight, metric: tar, group: Avg}
