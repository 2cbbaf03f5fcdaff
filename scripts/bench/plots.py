"""Time each plot and its ArviZ counterpart on 100,000 draws, including rendering."""

from functools import partial

import arviz as az
import matplotlib.pyplot as plt
import numpy as np

import pystanbook as ps
from bench.timing import measure_interleaved, time_call

SINGLE_PAR, TWO_PARS, THREE_PARS = ["mu"], ["mu", "sigma"], ["mu", "sigma", "lambda"]
BY_CHAIN = {"sample_dims": ["draw"]}
PLOTS = {
    "mcmc_trace": (SINGLE_PAR, az.plot_trace),
    "mcmc_hist": (SINGLE_PAR, partial(az.plot_dist, kind="hist")),
    "mcmc_dens": (SINGLE_PAR, az.plot_dist),
    "mcmc_dens_overlay": (SINGLE_PAR, partial(az.plot_dist, **BY_CHAIN)),
    "mcmc_acf": (SINGLE_PAR, partial(az.plot_autocorr, max_lag=20)),
    "mcmc_rank_overlay": (
        SINGLE_PAR,
        None,
    ),  # ArviZ's simulates an envelope, so it is not comparable
    "mcmc_scatter": (TWO_PARS, partial(az.plot_pair, marginal=False)),
    "mcmc_pairs": (THREE_PARS, az.plot_pair),
    "mcmc_parcoord": (THREE_PARS, None),  # ArviZ draws every line, which takes minutes
    "mcmc_intervals": (THREE_PARS, az.plot_forest),
    "mcmc_areas": (THREE_PARS, az.plot_ridge),
    "mcmc_nuts_energy": (None, lambda idata, var_names: az.plot_energy(idata)),
    "mcmc_nuts_divergence": (TWO_PARS, None),
    "mcmc_rhat": (THREE_PARS, None),
    "mcmc_neff": (THREE_PARS, None),
}


def _render_plot(plot, *args, **options):
    plot(*args, **options)
    plt.gcf().canvas.draw()
    plt.close("all")


def time_plots(repeats):
    rng, shape = np.random.default_rng(1), (4, 25_000)
    y, yrep = rng.normal(size=100), rng.normal(size=(*shape, 100))
    idata = az.from_dict(
        {
            "posterior": {name: rng.normal(size=shape) for name in THREE_PARS},
            "sample_stats": {
                "energy": rng.normal(size=shape),
                "diverging": rng.random(shape) < 1e-3,
            },
            "posterior_predictive": {"y": yrep},
            "observed_data": {"y": y},
        }
    )
    pairs = {
        name: (
            partial(getattr(ps, name), idata, pars),
            partial(arviz_plot, idata, var_names=pars) if arviz_plot else None,
        )
        for name, (pars, arviz_plot) in PLOTS.items()
    }
    for plot, arviz_plot in [
        (ps.ppc_dens_overlay, az.plot_ppc_dist),
        (ps.ppc_ecdf_overlay, partial(az.plot_ppc_dist, kind="ecdf")),
        (ps.ppc_stat, az.plot_ppc_tstat),
        (ps.ppc_intervals, az.plot_ppc_interval),
    ]:
        pairs[plot.__name__] = partial(plot, y, yrep), partial(arviz_plot, idata)
    seconds_by_plot = {}
    for name, (plot, arviz_plot) in pairs.items():
        timers = {"ours": partial(time_call, _render_plot, plot)}
        if arviz_plot:
            timers["arviz"] = partial(time_call, _render_plot, arviz_plot)
        seconds_by_plot[name] = measure_interleaved(timers, repeats)
    return seconds_by_plot
