"""Methods of a fit that R users call as functions."""

from typing import Any

from pystanbook.diagnosis import analyzer
from pystanbook.diagnosis.result import Diagnosis
from pystanbook.draws.containers import RunOutput
from pystanbook.draws.input_conversion import as_chains
from pystanbook.draws.selection import Pars
from pystanbook.fit.stanfit import StanFit


def extract(
    fit: StanFit,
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
    fit
        From `stan` or `stan_glm`.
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
    >>> ps.extract(fit)["pi"].shape
    (4000,)
    """
    return fit.extract(pars, permuted, inc_warmup, regex_pars=regex_pars, include=include)


def diagnose(x: Any) -> Diagnosis:
    """Say in plain words what is wrong with some draws, why, and what to try.

    Parameters
    ----------
    x
        A fit, or draws in any form that `summary` accepts.
        Only a fit has the program and Stan's messages, from which most causes are told.

    Returns
    -------
    Diagnosis
        Of as much as the draws hold. Print it for the report, or test its ``ok``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> fit = ps.stan(ps.model_path("beta_binomial"), data=data, seed=1)
    >>> ps.diagnose(fit).ok
    True
    """
    if isinstance(x, StanFit):
        return x.diagnose()
    return analyzer.diagnose_run(analyzer.DiagnosisInput(RunOutput(as_chains(x))))
