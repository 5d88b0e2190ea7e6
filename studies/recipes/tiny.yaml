# The least that takes every study through all its steps, for tests and debugging. Its scores mean nothing.
base:
  data: {source: generated, identities: 40, images: 4, test_identities: 8, test_images: 4}
  model: {name: small, input_size: 16, width: 4, embedding_size: 16}
  method:
    partition_batch_size: 32
    episodes: 1
    warm_up_batches: 5
    reset_batches: 5
    round_batches: 5
    patience: 1
  train: {epochs: 4, batch_size: 40}
  eval: {far: 0.05, fpr: 0.05}
