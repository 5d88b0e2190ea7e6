# MixFairFace's training at the small scale. Four groups of equal size stand in for BUPT-Balancedface.
extends: small.yaml
base:
  data: {population: balanced}
  loss: {prototype_init: xavier}
  train: {lr_drops: [0.2, 0.45, 0.75, 0.85], clip_norm: null}
