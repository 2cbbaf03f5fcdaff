"""StanModel: a built program and Stan's methods on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pystanbook import initialization
from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook._util.console import emit_warning
from pystanbook._util.formatting import format_list
from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import (
    make_argument_error,
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_open_interval,
)
from pystanbook.draws.containers import RunOutput
from pystanbook.draws.labels import NUMERIC_LABELLING, gather_tuples, get_base_name
from pystanbook.draws.selection import Pars, Selection, make_unknown_name_error
from pystanbook.engine import Engine, get_engine
from pystanbook.errors import DataError, ProgramError
from pystanbook.fit.coordinates import Coords, Dims, OutputMetadata, ReplicateNames
from pystanbook.fit.point_results import LogDensity, Mode
from pystanbook.fit.record import FitRecord
from pystanbook.fit.stanfit import StanFit, warn_about_fit
from pystanbook.program.data_conversion import Data, convert_data
from pystanbook.program.stan_program import Program, iter_leaf_variables, make_no_parameters_error
from pystanbook.program.static_analysis import analyze_program
from pystanbook.sampling import build_sampling_settings, run_sampler
from pystanbook.settings import (
    MAX_CHAINS,
    MAX_ITER,
    Defaults,
    GeneratedQuantitiesSettings,
    Init,
    LaplaceSettings,
    LogDensitySettings,
    OptimizationSettings,
    PathfinderSettings,
    Settings,
    VariationalSettings,
    check_seed,
)


@dataclass(frozen=True, eq=False, repr=False)
class StanModel:
    """A Stan program ready to run, like rstan's ``stanmodel``. Make one with `stan_model`.

    It holds the program's text and no path, so it can be pickled; a machine that has not seen
    the program builds it at first use.

    Attributes
    ----------
    program
        The checked program; ``program.code`` is its text.
    model_name
        The name that messages and reports use.

    Examples
    --------
    >>> import pystanbook as ps
    >>> model = ps.stan_model(ps.model_path("beta_binomial"))
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fits = [model.sampling(data | {"Y": y}, seed=1) for y in (2, 9)]
    >>> print(fits[0]["pi"].mean().round(1), fits[1]["pi"].mean().round(1))
    0.3 0.8
    """

    program: Program

    def __repr__(self) -> str:
        return f"StanModel({self.model_name!r})"

    @property
    def model_name(self) -> str:
        return self.program.name

    @explain_unsupported_arguments
    def sampling(
        self,
        data: Data = None,
        *,
        chains: int = Defaults.chains,
        iter: float = Defaults.iter,
        warmup: float | None = None,
        thin: int = Defaults.thin,
        seed: int | None = None,
        init: Init = Defaults.init,
        init_r: float = Defaults.init_r,
        pars: Pars = None,
        regex_pars: Pars = None,
        include: bool = Defaults.include,
        coords: Coords = None,
        dims: Dims = None,
        posterior_predictive: ReplicateNames = None,
        algorithm: Literal["NUTS", "Fixed_param"] = Defaults.algorithm,
        control: Mapping[str, Any] | None = None,
        chain_id: int | Sequence[int] = Defaults.chain_id,
        cores: int | None = None,
        refresh: int | None = None,
        save_warmup: bool = Defaults.save_warmup,
        threads_per_chain: int = 1,
        verbose: bool = False,
    ) -> StanFit:
        """Draw from the posterior, and warn of problems, like rstan's ``sampling``.

        Parameters
        ----------
        data
            A dict, a DataFrame, or the path of a JSON or R dump file, as in `stan`.
        chains, iter, warmup, thin
            `iter` includes `warmup`, which defaults to half of it.
        seed, init, init_r, chain_id
            The random seed, the initial values and the chain ids, as in `stan`.
        pars, regex_pars, include
            The variables to keep or, with ``include=False``, to drop, as in `stan`.
        coords, dims, posterior_predictive
            Element labels, and the replicate of each observed variable, as in `stan`.
        algorithm, control
            The sampler and its tuning, such as ``control={"adapt_delta": 0.95}``; see `stan`.
        cores, threads_per_chain, refresh, save_warmup, verbose
            Parallelism, progress and output, as in `stan`.

        Returns
        -------
        StanFit
            Print it for a summary; ``fit["mu"]`` returns the draws of one variable.

        Warns
        -----
        SamplingWarning
            Once, with the cause if one is detected, for divergences, the tree depth limit, low
            E-BFMI, high R-hat, low ESS, a failed chain, or failed generated quantities.

        Examples
        --------
        >>> import pystanbook as ps
        >>> model = ps.stan_model(ps.model_path("beta_binomial"))
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> model.sampling(data, chains=2, iter=4000, seed=1)["pi"].shape
        (4000,)
        """
        uses_pathfinder = isinstance(init, str) and init == "pathfinder"
        settings = build_sampling_settings(
            self.program,
            chains=chains,
            iter=iter,
            warmup=warmup,
            thin=thin,
            seed=seed,
            init="random" if uses_pathfinder else init,
            init_r=init_r,
            algorithm=algorithm,
            control=control,
            chain_id=chain_id,
            cores=cores,
            refresh=refresh,
            save_warmup=save_warmup,
            threads_per_chain=threads_per_chain,
            verbose=verbose,
        )
        values = self._convert_data(data)
        metadata = OutputMetadata.from_arguments(
            self.program, values, coords, dims, posterior_predictive
        )
        settings = replace(
            settings, selection=self._build_selection(pars, regex_pars, include, metadata)
        )
        if uses_pathfinder:
            settings = initialization.initialize_with_pathfinder(self.program, values, settings)
        settings, output = run_sampler(self.program, values, settings)
        return self._build_fit(values, settings, output, metadata)

    @explain_unsupported_arguments
    def optimizing(
        self,
        data: Data = None,
        *,
        seed: int | None = None,
        init: Init = Defaults.init,
        init_r: float = Defaults.init_r,
        algorithm: Literal["LBFGS", "BFGS", "Newton"] = "LBFGS",
        iter: int = 2000,
        jacobian: bool = False,
        hessian: bool = False,
        draws: int = 0,
        verbose: bool = False,
    ) -> Mode:
        """Find the posterior's mode, like rstan's ``optimizing``.

        Parameters
        ----------
        data
            A dict, a DataFrame, or the path of a JSON or R dump file, as in `stan`.
        seed
            The random seed, from 0 to 2**32 - 1. The default is random.
        init, init_r
            Initial values: ``"random"``, ``0``, a dict or a function, as in `stan`.
        algorithm, iter
            The optimiser, and its most steps.
        jacobian
            True for the mode of the unconstrained parameters' density.
        hessian
            Add the density's second derivatives on the unconstrained scale.
        draws
            Add this many draws of the normal approximation at the mode, with its Pareto k checked.
        verbose
            Show Stan's console output.

        Returns
        -------
        Mode
            Its ``par`` is a dict of the values. If ``converged`` is false, there is a warning.

        Examples
        --------
        >>> import pystanbook as ps
        >>> model = ps.stan_model(ps.model_path("beta_binomial"))
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> print(model.optimizing(data, seed=1).par["pi"].round(2))
        0.83
        """
        self._require_parameters()
        settings = OptimizationSettings(
            algorithm=validate_choice("algorithm", algorithm, ("LBFGS", "BFGS", "Newton")),
            iter=validate_integer("iter", iter, 1),
            jacobian=validate_boolean("jacobian", jacobian),
            hessian=validate_boolean("hessian", hessian),
            draws=validate_integer("draws", draws, 0, MAX_ITER),
            **initialization.build_initialization_settings(
                self.program, seed, init, init_r, [1], verbose
            ),
        )
        values = self._convert_data(data)
        mode, hessian_matrix, laplace_output = self._engine.optimize(self.program, values, settings)
        point = gather_tuples({name: array[0, 0] for name, array in mode.draws.variables.items()})
        log_density = float(point.pop("lp__"))
        for problem in mode.problems:
            emit_warning(problem)
        laplace_fit = None
        if laplace_output:
            laplace_settings = LaplaceSettings(
                seed=settings.seed, draws=settings.draws, jacobian=settings.jacobian
            )
            metadata = OutputMetadata(NUMERIC_LABELLING, {})
            laplace_fit = self._build_fit(values, laplace_settings, laplace_output, metadata)
        converged = not mode.problems
        return Mode(point, log_density, converged, hessian_matrix if hessian else None, laplace_fit)

    @explain_unsupported_arguments
    def vb(
        self,
        data: Data = None,
        *,
        seed: int | None = None,
        init: Init = Defaults.init,
        init_r: float = Defaults.init_r,
        pars: Pars = None,
        regex_pars: Pars = None,
        include: bool = Defaults.include,
        coords: Coords = None,
        dims: Dims = None,
        posterior_predictive: ReplicateNames = None,
        algorithm: Literal["meanfield", "fullrank"] = "meanfield",
        iter: int = 10_000,
        output_samples: int = 1000,
        tol_rel_obj: float = 0.01,
        grad_samples: int = 1,
        elbo_samples: int = 100,
        verbose: bool = False,
    ) -> StanFit:
        """Approximate the posterior by ADVI, like rstan's ``vb``.

        Parameters
        ----------
        data
            A dict, a DataFrame, or the path of a JSON or R dump file, as in `stan`.
        seed
            The random seed, from 0 to 2**32 - 1. The default is random.
        init, init_r
            Initial values: ``"random"``, ``0``, a dict or a function, as in `stan`.
        pars, regex_pars, include
            The variables to keep or, with ``include=False``, to drop, as in `stan`.
        coords, dims, posterior_predictive
            Element labels, and the replicate of each observed variable, as in `stan`.
        algorithm
            Independent normals on the unconstrained scale, or ``"fullrank"`` for correlated ones.
        iter, tol_rel_obj
            The most steps, and the relative change in the objective at which to stop.
        output_samples, grad_samples, elbo_samples
            How many draws to return, and to use for each gradient and each value of the objective.
        verbose
            Show Stan's console output.

        Returns
        -------
        StanFit
            One chain, whose ``lp__`` is 0. It warns if not converged, or if Pareto k is above 0.7.

        Examples
        --------
        >>> import pystanbook as ps
        >>> model = ps.stan_model(ps.model_path("beta_binomial"))
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> print(model.vb(data | {"Y": 90, "n": 100}, seed=1)["pi"].mean().round(1))
        0.9
        """
        self._require_parameters()
        values = self._convert_data(data)
        metadata = OutputMetadata.from_arguments(
            self.program, values, coords, dims, posterior_predictive
        )
        settings = VariationalSettings(
            algorithm=validate_choice("algorithm", algorithm, ("meanfield", "fullrank")),
            iter=validate_integer("iter", iter, 1),
            output_samples=validate_integer("output_samples", output_samples, 1, MAX_ITER),
            tol_rel_obj=validate_open_interval("tol_rel_obj", tol_rel_obj, 0),
            grad_samples=validate_integer("grad_samples", grad_samples, 1),
            elbo_samples=validate_integer("elbo_samples", elbo_samples, 1),
            selection=self._build_selection(pars, regex_pars, include, metadata),
            **initialization.build_initialization_settings(
                self.program, seed, init, init_r, [1], verbose
            ),
        )
        output = self._engine.run_variational(self.program, values, settings)
        return self._build_fit(values, settings, output, metadata)

    @explain_unsupported_arguments
    def pathfinder(
        self,
        data: Data = None,
        *,
        seed: int | None = None,
        init: Init = Defaults.init,
        init_r: float = Defaults.init_r,
        pars: Pars = None,
        regex_pars: Pars = None,
        include: bool = Defaults.include,
        coords: Coords = None,
        dims: Dims = None,
        posterior_predictive: ReplicateNames = None,
        draws: int = PathfinderSettings.draws,
        num_paths: int = PathfinderSettings.num_paths,
        max_lbfgs_iters: int = PathfinderSettings.max_lbfgs_iters,
        history_size: int = PathfinderSettings.history_size,
        verbose: bool = False,
    ) -> StanFit:
        """Approximate the posterior by Stan's Pathfinder, like cmdstanr's ``pathfinder``.

        Parameters
        ----------
        data
            A dict, a DataFrame, or the path of a JSON or R dump file, as in `stan`.
        seed
            The random seed, from 0 to 2**32 - 1. The default is random.
        init, init_r
            Initial values: ``"random"``, ``0``, a dict or a function, as in `stan`.
        pars, regex_pars, include
            The variables to keep or, with ``include=False``, to drop, as in `stan`.
        coords, dims, posterior_predictive
            Element labels, and the replicate of each observed variable, as in `stan`.
        draws, num_paths
            How many draws to return, and how many searches each give a normal approximation.
        max_lbfgs_iters, history_size
            A search's most steps, and how many of them its curvature is estimated from.
        verbose
            Show Stan's console output.

        Returns
        -------
        StanFit
            One chain, resampled from all paths by importance, so that some draws are repeats. It
            warns if Pareto k is above 0.7.

        Examples
        --------
        >>> import pystanbook as ps
        >>> model = ps.stan_model(ps.model_path("beta_binomial"))
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> model.pathfinder(data, seed=1)["pi"].shape
        (1000,)
        """
        self._require_parameters()
        values = self._convert_data(data)
        metadata = OutputMetadata.from_arguments(
            self.program, values, coords, dims, posterior_predictive
        )
        settings = PathfinderSettings(
            draws=validate_integer("draws", draws, 1, MAX_ITER),
            num_paths=validate_integer("num_paths", num_paths, 1, MAX_CHAINS),
            max_lbfgs_iters=validate_integer("max_lbfgs_iters", max_lbfgs_iters, 1),
            history_size=validate_integer("history_size", history_size, 1, 1000),
            selection=self._build_selection(pars, regex_pars, include, metadata),
            **initialization.build_initialization_settings(
                self.program, seed, init, init_r, [1], verbose
            ),
        )
        output = self._engine.run_pathfinder(self.program, values, settings)
        return self._build_fit(values, settings, output, metadata)

    @explain_unsupported_arguments
    def gqs(
        self,
        fit: StanFit,
        data: Data = None,
        *,
        seed: int | None = None,
        coords: Coords = None,
        dims: Dims = None,
        posterior_predictive: ReplicateNames = None,
    ) -> StanFit:
        """Run the generated quantities block on each draw of a fit, like rstan's ``gqs``.

        Parameters
        ----------
        fit
            It may come from another program, if it has draws of this one's parameters.
        data
            A dict, a DataFrame, or the path of a JSON or R dump file, as in `stan`.
        seed
            The random seed, from 0 to 2**32 - 1. The default is random.
        coords, dims, posterior_predictive
            Element labels, and the replicate of each observed variable, as in `stan`.

        Returns
        -------
        StanFit
            The generated quantities alone, in the same chains and order.

        Examples
        --------
        >>> import pystanbook as ps
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
        >>> model = ps.stan_model(model_code='''
        ... parameters { real<lower=0, upper=1> pi; }
        ... generated quantities { int Y_new = binomial_rng(20, pi); }
        ... ''')
        >>> model.gqs(fit, seed=1)["Y_new"].shape
        (4000,)
        """
        if not isinstance(fit, StanFit):
            raise make_argument_error("fit", fit, "pass the StanFit whose draws to use.")
        if not self.program.blocks["generated quantities"]:
            raise ProgramError(f"{self.model_name} has no generated quantities.")
        self._require_parameters()
        variables = fit.draws.variables
        missing = [
            name
            for name, _, rank in iter_leaf_variables(self.program.blocks["parameters"])
            if name not in variables or variables[name].ndim != 2 + rank
        ]
        if missing:
            raise DataError(
                f"The fit has no draws of {format_list(missing)}, as this program declares its "
                "parameters."
            )
        settings = GeneratedQuantitiesSettings(seed=check_seed(seed))
        values = self._convert_data(data)
        metadata = OutputMetadata.from_arguments(
            self.program, values, coords, dims, posterior_predictive
        )
        output = self._engine.generate_quantities(self.program, values, settings, fit.draws)
        return self._build_fit(values, settings, output, metadata)

    def log_prob(
        self, values: Mapping[str, Any], data: Data = None, *, jacobian: bool = True, seed: int = 0
    ) -> LogDensity:
        """The log density and its gradient, like rstan's ``log_prob`` and ``grad_log_prob``.

        Parameters
        ----------
        values
            A dict of every parameter's value, on the scale that it is declared on.
        data
            A dict, a DataFrame, or the path of a JSON or R dump file, as in `stan`.
        jacobian
            False to leave out the Jacobian of the constraints.
        seed
            Of any random numbers in transformed data; pass a fit's to get its density.

        Returns
        -------
        LogDensity
            ``value``, in which ``~`` statements drop their constants, and ``gradient``, by the
            unconstrained parameters.

        Examples
        --------
        >>> import pystanbook as ps
        >>> model = ps.stan_model(ps.model_path("beta_binomial"))
        >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
        >>> round(model.log_prob({"pi": 0.5}, data).value, 2)  # 14 log(0.5)
        -9.7
        """
        self._require_parameters()
        settings = LogDensitySettings(
            seed=check_seed(seed), jacobian=validate_boolean("jacobian", jacobian)
        )
        point = convert_data(values, self.program.blocks["parameters"], "values")
        return LogDensity(
            *self._engine.compute_log_density(
                self.program, self._convert_data(data), settings, point
            )
        )

    @property
    def _engine(self) -> Engine:
        return get_engine(self.program.engine)

    def _require_parameters(self) -> None:
        if not self.program.blocks["parameters"]:
            raise make_no_parameters_error(self.program)

    def _build_selection(
        self, pars: Pars, patterns: Pars, include: bool, metadata: OutputMetadata
    ) -> Selection:
        selection = Selection.from_arguments(pars, patterns, include, metadata.labelling)
        output_names = [*self.program.outputs, "lp__"]
        for label in selection.pars or ():
            if get_base_name(label) not in output_names:
                raise make_unknown_name_error(label, output_names)
        return selection

    def _convert_data(self, data: Data) -> dict[str, Any]:
        return convert_data(data, self.program.blocks["inputs"])

    def _build_fit(
        self,
        values: dict[str, Any],
        settings: Settings,
        output: RunOutput,
        metadata: OutputMetadata,
    ) -> StanFit:
        with WARNING_FILTERS_LOCK:
            output, predictive = metadata.apply_to_output(output, values)
            record = FitRecord(
                name=self.model_name,
                program=self.program,
                data=values,
                settings=settings,
                output=output,
                predictive=predictive,
                outline=analyze_program(self.program.code, self.program.renamed),
            )
        fit = StanFit(record)
        warn_about_fit(fit)
        return fit
