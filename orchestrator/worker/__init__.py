"""What runs on a worker: restore, train, save and score."""
