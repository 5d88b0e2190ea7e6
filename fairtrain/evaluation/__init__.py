"""Verification protocols, for a network and a set of faces or for anyone's embeddings."""

from fairtrain.evaluation.allpairs import all_pairs
from fairtrain.evaluation.pairs import pair_accuracy
from fairtrain.evaluation.people import People
from fairtrain.evaluation.protocols import Evaluation, evaluate
from fairtrain.evaluation.results import Result
from fairtrain.evaluation.similarity import identity_similarity
from fairtrain.evaluation.tar import masked_tar, tar_at_far
from fairtrain.evaluation.templates import template_tar

__all__ = [
    "Evaluation",
    "People",
    "Result",
    "all_pairs",
    "evaluate",
    "identity_similarity",
    "masked_tar",
    "pair_accuracy",
    "tar_at_far",
    "template_tar",
]
