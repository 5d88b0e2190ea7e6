# AdaFace's recipe for MS1MV2. Replace each ??? with --set.
base:
  data:
    source: ???            # MS1MV2
    test:
      source: ???          # faces labelled by identity and group
  model: {name: iresnet50, dropout: 0.4}
  loss: {name: adaface, scale: 64}
  method: {partition_batch_size: 2048}
  train:
    epochs: 26
    batch_size: 512
    lr: 0.1
    lr_drops: [0.461538, 0.769231, 0.923077]    # epochs 12, 20 and 24
    weight_decay: 5e-4
    no_decay: norms
    clip_norm: null
    crop: 0.2
    low_resolution: 0.2
    photometric: 0.2
    precision: mixed
  eval: {far: 1e-4, fpr: 1e-4}
  resources: {workers: 4, gpus: 1}
