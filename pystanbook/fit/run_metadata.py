"""rstan's ``get_*`` functions: the settings and sampler output of a run."""

from copy import deepcopy
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from pystanbook import engine
from pystanbook.diagnostics import convergence_checks
from pystanbook.draws.containers import Draws
from pystanbook.errors import SettingsError
from pystanbook.fit.record import FitRecord
from pystanbook.settings import SamplingSettings


class RunMetadataMixin:
    """The methods of `StanFit` that describe the run rather than the posterior."""

    record: FitRecord
    draws: Draws

    def get_sampler_params(self, inc_warmup: bool | None = None) -> list[pd.DataFrame]:
        """Return the sampler's output for each iteration, like rstan's ``get_sampler_params``.

        Parameters
        ----------
        inc_warmup
            Whether to include the warmup. By default it is included if it was saved.

        Returns
        -------
        list
            A DataFrame for each chain, with columns such as ``divergent__`` and ``treedepth__``.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.get_sampler_params()[0].shape
        (1000, 6)
        """
        if inc_warmup is None:
            inc_warmup = self.record.output.warmup is not None
        phases = self._get_phase_draws(inc_warmup)
        columns = {
            name: np.concatenate([phase.sampler[name] for phase in phases], axis=1)
            for name in self.draws.sampler
        }
        return [
            pd.DataFrame({name: values[chain_index] for name, values in columns.items()})
            for chain_index in range(self.draws.shape[0])
        ]

    def get_num_divergent(self) -> int:
        """Count the divergences, like rstan's ``get_num_divergent``.

        Returns
        -------
        int
            The number of transitions after warmup that diverged, in all chains.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.get_num_divergent()
        0
        """
        return int(self.draws.divergent.sum())

    def get_num_max_treedepth(self) -> int:
        """Count the truncated trajectories, like rstan's ``get_num_max_treedepth``.

        Returns
        -------
        int
            The number of transitions after warmup that reached ``max_treedepth``, in all chains.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.get_num_max_treedepth()
        0
        """
        settings = self.record.settings
        sampling_settings = settings if isinstance(settings, SamplingSettings) else None
        return int(convergence_checks.is_at_max_treedepth(self.draws, sampling_settings).sum())

    def get_bfmi(self) -> np.ndarray:
        """Return the energy diagnostic of each chain, like rstan's ``get_bfmi``.

        Returns
        -------
        ndarray
            Each chain's E-BFMI. A value below 0.2 indicates poor exploration of the tails.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.get_bfmi() > 0.2
        array([ True,  True,  True,  True])
        """
        return convergence_checks.compute_chain_bfmi(self.draws)

    def get_seed(self) -> int:
        """Return the seed that reproduces this fit, like rstan's ``get_seed``.

        Returns
        -------
        int
            The `seed` argument, or the random seed that was generated in its absence.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.get_seed()
        1
        """
        return self.record.settings.seed

    def get_stancode(self) -> str:
        """Return the program's source code, like rstan's ``get_stancode``.

        Returns
        -------
        str
            In its original syntax. Empty for a fit from CSV files.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> print(fit.get_stancode())
        // Y successes in n trials, ...
        """
        return self.record.program.original if self.record.program else ""

    def get_elapsed_time(self) -> pd.DataFrame:
        """Return the run time of each chain, like rstan's ``get_elapsed_time``.

        Returns
        -------
        DataFrame
            Seconds of ``warmup`` and ``sample``, a row for each chain.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.get_elapsed_time().shape
        (4, 2)
        """
        seconds = self.record.output.elapsed_seconds
        chains = [f"chain:{chain_id}" for chain_id in self.draws.chain_ids[: len(seconds)]]
        return pd.DataFrame(seconds, index=chains, columns=["warmup", "sample"])

    def get_adaptation_info(self) -> list[dict[str, Any]]:
        """Return the adapted step size and metric, like rstan's ``get_adaptation_info``.

        Returns
        -------
        list
            For each chain, a dict of ``step_size`` and ``inverse_metric``. The metric is on the
            unconstrained scale, to six digits: its diagonal or, with ``dense_e``, the matrix. With
            ``auto`` it is either, chain by chain. It is None where none was recorded.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> list(fit.get_adaptation_info()[0])
        ['step_size', 'inverse_metric']
        """
        step_sizes = self.draws.sampler.get("stepsize__", ())
        inverse_metrics = deepcopy(self.record.output.inverse_metrics)
        return [
            {"step_size": float(chain_step_sizes[0]), "inverse_metric": inverse_metric}
            for chain_step_sizes, inverse_metric in zip_longest(step_sizes, inverse_metrics)
        ]

    def get_messages(self) -> pd.DataFrame:
        """Return the sampler's rejection messages, which rstan writes to the console.

        Returns
        -------
        DataFrame
            A row for each line of the program and kind of reason. ``message`` is one example.
            ``start``, ``warmup`` and ``sampling`` count the rejections of all chains in each phase.
            A few before sampling are normal.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> print(fit.get_messages()["sampling"].sum())
        0
        """
        program = self.record.program
        if program:
            engine.get_engine(program.engine).check_rejections_reported()
        rows = []
        for rejection in self.record.output.rejections:
            location = ("", 0, "")
            if program and rejection.line:
                location = program.locate_line(rejection.line)
            counts = (rejection.start, rejection.warmup, rejection.sampling)
            rows.append([*location, rejection.message, *counts])
        columns = ["file", "line", "statement", "message", "start", "warmup", "sampling"]
        return pd.DataFrame(rows, columns=columns)

    def _get_phase_draws(self, inc_warmup: bool) -> list[Draws]:
        """Return the post-warmup draws, preceded by the warmup draws if `inc_warmup`."""
        settings = self.record.settings
        if (
            inc_warmup
            and isinstance(settings, SamplingSettings)
            and settings.warmup
            and not settings.save_warmup
        ):
            raise SettingsError(
                "inc_warmup=True, but warmup was not saved. Sample with save_warmup=True."
            )
        warmup = self.record.output.warmup
        return [warmup, self.draws] if inc_warmup and warmup else [self.draws]
