"""From a study and the store to the work that is missing, and its cost."""
