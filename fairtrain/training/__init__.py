"""The training loop, its settings, and what can be known about a run before it starts."""
