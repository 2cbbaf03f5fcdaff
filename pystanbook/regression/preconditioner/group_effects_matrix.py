"""The sparse design matrix Z of the group effects, ordered by term, then effect, then group."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

SparseMatrix = Any  # SciPy has no type stubs


class GroupTermMatrix(NamedTuple):
    """One group term, with P effects for each of J groups."""

    group_indices: np.ndarray  # of each row, from 0
    Z: np.ndarray  # (row, effect)
    J: int

    @property
    def P(self) -> int:
        return self.Z.shape[1]

    def compute_information(self, weights: np.ndarray) -> np.ndarray:
        """Return Z'WZ for each group; (J, P, P)."""
        information = np.empty((self.J, self.P, self.P))
        for p, q in np.ndindex(self.P, self.P):
            products = weights * self.Z[:, q] * self.Z[:, p]
            information[:, p, q] = np.bincount(self.group_indices, products, self.J)
        return information


class GroupEffectsMatrix:
    """All group terms. Each row of Z has one entry for each effect of each term."""

    def __init__(self, terms: list[GroupTermMatrix], row_count: int) -> None:
        self.terms = terms
        self.starts = np.cumsum([0, *(term.P * term.J for term in terms)])
        self.size = int(self.starts[-1])
        self.slices = [slice(start, stop) for start, stop in pairwise(self.starts)]

        column_indices, values = [], []
        for term, start in zip(terms, self.starts[:-1], strict=True):
            for p in range(term.P):
                column_indices.append(start + p * term.J + term.group_indices)
                values.append(term.Z[:, p])
        shape = (len(values), row_count)
        self.column_indices = np.array(column_indices, int).reshape(shape)
        self.values = np.array(values).reshape(shape)
        row_starts = len(values) * np.arange(row_count + 1)
        self.Z = sparse.csr_array(
            (self.values.T.ravel(), self.column_indices.T.ravel(), row_starts),
            shape=(row_count, self.size),
        )

    def compute_information(self, weights: np.ndarray) -> SparseMatrix:
        """Return Z'WZ."""
        return (self.Z.T @ self.Z.multiply(weights[:, None])).tocsr()

    def build_block_diagonal(self, blocks: list[np.ndarray]) -> SparseMatrix:
        """Return a matrix with a block for each group. Each of `blocks` is (P, P) or (J, P, P)."""
        values, rows, columns = [np.empty(0)], [np.empty(0, int)], [np.empty(0, int)]
        for term, start, block in zip(self.terms, self.starts[:-1], blocks, strict=True):
            j, p, q = np.indices((term.J, term.P, term.P)).reshape(3, -1)
            values.append(np.broadcast_to(block, (term.J, term.P, term.P)).ravel())
            rows.append(start + p * term.J + j)
            columns.append(start + q * term.J + j)
        indices = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.concatenate(values), indices), shape=(self.size, self.size))

    def split_by_term(self, values: np.ndarray) -> list[np.ndarray]:
        """Split an array of shape (effect, ...) into one of shape (P, J, ...) for each term."""
        return [
            values[term_slice].reshape(term.P, term.J, *values.shape[1:])
            for term, term_slice in zip(self.terms, self.slices, strict=True)
        ]
