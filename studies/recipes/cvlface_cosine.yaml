# CVLface's AdamW and cosine preset. Replace each ??? with --set.
extends: cvlface.yaml
base:
  train: {optimizer: adamw, lr: 1e-4, weight_decay: 0.05, schedule: cosine, epochs: 34, warmup_epochs: 3}
