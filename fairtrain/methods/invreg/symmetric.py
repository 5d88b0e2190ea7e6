"""A constant symmetric matrix, of which only the upper half is computed.

Shapes: N rows and columns, K vectors.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

CPU_STRIP = 256  # rows


class Symmetric:
    """`left @ right.T`, which the caller knows to be symmetric, as strips of rows from the diagonal on."""

    def __init__(self, left_ND: Tensor, right_ND: Tensor) -> None:
        size = len(left_ND)
        self._height = CPU_STRIP if left_ND.is_cpu else size
        self._values_NN = left_ND.new_empty(size, size)
        for start, strip in self.strips():
            torch.mm(left_ND[start : start + len(strip)], right_ND[start:].T, out=strip)

    def strips(self) -> Iterator[tuple[int, Tensor]]:
        """Each strip's first row, and a view of the strip."""
        for start in range(0, len(self._values_NN), self._height):
            yield start, self._values_NN[start : start + self._height, start:]

    def at(self, rows: Tensor, columns: Tensor) -> Tensor:
        return self._values_NN[rows.minimum(columns), rows.maximum(columns)]

    def clear(self, rows: Tensor, columns: Tensor) -> None:
        """Zero the diagonal and these entries, which must be listed both ways round."""
        self._values_NN.fill_diagonal_(0).view(-1).index_fill_(0, rows * len(self._values_NN) + columns, 0)

    def times(self, vectors_KN: Tensor) -> Tensor:
        """The product with each vector, differentiable in the vectors."""
        return _Product.apply(vectors_KN, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors_KN: Tensor, matrix: Symmetric) -> Tensor:
        ctx.matrix, vectors_KN = matrix, vectors_KN.contiguous()
        result_KN = torch.zeros_like(vectors_KN)
        for start, strip in matrix.strips():
            end = start + len(strip)
            result_KN[:, start:].addmm_(vectors_KN[:, start:end], strip)
            if end < vectors_KN.shape[1]:
                result_KN[:, start:end].addmm_(vectors_KN[:, end:], strip[:, len(strip) :].T)
        return result_KN

    @staticmethod
    def backward(ctx: Any, gradient_KN: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.times(gradient_KN), None
