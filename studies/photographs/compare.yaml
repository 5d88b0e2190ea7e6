name: compare
description: Two fairness methods beside their baselines, fine-tuned on your photographs.
extends: ../recipes/finetune.yaml

variants:
  ArcFace:
  INV-REG: {method: {name: invreg}}
  CosFace: {loss: {name: cosface}}
  MixFair: {loss: {name: cosface}, method: {name: mixfair}}

seeds: [0, 1, 2]
