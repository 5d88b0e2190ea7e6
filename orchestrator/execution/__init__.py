"""Doing the missing work: which segment is next, and the workers that train it."""
