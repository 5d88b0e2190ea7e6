"""Verification protocols, for a network and a set of faces or for anyone's embeddings."""
