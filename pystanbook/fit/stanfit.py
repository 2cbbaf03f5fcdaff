"""StanFit: draws in memory, with rstan's ways of getting at them."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook._util.console import emit_warning, print_message
from pystanbook._util.files import PathLike
from pystanbook._util.formatting import format_list
from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import validate_integer
from pystanbook.diagnosis import analyzer
from pystanbook.diagnosis.context import DiagnosisContext
from pystanbook.diagnosis.findings import Cause, ModelCheckResult
from pystanbook.diagnosis.result import Diagnosis
from pystanbook.diagnostics import psis, summary_tables
from pystanbook.draws import arviz_adapter, export
from pystanbook.draws.arviz_groups import to_groups
from pystanbook.draws.dataframe_conversion import to_frame
from pystanbook.draws.labels import gather_tuples
from pystanbook.draws.selection import Pars
from pystanbook.errors import SettingsError
from pystanbook.fit import display
from pystanbook.fit.record import FitRecord
from pystanbook.fit.run_metadata import RunMetadataMixin
from pystanbook.program.stan_program import iter_leaf_variables


class StanFit(RunMetadataMixin):
    """The draws of one run, like rstan's ``stanfit``. Make one with `stan`. It needs no file.

    ``fit["theta"]`` gives a new array of shape (chains * draws, ...), chain after chain in
    sampling order. Labels count from 1, as in Stan, and arrays from 0, as in Python: so
    ``fit["theta[1]"]`` is ``fit["theta"][:, 0]``. Statistics and plots take every form of draws
    that a fit returns.

    Attributes
    ----------
    flat_names
        The label of every scalar quantity.
    idata
        The draws in ArviZ's container.
    model_name, engine
        The program's name, and what ran it.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> print(fit)
    beta_binomial: 4 chains of 1,000 draws, 4,000 in all ...
    >>> print(fit["pi"].mean().round(1))
    0.8
    """

    def __init__(self, record: FitRecord) -> None:
        self.record = record
        self.draws = record.output.draws
        for part in filter(None, [self.draws, record.output.warmup]):
            for values in (part.variables | part.sampler).values():
                values.flags.writeable = False  # idata shares these arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.record,)

    def __repr__(self) -> str:
        view = self._build_summary_view()
        return display.format_text(view, *display.format_overview(view), *self._format_footer())

    def _repr_html_(self) -> str:
        view = self._build_summary_view()
        return display.format_html(view, *display.format_overview(view), *self._format_footer())

    def __getitem__(self, label: str) -> Any:
        name = label if isinstance(label, str) else ""
        arrays = self._gather_tuples(export.to_pooled_arrays(self.draws.select(label)), name)
        # If pars= kept one element of a variable, the variable's name must not return that element.
        if len(arrays) != 1 or (name not in arrays and "[" not in name):
            raise SettingsError(
                f"{label!r} is not one array of this fit, which holds {format_list(arrays)}. "
                f"Name one of those, or use fit.extract({label!r})."
            )
        return arrays.popitem()[1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._gather_tuples(self.draws.variables))

    @property
    def model_name(self) -> str:
        return self.record.name

    @property
    def engine(self) -> str:
        """What made the draws: ``cmdstan`` or ``stanli``. Empty for a fit from CSV files."""
        return self.record.program.engine if self.record.program else ""

    @property
    def flat_names(self) -> list[str]:
        """The label of every scalar quantity, column-major, with ``lp__`` last."""
        return self.draws.to_quantities("F").labels

    def extract(
        self,
        pars: Pars = None,
        permuted: bool = True,
        inc_warmup: bool = False,
        *,
        regex_pars: Pars = None,
        include: bool = True,
    ) -> Any:
        """Each variable's draws, like rstan's ``extract``.

        Parameters
        ----------
        pars, regex_pars, include
            Quantities to select by name, label or regular expression, as in `summary`.
        permuted
            False returns one array of shape (draws, chains, quantities), in sampling order.
        inc_warmup
            Prepend the warmup draws. Requires ``permuted=False`` and ``save_warmup=True``.

        Returns
        -------
        dict
            An array of shape (chains * draws, ...) per variable, shuffled within each chain as in
            rstan, so slicing does not drop burn-in. All variables share one seeded permutation,
            which statistics and plots undo.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.extract()["pi"].shape
        (4000,)
        """
        if not permuted:
            return self.as_array(pars, inc_warmup, regex_pars=regex_pars, include=include)
        if inc_warmup:
            raise SettingsError(
                "inc_warmup=True needs permuted=False, and a fit made with save_warmup=True."
            )
        arrays = export.to_pooled_arrays(
            self.draws.select(pars, regex_pars, include), self.get_seed()
        )
        return self._gather_tuples(arrays)

    def as_array(
        self,
        pars: Pars = None,
        inc_warmup: bool = False,
        *,
        regex_pars: Pars = None,
        include: bool = True,
    ) -> np.ndarray:
        """The draws with their chains apart, like rstan's ``as.array``.

        Parameters
        ----------
        pars, regex_pars, include
            Quantities to select by name, label or regular expression, as in `summary`.
        inc_warmup
            Put the warmup draws first. It needs a fit made with ``save_warmup=True``.

        Returns
        -------
        ndarray
            Floats of shape (draws, chains, quantities), in the order of `flat_names`.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.as_array("pi").shape
        (1000, 4, 1)
        """
        parts = [
            part.select(pars, regex_pars, include) for part in self._get_phase_draws(inc_warmup)
        ]
        return export.to_chain_array(export.concatenate_draws(parts))

    def as_matrix(
        self, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True
    ) -> np.ndarray:
        """The draws with their chains one after another, like rstan's ``as.matrix``.

        Parameters
        ----------
        pars, regex_pars, include
            Quantities to select by name, label or regular expression, as in `summary`.

        Returns
        -------
        ndarray
            Floats of shape (chains * draws, quantities), in the order of `flat_names`.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.as_matrix().shape
        (4000, 2)
        """
        return export.to_matrix(self.draws.select(pars, regex_pars, include))

    def as_data_frame(
        self, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True
    ) -> pd.DataFrame:
        """The draws as a table, like rstan's ``as.data.frame``.

        Parameters
        ----------
        pars, regex_pars, include
            Quantities to select by name, label or regular expression, as in `summary`.

        Returns
        -------
        DataFrame
            A row for each draw, chain after chain, and a column for each quantity. Integers stay
            integers.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> list(fit.as_data_frame())
        ['pi', 'lp__']
        """
        return to_frame(self.draws.select(pars, regex_pars, include))

    @explain_unsupported_arguments
    def summary(
        self,
        pars: Pars = None,
        probs: Sequence[float] = summary_tables.DEFAULT_PROBS,
        *,
        regex_pars: Pars = None,
        include: bool = True,
    ) -> pd.DataFrame:
        """The summary table, unrounded, like rstan's ``summary(fit)$summary``.

        Parameters
        ----------
        pars, regex_pars, include
            The quantities to select: a name, a label such as ``"theta[1]"`` or a list of them;
            regular expressions that select more; and ``include=False`` to invert the selection.
        probs
            The probabilities of the quantiles to report.

        Returns
        -------
        DataFrame
            For each quantity: ``mean``, ``se_mean``, ``sd``, the quantiles, ``n_eff`` and ``Rhat``.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> print(fit.summary().loc["pi", "mean"].round(1))
        0.8
        """
        return summary_tables.summary(self, pars, probs, regex_pars=regex_pars, include=include)

    @explain_unsupported_arguments
    def print(
        self,
        pars: Pars = None,
        probs: Sequence[float] = summary_tables.DEFAULT_PROBS,
        digits: int | None = None,
        *,
        regex_pars: Pars = None,
        include: bool = True,
    ) -> None:
        """Show the summary, like rstan's ``print(fit, ...)``.

        Parameters
        ----------
        pars, regex_pars, include
            Quantities to select by name, label or regular expression, as in `summary`.
            All that are chosen are shown. With no choice, long generated vectors are folded.
        probs
            The probabilities of the quantiles to report.
        digits
            How many decimals. The default suits each row.

        Returns
        -------
        None
            For the numbers themselves, use ``fit.summary()``.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.print("pi", probs=[0.5], digits=1)
        beta_binomial: ...
        pi 0.8 0.0 0.1 0.8 ...
        """
        digits = None if digits is None else validate_integer("digits", digits, 0, 17)
        if pars is None and regex_pars is None:
            cells, note = display.format_overview(self._build_summary_view(), probs, digits)
        else:
            table = self.summary(pars, probs, regex_pars=regex_pars, include=include)
            cells, note = display.format_summary(table, digits), ""
        print_message(
            display.format_text(self._build_summary_view(), cells, note, *self._format_footer())
        )

    @explain_unsupported_arguments
    def plot(
        self, pars: Pars = None, *, regex_pars: Pars = None, include: bool = True, ax: Any = None
    ) -> Any:
        """Medians with 80% and 95% intervals, like rstan's ``plot(fit)``.

        Parameters
        ----------
        pars, regex_pars, include
            Quantities to select by name, label or regular expression, as in `summary`.
        ax
            Matplotlib Axes to draw on, one per panel. The default is a new figure.

        Returns
        -------
        Axes
            Save the plot with ``ax.figure.savefig("plot.png")``.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.plot().get_xlabel()
        'Median, with 80% and 95% intervals'
        """
        with WARNING_FILTERS_LOCK:  # Matplotlib is slow to import
            from pystanbook.plots.mcmc_interval_plots import mcmc_intervals

        return mcmc_intervals(
            self, pars, prob=0.8, prob_outer=0.95, regex_pars=regex_pars, include=include, ax=ax
        )

    def diagnose(self) -> Diagnosis:
        """Check every quantity, and say in plain words what is wrong, why, and what to try.

        Returns
        -------
        Diagnosis
            Print it for the report, or test its ``ok`` and its ``model_findings``.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> print(fit.diagnose())
        The sampler's checks pass: ...
        """
        analysis = self._analyze_run(include_generated=True)
        return analyzer.build_diagnosis(analysis, self._model_checks)

    @cached_property
    def idata(self) -> Any:
        """ArviZ's container, a ``DataTree``.

        It shares the draws, which are read-only, and has its own copy of the data.
        """
        return arviz_adapter.build_datatree(
            to_groups(self.record.output, deepcopy(self.record.data), self.record.predictive)
        )

    @explain_unsupported_arguments
    def loo(self, pars: str = "log_lik", *, log_jacobian: ArrayLike | None = None) -> Any:
        """Leave-one-out cross-validation by Pareto smoothing, like rstan's ``loo``.

        Parameters
        ----------
        pars
            The variable that holds each observation's log likelihood. A regression needs none.
        log_jacobian
            For a transformed response: each observation's log |d response / d y|, as in `loo`.

        Returns
        -------
        ELPDData
            ArviZ's pointwise result, with ``elpd``, its ``se``, ``p`` and ``pareto_k``.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"x": range(15), "y": [2, 3, 1, 5, 4, 7, 5, 9, 8, 8, 12, 10, 13, 15, 13]}
        >>> fit = ps.stan_glm("y ~ x", data, seed=1)
        >>> fit.loo().elpd_i.shape
        (15,)
        """
        return psis.loo(self, pars, log_jacobian=log_jacobian)

    def save(self, path: PathLike) -> None:
        """Write the fit, with its program and data, as R's ``saveRDS`` would.

        Parameters
        ----------
        path
            One NetCDF file, which `load_fit` and ArviZ open. One that exists is replaced.

        Returns
        -------
        None

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> fit.save("coin.nc")
        >>> ps.load_fit("coin.nc").flat_names
        ['pi', 'lp__']
        """
        with WARNING_FILTERS_LOCK:
            from pystanbook.fit import netcdf_io  # h5py is slow to import

        netcdf_io.save_record(self.record, path)

    def _analyze_run(self, *, include_generated: bool) -> analyzer.Analysis:
        """Run the convergence checks and, if one fails, find the cause."""
        run = self._build_diagnosis_input()
        analysis = analyzer.check_run(run, include_generated=include_generated)
        if analysis.context and analysis.context.symptoms:
            return analysis._replace(cause=self._find_cause(analysis.context))
        return analysis

    def _find_cause(self, context: DiagnosisContext) -> Cause:
        """Return the cause of a failed check. Override it if users cannot edit the program."""
        return analyzer.find_cause(context)

    def _build_diagnosis_input(self) -> analyzer.DiagnosisInput:
        record = self.record
        return analyzer.DiagnosisInput(
            record.output, record.settings, record.program, record.outline, record.data
        )

    @cached_property
    def _sampling_analysis(self) -> analyzer.Analysis:
        return self._analyze_run(include_generated=False)

    @cached_property
    def _warning_message(self) -> str:
        return analyzer.format_warning(self._sampling_analysis)

    @cached_property
    def _model_checks(self) -> ModelCheckResult:
        return self._check_model()

    def _check_model(self) -> ModelCheckResult:
        """Return the model's possible mistakes. Override it if users cannot edit the program."""
        with WARNING_FILTERS_LOCK:  # sampling does not need these modules
            from pystanbook.diagnosis.model_checks.runner import check_model

        return check_model(self._sampling_analysis)

    def _format_footer(self) -> list[str]:
        lines = []
        if self._warning_message:
            lines.append("These draws may not be reliable: see fit.diagnose().")
        topics = dict.fromkeys(finding.topic for finding in self._model_checks.findings)
        if topics:
            lines.append(f"The model may have a mistake ({', '.join(topics)}): see fit.diagnose().")
        return lines

    def _gather_tuples(self, arrays: Mapping[str, Any], root_names: str = "") -> dict[str, Any]:
        program = self.record.program
        declared = (
            [name for name, *_ in iter_leaf_variables(program.outputs)]
            if program
            else self.draws.variables
        )
        return gather_tuples(arrays, root_names, declared)

    def _build_summary_view(self) -> display.SummaryView:
        return display.build_summary_view(self.record)


def has_sampling_problem(fit: StanFit) -> bool:
    """Return whether a new fit fails a check."""
    with WARNING_FILTERS_LOCK:
        return bool(fit._warning_message)


def warn_about_fit(fit: StanFit) -> None:
    """Emit one SamplingWarning if a new fit fails a check."""
    with WARNING_FILTERS_LOCK:
        if fit._warning_message:
            emit_warning(fit._warning_message)
