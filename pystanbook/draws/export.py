"""Export of draws as tracked arrays in rstan's layouts."""

from dataclasses import replace

import numpy as np

from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import make_element_labels
from pystanbook.draws.tracked_array import DrawsOrigin, Provenance, track_array


def _make_draw_indices(draws: Draws) -> np.ndarray:
    """Return each draw's index in the concatenated chains; (chain, draw)."""
    return np.arange(np.prod(draws.shape), dtype=np.int32).reshape(draws.shape)


def to_pooled_arrays(draws: Draws, seed: int | None = None) -> dict[str, np.ndarray]:
    """Return each variable with shape (chains * draws, ...).

    With a `seed`, one permutation of the draws within each chain is applied to all variables.
    """
    draw_indices = _make_draw_indices(draws)
    is_shuffled = seed is not None
    if is_shuffled:
        draw_indices = np.random.default_rng(seed).permuted(draw_indices, axis=1)
    draw_indices = draw_indices.ravel()
    origin = DrawsOrigin.from_draws(draws)
    arrays: dict[str, np.ndarray] = {}
    for name, values in draws.variables.items():
        shape = values.shape[2:]
        labels = make_element_labels(name, shape)
        quantity_indices = np.arange(len(labels), dtype=np.int32).reshape(shape)
        broadcast_indices = draw_indices.reshape(-1, *[1] * len(shape))
        provenance = Provenance(origin, broadcast_indices, quantity_indices, labels)
        pooled = values.reshape(len(draw_indices), *shape)[draw_indices]
        arrays[name] = track_array(pooled, provenance, is_shuffled)
    return arrays


def _flatten_variables(draws: Draws, draw_indices: np.ndarray) -> tuple[np.ndarray, Provenance]:
    """Return (chain, draw, quantity) values, and a provenance in the layout of `draw_indices`."""
    quantities = draws.to_quantities("F")
    quantity_indices = np.arange(len(quantities), dtype=np.int32)
    origin = DrawsOrigin.from_draws(draws)
    labels = quantities.numeric_labels
    return quantities.to_array(), Provenance(
        origin, draw_indices[..., None], quantity_indices, labels
    )


def to_chain_array(draws: Draws) -> np.ndarray:
    """Return an array of shape (draw, chain, quantity)."""
    values, provenance = _flatten_variables(draws, _make_draw_indices(draws).T)
    return track_array(values.swapaxes(0, 1), provenance)


def to_matrix(draws: Draws) -> np.ndarray:
    """Return an array of shape (chains * draws, quantity)."""
    draw_indices = _make_draw_indices(draws).ravel()
    values, provenance = _flatten_variables(draws, draw_indices)
    return track_array(values.reshape(len(draw_indices), values.shape[2]), provenance)


def concatenate_draws(segments: list[Draws]) -> Draws:
    """Concatenate consecutive `segments` of the same chains along the draw axis."""
    if len(segments) == 1:
        return segments[0]
    return replace(
        segments[0],
        variables=_concatenate_arrays([segment.variables for segment in segments]),
        sampler=_concatenate_arrays([segment.sampler for segment in segments]),
    )


def _concatenate_arrays(segments: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {
        name: np.concatenate([segment[name] for segment in segments], axis=1)
        for name in segments[0]
    }
