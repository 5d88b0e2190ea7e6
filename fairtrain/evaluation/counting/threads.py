"""Keeping NumPy's matrix products to the threads that torch was given."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def torch_threads() -> Iterator[None]:
    """NumPy would take every core, and on busy ones its threads wait for each other several times as long."""
    with _blas().limit(limits=torch.get_num_threads()):
        yield
