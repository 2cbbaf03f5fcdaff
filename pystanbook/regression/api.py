"""`stan_glm`, `stan_glmer`, `stan_lmer` and `update`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from pystanbook._util.concurrency import WARNING_FILTERS_LOCK
from pystanbook._util.unsupported_arguments import reject_unknown_arguments
from pystanbook.api import prepare_program
from pystanbook.engine import get_engine
from pystanbook.errors import DataError, SettingsError
from pystanbook.program.bundled import get_programs_directory
from pystanbook.regression.family_functions import FamilyArgument, parse_family
from pystanbook.regression.priors import Decov, Horseshoe, Prior
from pystanbook.regression.specification import (
    DEFAULT_PRIOR,
    DEFAULT_PRIOR_AUX,
    DEFAULT_PRIOR_COVARIANCE,
    PROGRAM_NAMES,
    InterceptPrior,
    RegressionSpecification,
    SamplingOptions,
)

if TYPE_CHECKING:
    from pystanbook.regression.fit import RegressionFit


def stan_glm(
    formula: str,
    data: Any,
    *,
    family: FamilyArgument = "gaussian",
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    prior: Prior | Horseshoe | None = DEFAULT_PRIOR,
    prior_intercept: InterceptPrior = "default",
    prior_aux: Prior | None = DEFAULT_PRIOR_AUX,
    prior_PD: bool = False,
    adapt_delta: float | None = None,
    **options: Unpack[SamplingOptions],
) -> RegressionFit:
    """Fit a regression from R's formula, like rstanarm's ``stan_glm``.

    Parameters
    ----------
    formula
        Such as ``"y ~ x * kind + log(z)"``. Text and booleans are factors.
    data
        A pandas or polars frame, an Arrow table or a dict of columns. In a dict, a matrix is one
        term with a coefficient for each column. Rows with missing values in a column that the
        model uses are dropped, with a warning.
    family
        `gaussian`, `binomial`, `poisson`, `neg_binomial_2` or `Gamma`: the name, the function, or a
        call with a link, such as ``binomial(link="probit")``, which may also be in quotes.
    weights, offset, subset
        Each is an R expression over the columns, such as ``subset="earn > 0"``, or an array with a
        value for each row. A row of weight w counts as w copies of it; for a binomial response that
        is a proportion, the weights are its trials. The offset is added to the linear predictor.
    prior
        For the coefficients: `normal`, `student_t`, `cauchy`, `hs`, or None for a flat prior.
    prior_intercept
        Any but `hs` for the intercept, with the predictors centred. The default is
        ``normal(0, 2.5, autoscale=True)``, shifted to the response's mean for the Gaussian.
    prior_aux
        For ``sigma``, ``reciprocal_dispersion`` or ``shape``. It may also be `exponential`.
    prior_PD
        Sample from the priors, ignoring the likelihood.
    adapt_delta
        The target acceptance rate. Raise it to reduce divergences. Unless it, ``warmup``,
        ``control`` or ``save_warmup`` is passed, a run with 0.8 and a short warmup is tried first.
        If that fails a check, it is replaced by a run with 0.95 and half of ``iter`` as warmup.
    **options
        As in `stan`: ``chains``, ``iter``, ``warmup``, ``thin``, ``seed``, ``init`` (``"random"``
        or 0), ``init_r``, ``control``, ``chain_id``, ``cores``, ``refresh``, ``save_warmup``,
        ``verbose`` and ``engine``.

    Returns
    -------
    RegressionFit
        For `tidy`, `posterior_predict`, `pp_check`, `loo` and every plot.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"dose": [1, 2, 3, 4, 5, 6], "cured": ["no", "no", "yes", "no", "yes", "yes"]}
    >>> fit = ps.stan_glm("cured ~ dose", data, family="binomial", prior=ps.normal(0, 1), seed=1)
    >>> fit.flat_names
    ['(Intercept)', 'dose']
    """
    specification = RegressionSpecification(
        is_multilevel=False,
        formula=formula,
        family=parse_family(family),
        weights=weights,
        offset=offset,
        subset=subset,
        prior=prior,
        prior_intercept=prior_intercept,
        prior_aux=prior_aux,
        prior_PD=prior_PD,
        adapt_delta=adapt_delta,
        sampling_options=options,
    )
    return _fit_specification(specification, data)


def stan_glmer(
    formula: str,
    data: Any,
    *,
    family: FamilyArgument = "gaussian",
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    prior: Prior | None = DEFAULT_PRIOR,
    prior_intercept: InterceptPrior = "default",
    prior_aux: Prior | None = DEFAULT_PRIOR_AUX,
    prior_covariance: Decov = DEFAULT_PRIOR_COVARIANCE,
    prior_PD: bool = False,
    adapt_delta: float | None = None,
    **options: Unpack[SamplingOptions],
) -> RegressionFit:
    """Fit a regression whose intercepts or slopes vary by group, like rstanarm's ``stan_glmer``.

    Parameters
    ----------
    formula
        With group terms such as ``(1 | site)``, ``(x | site)``, ``(x || site)`` or ``(1 | a/b)``.
    data, family, weights, offset, subset
        The data, the response distribution and the values for each row, as in `stan_glm`.
    prior, prior_intercept, prior_aux, prior_PD
        The priors, and whether to sample from them alone, as in `stan_glm`.
    adapt_delta, **options
        Sampling options, as in `stan_glm`.
    prior_covariance
        For the covariance of each term's effects: `decov`.

    Returns
    -------
    RegressionFit
        ``fit["b"]`` has the groups' effects, and ``fit["Sigma"]`` their covariances.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"y": [3, 5, 4, 9, 8, 7, 5, 6, 4], "site": list("aaabbbccc")}
    >>> ps.stan_glmer("y ~ (1 | site)", data, adapt_delta=0.99, seed=1).flat_names[:2]
    ['(Intercept)', 'b[(Intercept) site:a]']
    """
    specification = RegressionSpecification(
        is_multilevel=True,
        formula=formula,
        family=parse_family(family),
        weights=weights,
        offset=offset,
        subset=subset,
        prior=prior,
        prior_intercept=prior_intercept,
        prior_aux=prior_aux,
        prior_covariance=prior_covariance,
        prior_PD=prior_PD,
        adapt_delta=adapt_delta,
        sampling_options=options,
    )
    return _fit_specification(specification, data)


def stan_lmer(formula: str, data: Any, **arguments: Any) -> RegressionFit:
    """Fit a Gaussian regression with group terms, like rstanarm's ``stan_lmer``.

    Parameters
    ----------
    formula, data, **arguments
        As in `stan_glmer`, but without ``family``.

    Returns
    -------
    RegressionFit
        That of `stan_glmer`.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"y": [3, 5, 4, 9, 8, 7, 5, 6, 4], "site": list("aaabbbccc")}
    >>> ps.stan_lmer("y ~ (1 | site)", data, adapt_delta=0.99, seed=1).family
    'gaussian'
    """
    if "family" in arguments:
        raise SettingsError("stan_lmer() has no argument family. Use stan_glmer().")
    return stan_glmer(formula, data, **arguments)


def update(fit: RegressionFit, formula: str | None = None, **changes: Any) -> RegressionFit:
    """Fit a regression again with some arguments changed, like R's ``update``.

    Parameters
    ----------
    fit
        From `stan_glm` or `stan_glmer`.
    formula
        A new one, in which a dot stands for that side of the old: ``". ~ . + z"``. It may add or
        drop group terms.
    **changes
        Any other arguments, such as ``prior_PD=True``, ``iter=10_000`` or ``data=``. A fit that
        was loaded from a file needs ``data=`` for a column that it did not use.

    Returns
    -------
    RegressionFit
        A new one; the old is unchanged.

    Examples
    --------
    >>> import pystanbook as ps
    >>> fit = ps.stan_glm("y ~ 1", {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 6, 9, 9]}, seed=1)
    >>> ps.update(fit, ". ~ . + x").formula
    'y ~ x'
    """
    with WARNING_FILTERS_LOCK:
        from pystanbook.regression.fit import as_regression
        from pystanbook.regression.formula import dataframe_columns, formula_parser, row_arguments

    fit = as_regression(fit)
    data = changes.pop("data", None)
    keeps_data = data is None
    if keeps_data:
        reads_columns = formula is not None or changes.keys() & row_arguments.RowArguments._fields
        uses_source = bool(reads_columns) and fit.source_frame is not None
        data = fit.source_frame if uses_source else fit.columns.set_axis(fit.frame_index)
    frame = dataframe_columns.as_frame(data)
    new_formula = fit.formula
    # A dot or a subtraction may name columns that the fit did not keep, so write the terms out.
    if formula is not None or fit.design.dot_columns or "-" in fit.formula:
        change = ". ~ ." if formula is None else formula
        new_formula = formula_parser.update_formula(fit.formula, change, fit.design.dot_columns)
    names = row_arguments.list_formula_variables(frame.columns)
    groups = formula_parser.parse_formula(new_formula, names).groups
    specification = replace(fit.specification, formula=new_formula, is_multilevel=bool(groups))
    try:
        new_fit = _fit_specification(_apply_changes(specification, fit.engine, changes), frame)
    except dataframe_columns.MissingColumnError as error:
        if keeps_data and not uses_source:
            raise DataError(f"{error} This fit kept only those it used, so pass data=.") from None
        raise
    if keeps_data and not uses_source:
        new_fit.source_frame = fit.source_frame
    return new_fit


def _apply_changes(
    specification: RegressionSpecification, engine: str, changes: dict[str, Any]
) -> RegressionSpecification:
    """Return `specification` with `changes` to its model arguments and its sampling options."""
    model_arguments = specification.list_model_arguments()
    model_changes = {name: value for name, value in changes.items() if name in model_arguments}
    if "family" in changes:
        model_changes["family"] = parse_family(changes["family"])
    options: Any = {**specification.sampling_options, "engine": engine}
    if changes.get("iter") is not None:
        options.pop("warmup", None)  # it is half of the new iter, unless it is passed again
    options |= {name: value for name, value in changes.items() if name not in model_arguments}
    return replace(specification, sampling_options=options, **model_changes)


def prebuild_programs(engine_name: str) -> None:
    """Do the one-time work for each regression program, also for other users of shared tools."""
    for name in PROGRAM_NAMES:
        program = prepare_program(_get_program_path(name), None, None, None, engine_name)
        get_engine(engine_name).prepare(program, share=True)


def _get_program_path(name: str) -> Path:
    return get_programs_directory() / "regression" / f"{name}.stan"


def _fit_specification(specification: RegressionSpecification, data: Any) -> RegressionFit:
    name, options = specification.function_name, specification.sampling_options
    arguments = [*specification.list_model_arguments(), "data", *SamplingOptions.__annotations__]
    reject_unknown_arguments(name, options, arguments)
    path = _get_program_path(specification.program_name)
    program = prepare_program(path, None, name, None, options.get("engine"))
    with WARNING_FILTERS_LOCK:  # late, so that the engine starts while pandas is imported
        from pystanbook.regression.pipeline import fit_regression
    return fit_regression(specification, program, data)
