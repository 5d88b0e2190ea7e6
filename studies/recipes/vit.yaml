# The optimiser and schedule of arcface_torch's transformers, on timm's ViT-S with patches of 8 pixels.
# arcface_torch's own network has patches of 9, and its batch is 24,576. Replace each ??? with --set.
base:
  data:
    source: ???            # a WebFace set
    test:
      source: ???          # faces labelled by identity and group
  model:
    name: timm
    architecture: vit_small_patch8_224
    pretrained: false
    drop_path: 0.05
    dropout: 0
  loss: {name: cosface, scale: 64, margin: 0.4}
  method: {partition_batch_size: 2048}
  train:
    optimizer: adamw
    epochs: 40
    warmup_epochs: 4
    batch_size: 3072
    accumulate: 3
    lr: 1e-3
    schedule: linear
    weight_decay: 0.1
    clip_norm: 5
    precision: mixed
  eval: {far: 1e-4, fpr: 1e-4}
  resources: {workers: 8, gpus: 1}
