# Real photographs on a laptop: a new head on the frozen first half of an ImageNet ResNet-50.
# Give the photographs with --set data.source=PATH. The weights, 100 MB, are downloaded once.
base:
  data:
    source: ???
    min_images: 2          # one image shows nothing of how a face varies
    max_images: 30         # so that a few much-photographed people do not dominate
  model:
    name: timm
    architecture: resnet50.a1_in1k
    input_size: 80
    stage: 2               # later stages have learned to ignore who a face belongs to
    frozen_stages: all
    pool: 2
    head_channels: 64
    dropout: 0.1
    embedding_size: 256
  loss: {scale: 16}
  train:
    optimizer: adamw
    lr: 0.005
    weight_decay: 0.1
    clip_norm: null
    schedule: cosine
    epochs: 20
    warmup_epochs: 2
    min_steps: 8           # a set of a few hundred images is repeated
    rescale: 1
    views: 4
  eval: {far: 1e-2, fpr: 1e-2, mirror: true}
