# INV-REG's published recipe. Replace each ??? with --set, or in a recipe of your own that extends this one.
base:
  data:
    source: ???            # MS1MV2. Table A1, ground truth and make-up figures also need data.attributes
    test:
      source: ???          # faces labelled by identity and race; the paper's MFR is private
  model: {name: iresnet50, head: standard, dropout: 0.4}
  loss: {scale: 64, prototype_init: normal}     # margins default to the paper's: ArcFace 0.4, CosFace 0.35
  method: {partition_batch_size: 2048, start: random}
  train:
    epochs: 21
    batch_size: 512
    lr: 0.1
    lr_drops: [0.461, 0.796, 0.921]             # steps 110k, 190k and 220k on MS1MV2
    momentum: 0.9
    weight_decay: 5e-4
    clip_norm: 5
    precision: mixed
  eval: {far: 1e-6}
  resources: {workers: 4, gpus: 1}
