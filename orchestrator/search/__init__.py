"""Proposing and pruning trials. Only this package imports Ray Tune or Optuna."""
