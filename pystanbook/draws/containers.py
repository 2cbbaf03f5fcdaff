"""Containers for draws, as ``(chain, draw, ...)`` arrays, and for the output of a run."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from pystanbook.draws.labels import NUMERIC_LABELLING, Labelling, Order, Quantities
from pystanbook.draws.selection import Pars, Selection, select_variables
from pystanbook.errors import DataError, SettingsError


@dataclass(frozen=True, eq=False)
class Draws:
    """A model's variables (``lp__`` last) and the sampler's columns, such as ``divergent__``.

    The fields of a tuple ``t`` are separate variables: ``t.1``, ``t.2``.
    """

    variables: dict[str, np.ndarray]
    sampler: dict[str, np.ndarray] = field(default_factory=dict)
    chain_ids: tuple[int, ...] = ()
    labelling: Labelling = NUMERIC_LABELLING
    is_ordered: bool = True  # False if shuffled or filtered; they are then held as one chain
    has_chains: bool = True  # False if the input does not state them; likewise held as one

    @property
    def shape(self) -> tuple[int, int]:
        """The chain count and the number of draws per chain."""
        return next(iter(self.variables.values())).shape[:2]

    @property
    def divergent(self) -> np.ndarray:
        """Which transitions diverged; (chain, draw)."""
        return self.sampler.get("divergent__", np.zeros(self.shape)).astype(bool)

    def select(self, pars: Pars = None, regex_pars: Pars = None, include: bool = True) -> Self:
        """Return a copy with only the selected variables and elements."""
        selection = Selection.from_arguments(pars, regex_pars, include, self.labelling)
        selected = select_variables(self.variables, selection)
        if not selected:
            raise SettingsError("include=False leaves nothing. Name fewer variables.")
        return replace(self, variables=selected)

    def drop_lp(self) -> Self:
        """Return a copy without ``lp__``, unless that is the only variable."""
        remaining = {name: values for name, values in self.variables.items() if name != "lp__"}
        return replace(self, variables=remaining or self.variables)

    def to_quantities(self, order: Order = "C") -> Quantities:
        return Quantities(self.variables, order, self.labelling)

    def require_sampling_order(self) -> Self:
        """Return self, or raise DataError unless the chains are known and in sampling order."""
        self.check_not_shuffled()
        if not self.has_chains:
            raise DataError(
                f"This needs chains, and these {self.shape[1]:,} draws do not state theirs. Pass "
                "the fit, or {'name': values} with a (chain, draw) array: np.reshape(values, "
                "(chain_count, -1)) for concatenated chains, or values[None] for one chain. A "
                "DataFrame needs chain and draw columns."
            )
        return self

    def check_not_shuffled(self) -> None:
        """Raise DataError if the draws are known to be out of sampling order."""
        if not self.is_ordered:
            raise DataError(
                "This needs chains of one length in sampling order, and these draws were shuffled "
                "or filtered, or their index or values were replaced. Pass the fit or {'name': "
                "values} with a (chain, draw) array, or slice fit.as_array(), as in [500:] to "
                "drop draws."
            )


class Rejection(NamedTuple):
    """One reason for which Stan rejected a point, with its count in each phase over all chains.

    A saved fit stores the fields by position.
    """

    line: int  # in the program after syntax conversion; 0 if Stan reports no line
    message: str  # of the last occurrence
    start: int
    warmup: int
    sampling: int


@dataclass(frozen=True, eq=False)
class RunOutput:
    """The output of one run of Stan."""

    draws: Draws
    warmup: Draws | None = None
    elapsed_seconds: list[list[float]] = field(default_factory=list)  # per chain: warmup, sampling
    problems: list[str] = field(default_factory=list)  # warnings that the draws do not show
    software: dict[str, str] = field(default_factory=dict)  # version by component name
    inverse_metrics: list[np.ndarray] = field(default_factory=list)  # per chain, if adapted
    rejections: list[Rejection] = field(default_factory=list)


class OptimizationOutput(NamedTuple):
    """The mode as one draw and, if requested, the Hessian at the mode and Laplace draws."""

    mode: RunOutput
    hessian: np.ndarray | None = None
    laplace: RunOutput | None = None
