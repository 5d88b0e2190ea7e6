"""Exact counts of accepted pairs, in bounded memory, and how they vary with the people drawn."""
