"""Doing the missing work. Only this package uses Ray or Optuna."""
