base:
  data: {source: "???", min_images: 2, max_images: 30}
  model:
    name: timm
    architecture: resnet50.a1_in1k
    input_size: 80
    stage: 2
    pool: 2
    head_channels: 128
    frozen_stages: all
    dropout: 0.3
    embedding_size: 256
  loss: {scale: 16, margin: 0.5}
  train:
    optimizer: adamw
    lr: 0.005
    weight_decay: 0.1
    schedule: cosine
    epochs: 20
    warmup_epochs: 2
    min_steps: 8
    clip_norm: null
    rescale: 1
    views: 4
  eval: {far: 0.01, fpr: 0.01, mirror: true}
