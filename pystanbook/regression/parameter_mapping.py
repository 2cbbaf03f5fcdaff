"""Converts between a regression's parameter arrays and draws with rstanarm's labels."""

import re
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import Labelling
from pystanbook.regression.formula.design_matrix import DesignSpecification

# A coefficient whose name has another meaning in a fit is quoted with backticks.
_RESERVED_NAME = re.compile(
    r"sigma|reciprocal_dispersion|log_lik|.*__|.*(\[[\d,]+\]|\.real|\.imag)", re.S
)
_DIMENSION_NAMES = {"b": "group_effect", "Sigma": "covariance"}


class ParameterDraws(NamedTuple):
    """A regression's parameters, with draws on the last axis and a list item per group term."""

    coefficients: np.ndarray  # (coefficient, draw)
    effects: list[np.ndarray]  # (group, effect, draw)
    aux: np.ndarray  # (draw,), or empty if the family has no auxiliary parameter
    covariances: list[np.ndarray]  # (effect, effect, draw)


class ParameterMapping:
    """The labels of a design's parameters. `aux` is empty if there is no auxiliary one."""

    def __init__(self, design: DesignSpecification, aux: str) -> None:
        self.aux = aux
        self.coefficients = [
            f"`{name}`" if _RESERVED_NAME.fullmatch(name) else name
            for name in design.coefficient_names
        ]
        self._terms = list(zip(design.groups, design.effect_names, strict=True))

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row for each group effect, with its level spelt as in its label."""
        rows = []
        for group, effects in self._terms:
            levels = [":".join(level).replace(" ", "_") for level in group.levels]
            if len(set(levels)) < len(levels):  # as "a b" and "a_b" would be in R
                levels = [":".join(map(repr, level)) for level in group.levels]
            rows += [(level, group.name, effect) for level in levels for effect in effects]
        return pd.DataFrame(rows, columns=["level", "group", "term"])

    def _list_effect_labels(self) -> list[str]:
        rows = self.effects.itertuples(index=False)
        return [f"{term} {group}:{level}" for level, group, term in rows]

    def _list_covariance_labels(self) -> list[str]:
        return [
            f"{group.name}:{effects[column]},{effects[row]}"
            for group, effects in self._terms
            for row, column in zip(*np.triu_indices(len(effects)), strict=True)
        ]

    def to_labelled_draws(self, raw: Draws, parameter_draws: ParameterDraws) -> Draws:
        """Return `raw`, the sampler's output, with `parameter_draws` as its variables."""

        def split_chains(values: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(values.T).reshape(*raw.shape, *values.shape[:-1])

        variables = dict(
            zip(self.coefficients, map(split_chains, parameter_draws.coefficients), strict=True)
        )
        coordinates: dict[str, list[str]] = {}
        dimensions: dict[str, list[str | None]] = {}

        def add_vector(name: str, labels: list[str], parts: list[np.ndarray]) -> None:
            values = split_chains(np.concatenate(parts))
            if name in variables:  # a coefficient has this name, so each element is a scalar
                for index, label in enumerate(labels):
                    variables[f"{name}[{label}]"] = values[..., index]
            else:
                variables[name] = values
                coordinates[_DIMENSION_NAMES[name]] = labels
                dimensions[name] = [_DIMENSION_NAMES[name]]

        # `extract_parameters` relies on this order.
        if parameter_draws.effects:
            effects = [draws.reshape(-1, draws.shape[-1]) for draws in parameter_draws.effects]
            add_vector("b", self._list_effect_labels(), effects)
        if self.aux:
            variables[self.aux] = split_chains(parameter_draws.aux)
        if parameter_draws.effects:
            triangles = [
                draws[np.triu_indices(len(draws))] for draws in parameter_draws.covariances
            ]
            add_vector("Sigma", self._list_covariance_labels(), triangles)
        return replace(raw, variables=variables, labelling=Labelling(coordinates, dimensions))

    def extract_parameters(
        self, draws: Draws, draw_indices: np.ndarray | slice = slice(None)
    ) -> ParameterDraws:
        """Invert `to_labelled_draws`, for `draw_indices` into the concatenated chains."""
        draw_count = draws.shape[0] * draws.shape[1]
        stacked = np.concatenate(
            [values.reshape(draw_count, -1)[draw_indices].T for values in draws.variables.values()]
        )
        shapes = [(len(group.levels), len(effects)) for group, effects in self._terms]
        lengths = [len(self.coefficients)]
        lengths += [group_count * effect_count for group_count, effect_count in shapes]
        lengths += [1 if self.aux else 0]
        lengths += [effect_count * (effect_count + 1) // 2 for _, effect_count in shapes]
        parts = iter(np.split(np.ascontiguousarray(stacked), np.cumsum(lengths)))
        coefficients = next(parts)
        effects = [next(parts).reshape(*shape, -1) for shape in shapes]
        aux = next(parts).ravel()
        covariances = [_expand_triangle(next(parts), effect_count) for _, effect_count in shapes]
        return ParameterDraws(coefficients, effects, aux, covariances)


def _expand_triangle(triangle: np.ndarray, size: int) -> np.ndarray:
    """Return symmetric matrices from their upper triangles; (entry, draw) -> (size, size, draw)."""
    matrices = np.empty((size, size, triangle.shape[1]))
    rows, columns = np.triu_indices(size)
    matrices[rows, columns] = matrices[columns, rows] = triangle
    return matrices
