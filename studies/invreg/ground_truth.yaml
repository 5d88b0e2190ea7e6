name: invreg_ground_truth
description: INV-REG's main text. Partitions by true attributes against learned ones.
extends: ../recipes/small.yaml

base:
  loss: {name: cifp_arcface}

variants:
  CIFP-ArcFace: {method.name: baseline}
  By race: {method: {name: invreg, source: attributes, attributes: [race]}}
  By gender: {method: {name: invreg, source: attributes, attributes: [gender]}}
  By race and by gender: {method: {name: invreg, source: attributes, attributes: [race, gender]}}
  Learned: {method.name: invreg}

seeds: [0, 1, 2]

table:
  columns:
    - {metric: tar, groups: [each, Avg, Std]}
