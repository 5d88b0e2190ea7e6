"""Verification protocols, for a network and a set of faces or for anyone's embeddings."""

from fairtrain.evaluation.allpairs import all_pairs
from fairtrain.evaluation.audit.fitting import fit
from fairtrain.evaluation.audit.listed import Listed
from fairtrain.evaluation.audit.rates import error_rates
from fairtrain.evaluation.pairs import pair_accuracy
from fairtrain.evaluation.people import People
from fairtrain.evaluation.protocols import Evaluation, evaluate
from fairtrain.evaluation.results import Result
from fairtrain.evaluation.similarity import identity_similarity
from fairtrain.evaluation.tar import masked_tar, tar_at_far
from fairtrain.evaluation.templates import template_tar

__all__ = [
    "Evaluation",
    "Listed",
    "People",
    "Result",
    "all_pairs",
    "error_rates",
    "evaluate",
    "fit",
    "identity_similarity",
    "masked_tar",
    "pair_accuracy",
    "tar_at_far",
    "template_tar",
]
