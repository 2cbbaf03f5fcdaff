"""The quadratic log likelihood of each group term, given the coefficients and the earlier terms.

For the last term it is the second-order expansion at the mode. Later terms can explain part of an
earlier term's variation, so its information is discounted, and its gradient is adjusted to keep
the conditional means of the normal approximation.
"""

from typing import Any

import numpy as np
from scipy import sparse

from pystanbook.regression.preconditioner.group_effects_matrix import (
    GroupEffectsMatrix,
    SparseMatrix,
)
from pystanbook.regression.preconditioner.regression_problem import (
    NormalApproximation,
    RegressionProblem,
)


def build_group_parameterization(
    problem: RegressionProblem, mode: NormalApproximation
) -> dict[str, Any]:
    """Return the data of group_effects.stan, with the effects in Stan's unit."""
    groups, unit = problem.group_matrix, problem.get_effect_unit(mode.aux)
    factors = [factor / unit for factor in mode.cholesky_factors]
    weights = mode.working_weights * unit**2
    eta_gradient = np.column_stack(
        [-mode.working_weights[:, None] * (problem.X @ mode.basis), mode.gradient]
    )
    beta_to_gradient = unit * (groups.Z.T @ eta_gradient)
    information = groups.compute_information(weights)
    blocks = [term.compute_information(weights) for term in groups.terms]

    sampled_count = groups.starts[-2] if problem.uses_cross_products else groups.size
    cross_product_count = sampled_count if problem.uses_cross_products else 0
    data = _encode_cross_products(information, beta_to_gradient, cross_product_count)

    # The coupling matrix has the entries of Z'WZ between a term and the earlier terms.
    term_indices = np.repeat(np.arange(len(factors)), np.diff(groups.starts))
    entries = information.tocoo()
    is_coupling = term_indices[entries.row] > term_indices[entries.col]
    rows, columns = entries.row[is_coupling], entries.col[is_coupling]
    values = entries.data[is_coupling]
    coupling = sparse.csr_array((values, (rows, columns)), shape=information.shape)

    discounts, shift_directions = _marginalize_later_terms(groups, factors, blocks, coupling)
    row_terms = term_indices[rows]
    values = values * np.minimum(discounts[row_terms, rows], discounts[row_terms, columns])
    coupling = sparse.csr_array((values, (rows, columns)), shape=information.shape)
    for index, block in enumerate(blocks):
        block *= groups.split_by_term(discounts[index])[index][0, :, None, None]
    omitted_information = information - groups.build_block_diagonal(blocks) - coupling
    conditional_means = groups.build_block_diagonal(factors) @ mode.effects
    earlier_terms = slice(groups.starts[-2])
    beta_to_gradient[earlier_terms] -= (omitted_information @ conditional_means)[earlier_terms]

    return data | {
        "Q_sampled": sampled_count,
        "information_size": sum(block.size for block in blocks),
        "information": np.concatenate([block.ravel("F") for block in blocks]),
        "beta_to_gradient": beta_to_gradient,
        "coupling_start": coupling.indptr,
        "coupling_value": -coupling.data,
        "coupling_column": coupling.indices + 1,
        "shift_count": shift_directions.shape[1],
        "shift_directions": shift_directions[:sampled_count],
        "transposed_directions": shift_directions[:sampled_count].T,
    }


def _encode_cross_products(
    information: SparseMatrix, beta_to_gradient: np.ndarray, effect_count: int
) -> dict[str, Any]:
    """Return Z'X and Z'Z for the first `effect_count` effects."""
    upper = sparse.triu(information[:effect_count, :effect_count]).tocoo()
    return {
        "ZtX_row_count": effect_count,
        "ZtX": -beta_to_gradient[:effect_count],
        "ZtZ_size": upper.nnz,
        "ZtZ_value": upper.data * np.where(upper.row == upper.col, 1, 2),
        "ZtZ_index": np.array([upper.row, upper.col]) + 1,
    }


def _marginalize_later_terms(
    groups: GroupEffectsMatrix,
    cholesky_factors: list[np.ndarray],
    blocks: list[np.ndarray],
    coupling: SparseMatrix,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the discounts, (term, effect), and glmer.stan's `shift_directions`.

    Row s of the discounts is the share of each effect's information that remains when the terms
    after s are integrated out. Each of those acts as extra noise, and the noise variances add.
    """
    # From here on, all matrices refer to the standardized effects v.
    L = groups.build_block_diagonal(cholesky_factors)
    coupling = (L.T @ coupling @ L).tocsr()
    blocks = [factor.T @ H @ factor for factor, H in zip(cholesky_factors, blocks, strict=True)]
    covariance = groups.build_block_diagonal(
        [np.linalg.inv(np.eye(H.shape[1]) + H) for H in blocks]
    )
    noise_ratios = np.ones((len(blocks), groups.size))
    shift_directions = [np.empty((groups.size, 0))]
    for t, term in enumerate(groups.terms[:-1]):
        H, term_slice = blocks[t], groups.slices[t]
        # The likelihood's information about a common shift of all groups, and its inverse.
        shift_information = H.sum(axis=0)
        conditional_variance = _invert_safely(shift_information, shift_information)
        shift_variance = conditional_variance.copy()
        for s in range(t + 1, len(blocks)):
            later_slice = groups.slices[s]
            C, V = coupling[later_slice, term_slice], covariance[later_slice, later_slice]
            explained = (V @ C).multiply(C).sum(axis=0).reshape(term.P, term.J).sum(axis=0)
            remaining_share = 1 - explained / (np.trace(H, axis1=1, axis2=2) + 1e-300)
            noise_ratios[:s, term_slice] += np.tile(1 / remaining_share.clip(1e-12, 1) - 1, term.P)

            shift_coupling = C @ np.repeat(np.eye(term.P), term.J, axis=0)
            complement = shift_information - shift_coupling.T @ (V @ shift_coupling)
            shift_variance += _invert_safely(complement, shift_information) - conditional_variance
        precisions = np.eye(term.P) + H / noise_ratios[t, term_slice][: term.J, None, None]
        directions = np.zeros((groups.size, term.P))
        directions[term_slice] = _compute_shift_directions(
            precisions, _invert_safely(shift_variance, shift_variance)
        )
        shift_directions.append(directions)
    return 1 / noise_ratios, np.hstack(shift_directions)


def _invert_safely(matrix: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Invert a symmetric matrix, with its eigenvalues clipped at 1e-12 of `reference`'s trace."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return eigenvectors / eigenvalues.clip(1e-12 * np.trace(reference) + 1e-100) @ eigenvectors.T


def _compute_shift_directions(precisions: np.ndarray, shift_information: np.ndarray) -> np.ndarray:
    """Return S, such that I + S S' widens a common shift of the groups to its marginal variance.

    The shift's marginal precision is `shift_information` plus J from the prior. The sum of the
    groups' `precisions`, (J, P, P), overstates it.
    """
    J, P, _ = precisions.shape
    whitening = np.linalg.inv(np.linalg.cholesky(precisions.sum(axis=0))).T
    ratios, axes = np.linalg.eigh(whitening.T @ (shift_information + J * np.eye(P)) @ whitening)
    directions = np.linalg.cholesky(precisions).transpose(2, 0, 1).reshape(-1, P)
    return directions @ whitening @ axes * (ratios.clip(1e-12, 1) ** -0.5 - 1) ** 0.5
