"""The convergence statistics of a run, and a message for each failed check."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pystanbook._util.formatting import format_list
from pystanbook.diagnostics import array_statistics
from pystanbook.diagnostics.convergence_prefilter import passes_convergence_prefilter
from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import get_base_name
from pystanbook.settings import Defaults, SamplingSettings

MAX_RHAT = 1.05
MIN_ESS_PER_CHAIN = 100
MIN_BFMI = 0.2
_MAX_REPEAT_FRACTION = 0.9  # of transitions that repeat the previous draw


def format_chain_ids(ids: list[int]) -> str:
    noun = "chains" if len(ids) > 1 else "chain"
    return f"{noun} {format_list(ids, 12)}"


def compute_convergence_table(draws: Draws, min_ess: float = 0) -> pd.DataFrame:
    """Return each quantity's rank R-hat, bulk ESS and tail ESS.

    If `min_ess` is positive, the quantities that pass the prefilter are skipped and have NaN.
    """
    statistics = {
        "rhat": array_statistics.compute_rank_rhat,
        "ess_bulk": array_statistics.compute_ess_bulk,
        "ess_tail": array_statistics.compute_ess_tail,
    }

    def compute_rows(block: np.ndarray) -> np.ndarray:
        # Skip quantities that vary only by rounding error, such as a correlation matrix's diagonal.
        needs_check = np.ptp(block, axis=(1, 2)) > 1e-14 * abs(block[:, 0, 0])
        if min_ess:
            needs_check &= ~passes_convergence_prefilter(block, MAX_RHAT, min_ess)
        rows = np.full((len(block), len(statistics)), np.nan)
        for column, statistic in enumerate(statistics.values()):
            rows[needs_check, column] = statistic(block[needs_check])
        return rows

    return array_statistics.build_statistics_table(draws, compute_rows, list(statistics))


def _compute_move_fraction(variables: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the fraction of each chain's transitions that changed any of `variables`."""
    changed = [
        (values[:, 1:] != values[:, :-1]).any(axis=tuple(range(2, values.ndim)))
        for values in variables.values()
    ]
    return np.any(changed, axis=0).mean(axis=1)


@dataclass(frozen=True, eq=False)
class ConvergenceChecks:
    """The convergence statistics of a NUTS run. Chains are listed by id."""

    draw_count: int
    min_ess: int
    too_short: bool
    divergences: int
    max_treedepth_hits: int
    bfmi: np.ndarray
    low_bfmi_chains: list[int]
    stuck_chains: list[int]
    constant_chains: list[int]
    table: pd.DataFrame
    parameters: Collection[str]

    def get_failing_quantities(self, column: str) -> pd.Series:
        """Return the values that fail the threshold of "rhat", "ess_bulk" or "ess_tail".

        Parameters come first, then derived quantities, then lp__; within each, the worst is first.
        """
        values = self.table[column]
        if column == "rhat":
            failing = values[values > MAX_RHAT]
            worst_first = -failing
        else:
            failing = values[values < self.min_ess]
            worst_first = failing
        is_derived = [get_base_name(label) not in self.parameters for label in failing.index]
        return failing.iloc[np.lexsort((worst_first, is_derived, failing.index == "lp__"))]

    @cached_property
    def nonconverged_labels(self) -> list[str]:
        """The labels that fail a threshold: those of R-hat first, then those of each ESS."""
        labels = []
        for column in self.table:
            labels += list(self.get_failing_quantities(column).index)
        return list(dict.fromkeys(labels))

    @property
    def has_poor_mixing(self) -> bool:
        """Whether the tree depth, R-hat or ESS check failed."""
        return bool(self.max_treedepth_hits or self.nonconverged_labels)

    def describe_symptoms(self) -> list[str]:
        """Return one sentence for each failed check, the most severe first."""
        messages = []
        out_of_total = f"of {self.draw_count:,} transitions after warmup"
        if self.stuck_chains:
            message = (
                f"{format_chain_ids(self.stuck_chains).capitalize()} repeated the previous draw "
                f"in over {_MAX_REPEAT_FRACTION:.0%} of transitions"
            )
            if self.constant_chains:
                message += f"; {format_chain_ids(self.constant_chains)} never moved"
            messages.append(f"{message}.")
        if self.divergences:
            messages.append(
                f"{self.divergences:,} {out_of_total} were divergent, so the draws may be biased."
            )
        high_rhat = self.get_failing_quantities("rhat")
        if len(high_rhat):
            messages.append(
                f"Rank-normalised R-hat (not the summary's split Rhat) is "
                f"{high_rhat.iloc[0]:.2f} for {high_rhat.index[0]}, above {MAX_RHAT}: the chains "
                "have not mixed."
            )
        if self.max_treedepth_hits:
            messages.append(
                f"{self.max_treedepth_hits:,} {out_of_total} hit the maximum tree depth."
            )
        if self.low_bfmi_chains:
            messages.append(
                f"E-BFMI is below {MIN_BFMI} in {format_chain_ids(self.low_bfmi_chains)}, "
                "so the tails may be poorly explored."
            )
        for kind, estimates in {"bulk": "means and medians", "tail": "intervals"}.items():
            low_ess = self.get_failing_quantities(f"ess_{kind}")
            if len(low_ess):
                messages.append(
                    f"{kind.title()} ESS is only {low_ess.iloc[0]:,.0f} for {low_ess.index[0]}, "
                    f"below {self.min_ess:,}: {estimates} may be unreliable."
                )
        if self.too_short:
            messages.append(
                f"Chains of under {array_statistics.MIN_DRAWS} draws are too short for "
                "R-hat or ESS."
            )
        return messages


def is_at_max_treedepth(draws: Draws, settings: SamplingSettings | None) -> np.ndarray:
    """Return which transitions reached the maximum tree depth; (chain, draw).

    Without `settings`, that is the default or the largest depth observed, whichever is larger.
    """
    depths = draws.sampler.get("treedepth__", np.zeros(draws.shape))
    max_treedepth = (
        settings.max_treedepth if settings else max(Defaults.max_treedepth, depths.max())
    )
    return depths >= max_treedepth


def compute_chain_bfmi(draws: Draws) -> np.ndarray:
    return array_statistics.compute_bfmi(
        draws.sampler.get("energy__", np.full(draws.shape, np.nan))
    )


def run_convergence_checks(
    draws: Draws,
    sampled: Mapping[str, np.ndarray],
    settings: SamplingSettings | None,
    parameters: Collection[str],
) -> ConvergenceChecks:
    """Check `draws`. Stuck chains are detected in `sampled`, which has no generated quantities."""
    chain_count, chain_length = draws.shape
    chain_ids = np.array(draws.chain_ids)
    bfmi = compute_chain_bfmi(draws)
    too_short = chain_length < array_statistics.MIN_DRAWS
    min_ess = MIN_ESS_PER_CHAIN * chain_count
    move_fraction = np.ones(chain_count) if too_short else _compute_move_fraction(sampled)
    return ConvergenceChecks(
        draw_count=chain_count * chain_length,
        min_ess=min_ess,
        too_short=too_short,
        divergences=int(draws.divergent.sum()),
        max_treedepth_hits=int(is_at_max_treedepth(draws, settings).sum()),
        bfmi=bfmi,
        low_bfmi_chains=chain_ids[bfmi < MIN_BFMI].tolist(),
        stuck_chains=chain_ids[move_fraction < 1 - _MAX_REPEAT_FRACTION].tolist(),
        constant_chains=chain_ids[move_fraction == 0].tolist(),
        table=compute_convergence_table(draws, min_ess),
        parameters=parameters,
    )
