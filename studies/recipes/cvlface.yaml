# CVLface's schedule, which is AdaFace's with a warm-up and clipping. Replace each ??? with --set.
extends: adaface.yaml
base:
  train: {batch_size: 1792, warmup_epochs: 1, no_decay: norms_and_biases, clip_norm: 5}
  resources: {workers: 7}
