"""nutpie's low-rank adaptation on a Stan program, with stanli's gradients. Not for timing."""

from contextlib import suppress

import numpy as np
import nutpie
import stanli
from nutpie.compiled_pyfunc import from_pyfunc

MAX_GRADIENTS = 600_000  # a chain that is stuck far from the mode would take minutes
MAX_DIMENSION = 100  # above it, nutpie's low-rank updates take minutes


class GradientLimitError(Exception):
    """nutpie needed more than MAX_GRADIENTS."""


def sample_with_nutpie(posterior, seed):
    """Return each coordinate's (chain, draw) draws, the gradient count and the divergence count.

    The draws are unconstrained. A bound changes no rank, and so no bulk ESS.
    """
    model = stanli.Model(stan_code=posterior.code, data=posterior.data)
    dimension = model.n_unconstrained
    gradient_count = 0

    def compute_log_density(position):
        nonlocal gradient_count
        gradient_count += 1
        try:
            return model.log_prob_grad(position)
        except RuntimeError:  # a rejection
            return -np.inf, np.zeros(dimension)

    compiled = from_pyfunc(
        dimension,
        lambda: compute_log_density,
        lambda *seeds: lambda position: {"position": position},
        [np.dtype(float)],
        [(dimension,)],
        ["position"],
    )
    sampler = nutpie.sample(
        compiled,
        chains=4,
        cores=1,
        seed=seed,
        adaptation="low_rank",
        progress_bar=False,
        blocking=False,
    )
    trace = None
    while trace is None:
        if gradient_count > MAX_GRADIENTS:
            sampler.cancel()
            raise GradientLimitError
        with suppress(TimeoutError):
            trace = sampler.wait(timeout=0.5)
    draws = dict(enumerate(np.moveaxis(trace.posterior["position"].values, 2, 0)))
    return draws, gradient_count, int(trace.sample_stats["diverging"].sum())
