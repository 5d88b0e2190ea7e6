name: sphereface
description: A plugin loss, alone and with INV-REG, on a few generated faces.
plugins: [sphereface.py]
base:
  data: {source: generated, identities: 100}
  train: {epochs: 4, batch_size: 32}
variants:
  ArcFace: {loss: {name: arcface}}
  SphereFace: {loss: {name: sphereface, factor: 1.35}}
  SphereFace + INV-REG:
    loss: {name: sphereface, factor: 1.35}
    method: {name: invreg, partitions: 1}
seeds: [0]
