# MixFairFace's published recipe. Replace each ??? with --set, or in a recipe of your own that extends this one.
base:
  data:
    source: ???            # BUPT-Balancedface or Globalface. PASS needs their races
    test:
      source: ???          # RFW
  model: {name: iresnet34, head: debias, dropout: 0.4}
  loss: {name: cosface, scale: 64, prototype_init: xavier}
  method:                  # for PASS, where the paper gives no settings: those of its released code, 100 episodes
    episodes: 100
    warm_up_batches: 600
    reset_batches: 300
    round_batches: 120
    patience: 10
  train:
    epochs: 40
    batch_size: 512
    lr: 0.1
    lr_drops: [0.2, 0.45, 0.75, 0.85]           # epochs 8, 18, 30 and 34
    momentum: 0.9
    weight_decay: 5e-4
    clip_norm: null
    precision: float32
  eval: {fpr: 1e-5}
  resources: {workers: 4, gpus: 1}
