# The fine-tuning recipe with a head twice as wide. On LFWcrop it gains under a point, and an epoch takes 60% longer.
extends: finetune.yaml
base:
  model: {head_channels: 128, dropout: 0.2}
