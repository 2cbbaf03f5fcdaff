"""rstan's ``stan()`` and rstanarm's ``stan_glm()`` for Python: draws, plots and diagnostics.

Start with `stan` for a Stan program, or `stan_glm` for a formula. Print the fit, ask for
``fit.diagnose()``, and plot it with `mcmc_trace`. ``help()`` on any of these has an example.
"""

import lazy_loader

# The public names are listed in __init__.pyi, and imported when first used.
_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.8.0"


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pystanbook._util.concurrency import WARNING_FILTERS_LOCK

    with WARNING_FILTERS_LOCK:
        return _find(name)
