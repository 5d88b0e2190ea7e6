name: methods
description: Every loss and every method, each beside its own untrained network.
extends: recipes/small.yaml

variants:
  ArcFace: {loss: {name: arcface}}
  Softmax: {loss: {name: softmax}}
  Normalised softmax: {loss: {name: normsoftmax}}
  CosFace: {loss: {name: cosface}}
  CIFP-ArcFace: {loss: {name: cifp_arcface}}
  CIFP-CosFace: {loss: {name: cifp_cosface}}
  INV-REG + ArcFace: {loss: {name: arcface}, method: {name: invreg}}
  MixFair + CosFace: {loss: {name: cosface}, method: {name: mixfair}}
  Mix(i) + CosFace: {loss: {name: cosface}, method: {name: mixup}}
  Mix(m) + CosFace: {loss: {name: cosface}, method: {name: manifold_mixup}}
  PASS + CosFace: {loss: {name: cosface}, method: {name: pass}}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [Avg, Std, Worst, All]}
    - {metric: "tar:untrained", groups: [Avg]}
