"""`stan`, `stan_model` and `read_stan_csv`."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook._util.console import emit_warning
from pystanbook._util.files import PathLike, as_path
from pystanbook._util.unsupported_arguments import explain_unsupported_arguments
from pystanbook._util.validation import validate_boolean
from pystanbook.draws.selection import Pars
from pystanbook.engine import get_engine, read_csv, resolve_engine_name
from pystanbook.errors import SettingsError
from pystanbook.program.source import read_source
from pystanbook.program.stan_program import (
    Program,
    check_program,
    recheck_program,
    resolve_model_name,
)
from pystanbook.settings import Defaults, EngineName, Init

if TYPE_CHECKING:
    from pystanbook.fit.coordinates import Coords, Dims, ReplicateNames
    from pystanbook.fit.stanfit import StanFit
    from pystanbook.model import StanModel
    from pystanbook.program.data_conversion import Data


@explain_unsupported_arguments
def stan_model(
    file: PathLike | None = None,
    *,
    model_code: str | None = None,
    model_name: str | None = None,
    include_paths: PathLike | Iterable[PathLike] | None = None,
    allow_optimizations: bool = False,
    engine: EngineName | None = None,
) -> StanModel:
    """Build a Stan program, or find it in the cache, like rstan's ``stan_model``.

    Parameters
    ----------
    file, model_code
        The path of a Stan program, or its text. Syntax from before Stan 2.33 is rewritten.
    model_name, include_paths
        The name in messages (default: the file's stem); directories to search for includes.
    allow_optimizations
        Use stanc's ``--O1``. It can speed sampling, but in Stan 2.39 it changes the density
        of some programs, so compare results with and without it.
    engine
        ``"cmdstan"``, or ``"stanli"``, which needs no build and only samples. The default is
        the environment's ``PYSTANBOOK_ENGINE``, or else CmdStan.

    Returns
    -------
    StanModel
        Ready for ``model.sampling(data)`` and Stan's other methods.

    Examples
    --------
    >>> import pystanbook as ps
    >>> model = ps.stan_model(ps.model_path("beta_binomial"))
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> model.sampling(data, seed=1)["pi"].shape
    (4000,)
    """
    optimize = validate_boolean("allow_optimizations", allow_optimizations)
    program = replace(
        prepare_program(file, model_code, model_name, include_paths, engine),
        allow_optimizations=optimize,
    )
    model = _make_model(program)
    get_engine(program.engine).prepare(program)
    return model


def _make_model(program: Program) -> StanModel:
    with WARNING_FILTERS_LOCK:  # late, so that the engine starts while pandas is imported
        from pystanbook.model import StanModel
    return StanModel(program)


def prepare_program(
    file: PathLike | None,
    code: str | None,
    name: str | None,
    include_paths: PathLike | Iterable[PathLike] | None,
    engine: str | None,
) -> Program:
    """Read and check a program, and start the engine that will run it."""
    source = read_source(file, code, include_paths)
    engine = resolve_engine_name(engine)
    get_engine(engine).start()  # first, or the check would fetch a stanc that CmdStan also brings
    return replace(check_program(source, resolve_model_name(file, name)), engine=engine)


@explain_unsupported_arguments
def stan(
    file: PathLike | None = None,
    *,
    model_code: str | None = None,
    model_name: str | None = None,
    include_paths: PathLike | Iterable[PathLike] | None = None,
    fit: StanFit | None = None,
    data: Data = None,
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
    engine: EngineName | None = None,
) -> StanFit:
    """Build a Stan program if need be, sample, and warn of problems, like rstan's ``stan``.

    Parameters
    ----------
    file, model_code
        The path of a Stan program, or its text. Syntax from before Stan 2.33 is rewritten.
    model_name, include_paths
        The name in messages (default: the file's stem); directories to search for includes.
    fit
        An earlier fit whose program to use, in place of `file` or `model_code`.
    data
        A dict such as ``{"N": 2, "y": [1.5, 0.3]}``, a DataFrame, or the path of a JSON or R dump
        file. Values are converted by their declared types, and undeclared names are ignored.
    chains, iter, warmup, thin
        `iter` includes `warmup`, which defaults to half of it. Each chain keeps
        ``ceil((iter - warmup) / thin)`` draws. ``warmup=0`` disables adaptation.
    seed
        The random seed, from 0 to 2**32 - 1. The default is random.
    init, init_r
        Initial values: ``"random"`` (unconstrained values within `init_r` of zero), ``0``, a dict,
        a dict per chain, a function that takes nothing or the chain id and returns a dict, or
        ``"pathfinder"`` for draws of Pathfinder's approximation.
    pars, regex_pars, include
        The variables to keep, by name or by regular expression, or with ``include=False`` to
        drop. ``lp__`` is always kept. Dropped variables are not checked for convergence.
    coords, dims
        Element labels, as in ArviZ. With ``coords={"school": names}`` and
        ``dims={"theta": ["school"]}``, tables and plots show ``theta[Choate]``.
    posterior_predictive
        Each observed variable's replicate, such as ``{"y": "y_rep"}``, for ``fit.idata``.
    algorithm
        ``"NUTS"`` or ``"Fixed_param"``. A program without parameters always uses the latter.
    control
        A dict with any of ``adapt_delta``, ``max_treedepth``, ``stepsize``, ``metric``,
        ``adapt_engaged``, ``adapt_init_buffer``, ``adapt_term_buffer`` and ``adapt_window``.
        ``metric`` is ``"diag_e"`` (the default), ``"dense_e"``, ``"unit_e"`` or ``"auto"``, which
        adapts from gradients too, and is much faster on a correlated posterior. ``"auto"`` runs at
        most `warmup` warmup iterations, and cannot save them.
    chain_id
        The first chain's id, or one per chain. With `seed`, it determines a chain's draws.
    cores
        The number of chains that run in parallel. The default fills all usable cores.
    refresh
        Iterations between updates of the progress bar; 0 hides it.
    save_warmup
        Keep the warmup draws too.
    threads_per_chain
        Threads for ``reduce_sum`` and ``map_rect``. More than one needs a second, slower build.
    verbose
        Show Stan's console output.
    engine
        ``"cmdstan"``, or ``"stanli"``, which needs no build. The default is that of `fit`, or the
        environment's ``PYSTANBOOK_ENGINE``, or else CmdStan.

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
    >>> code = '''
    ... data { int<lower=0> Y[2]; }
    ... parameters { real<lower=0> lambda; }
    ... model { lambda ~ gamma(3, 1); Y ~ poisson(lambda); }
    ... '''
    >>> fit = ps.stan(model_code=code, data={"Y": [2, 8]}, iter=5000 * 2, seed=84735)
    >>> fit["lambda"].shape
    (20000,)
    """
    if fit is None:
        model = _make_model(prepare_program(file, model_code, model_name, include_paths, engine))
    elif file is not None or model_code is not None:
        raise SettingsError("Pass one of file, model_code and fit, not several.")
    elif hasattr(fit, "record") and fit.record.program:
        name = resolve_engine_name(fit.engine if engine is None else engine)
        get_engine(name).start()
        model = _make_model(replace(recheck_program(fit.record.program), engine=name))
    else:
        raise SettingsError(
            "fit must be a StanFit that has its program; one from CSV files has none."
        )
    return model.sampling(
        data,
        chains=chains,
        iter=iter,
        warmup=warmup,
        thin=thin,
        seed=seed,
        init=init,
        init_r=init_r,
        pars=pars,
        regex_pars=regex_pars,
        include=include,
        coords=coords,
        dims=dims,
        posterior_predictive=posterior_predictive,
        algorithm=algorithm,
        control=control,
        chain_id=chain_id,
        cores=cores,
        refresh=refresh,
        save_warmup=save_warmup,
        threads_per_chain=threads_per_chain,
        verbose=verbose,
    )


def read_stan_csv(paths: PathLike | Iterable[PathLike]) -> StanFit:
    """A fit from the output of CmdStan's or rstan's sampler or ADVI, like ``read_stan_csv``.

    Parameters
    ----------
    paths
        One file for each chain, or a pattern such as ``"output_*.csv"``.

    Returns
    -------
    StanFit
        The files hold neither the program nor its types, so every variable is real or complex. A
        chain that did not finish gets a warning.

    Examples
    --------
    >>> import pystanbook as ps
    >>> from pathlib import Path
    >>> size = Path("chain.csv").write_text('''# num_warmup = 0
    ... # num_samples = 2
    ... mu
    ... 0.3
    ... 0.1
    ... # 0 seconds (Warm-up)
    ... # 1 seconds (Sampling)
    ... ''')
    >>> ps.read_stan_csv("chain.csv")["mu"].tolist()
    [0.3, 0.1]
    """
    if isinstance(paths, str | os.PathLike):
        path = as_path(paths)
        paths = [path] if os.path.exists(path) else sorted(glob.glob(str(path))) or [path]
    with WARNING_FILTERS_LOCK:
        from pystanbook.fit.record import FitRecord
        from pystanbook.fit.stanfit import StanFit
    name, settings, output = read_csv([as_path(path) for path in paths])
    for problem in output.problems:
        emit_warning(problem)
    return StanFit(FitRecord(name=name, program=None, data={}, settings=settings, output=output))
