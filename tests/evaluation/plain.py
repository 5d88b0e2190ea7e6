"""The measures worked out the slow way, to check the fast one."""

import numpy as np


def equal_error_rate(genuine, impostor):
    """Tries every score as the threshold, and compares the two rates as integers."""
    tried = np.unique(np.r_[genuine, impostor])[::-1]
    false = len(impostor) - np.searchsorted(np.sort(impostor), tried, side="right")
    missed = np.searchsorted(np.sort(genuine), tried, side="right")
    best = np.abs(false * len(genuine) - missed * len(impostor)).argmin()
    return (false[best] / len(impostor) + missed[best] / len(genuine)) / 2
