"""Finished work, kept under hashes of all that produced it."""

from orchestrator.store.store import Store

__all__ = ["Store"]
