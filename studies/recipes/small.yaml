# Generated faces and a small network: no download, and seconds per run on one core.
# These values are also the defaults of a study without a recipe.
base:
  data: {source: generated, identities: 600, images: 10, population: skewed}
  model: {name: small}
  method: {partition_batch_size: 256}
  train: {epochs: 10, batch_size: 128, lr: 0.1}
  eval: {far: 1e-3, fpr: 1e-3}
