name: tuned
description: INV-REG with its controls, and MixFair, each tuned with the same number of trials on validation people.
extends: ../recipes/finetune_wide.yaml

variants:
  ArcFace:
  INV-REG: {method: {name: invreg}}
  INV-REG, one subset: {method: {name: invreg, subsets: 1}}
  INV-REG, random subsets: {method: {name: invreg, source: random}}
  CosFace: {loss: {name: cosface}}
  MixFair: {loss: {name: cosface}, method: {name: mixfair}}

# Each variant gets a search of its own, over the keys that apply to it.
search:
  trials: 8
  objective: {metric: tar, group: Avg}
  space:
    train.lr: {low: 0.001, high: 0.02, log: true}
    loss.margin: {low: 0.1, high: 0.7}
    method.weight: {low: 0.003, high: 0.5, log: true}

seeds: [0, 1, 2, 3, 4]
