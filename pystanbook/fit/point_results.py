"""Results of evaluating or optimising the log density."""

from typing import Any, NamedTuple

import numpy as np

from pystanbook.fit.stanfit import StanFit


class Mode(NamedTuple):
    """The result of `StanModel.optimizing`.

    Attributes
    ----------
    par
        A dict of each variable's value at the mode.
    value
        The log density at the mode.
    converged
        Whether the optimiser converged to a local maximum.
    hessian
        The second derivatives on the unconstrained scale, or None without ``hessian=True``.
    fit
        Draws from the Laplace approximation, or None with ``draws=0``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> model = ps.stan_model(ps.model_path("beta_binomial"))
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> mode = model.optimizing(data, seed=1)
    >>> print(mode.par["pi"].round(2), mode.converged)
    0.83 True
    """

    par: dict[str, Any]
    value: float
    converged: bool
    hessian: np.ndarray | None = None
    fit: StanFit | None = None


class LogDensity(NamedTuple):
    """The result of `StanModel.log_prob`.

    Attributes
    ----------
    value
        The log density.
    gradient
        Its derivative with respect to each parameter, on the unconstrained scale.

    Examples
    --------
    >>> import pystanbook as ps
    >>> model = ps.stan_model(ps.model_path("beta_binomial"))
    >>> data = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
    >>> model.log_prob({"pi": 0.5}, data).gradient.round(2)
    array([4.])
    """

    value: float
    gradient: np.ndarray
