"""Error rates by group at one threshold, as deployed, and the remedies that need no training."""
