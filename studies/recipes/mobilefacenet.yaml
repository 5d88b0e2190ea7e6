# arcface_torch's recipe for MobileFaceNet on MS1MV2 or MS1MV3. Replace each ??? with --set.
base:
  data:
    source: ???            # MS1MV2 or MS1MV3
    test:
      source: ???          # faces labelled by identity and group
  model: {name: mobilefacenet}
  loss: {name: arcface, scale: 64, margin: 0.5}
  method: {partition_batch_size: 2048}
  train:
    epochs: 40
    batch_size: 1024
    lr: 0.1
    schedule: linear
    weight_decay: 1e-4
    clip_norm: 5
    precision: mixed
  eval: {far: 1e-4, fpr: 1e-4}
  resources: {workers: 8, gpus: 1}
