"""Time each post-processing function once, on a regression of a given size."""

import tempfile
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np

import pystanbook as ps
from bench.cases import PROGRAM_DIRECTORY, simulate_wide_data
from bench.timing import time_call


def simulate_grouped_data(row_count, group_count):
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=row_count), rng.integers(group_count, size=row_count)
    eta = x + rng.normal(size=group_count)[g]
    return {
        "x": x,
        "g": g,
        "y": eta + rng.normal(size=row_count),
        "won": rng.logistic(size=row_count) < eta,
        "events": rng.poisson(np.exp(eta / 2)),
        "count": rng.negative_binomial(2, 2 / (2 + np.exp(1 + eta / 2))),
    }


def render_figure(ax):
    np.ravel(ax)[0].figure.canvas.draw()
    plt.close("all")


def time_features(row_count):
    """Return each function's seconds, followed by those of ArviZ's equivalent if it has one."""
    data = simulate_grouped_data(row_count, row_count // 25)
    wide_fit = ps.stan(PROGRAM_DIRECTORY / "wide.stan", data=simulate_wide_data(row_count))
    fit, idata = ps.stan_glmer("y ~ x + (1 | g)", data, seed=1), wide_fit.idata
    simple_fit = ps.stan_glm("y ~ x", data, seed=1)
    long_table = ps.spread_draws(fit, "b[term, group]")
    with tempfile.TemporaryDirectory() as directory:
        fit_path, arviz_path = Path(directory, "ours.nc"), Path(directory, "theirs.nc")
        jobs = {
            "`loo`": [wide_fit.loo, lambda: az.loo(idata)],
            "`diagnose`": [wide_fit.diagnose, lambda: az.summary(idata, kind="diagnostics")],
            "`tidy`": [lambda: ps.tidy(wide_fit, conf_int=True)],
            "`save`": [lambda: wide_fit.save(fit_path), lambda: idata.to_netcdf(arviz_path)],
            "`load_fit`": [
                lambda: ps.load_fit(fit_path),
                lambda: az.from_netcdf(arviz_path).load(),
            ],
            "Regression: `loo`": [fit.loo],
            "`tidy` of every effect": [lambda: ps.tidy(fit, effects="ran_vals", conf_int=True)],
            "`posterior_predict`": [lambda: ps.posterior_predict(fit, data)],
            "`add_epred_draws`, 100 draws": [lambda: ps.add_epred_draws(data, fit, 100)],
            "`prediction_summary`": [lambda: ps.prediction_summary(fit)],
            "`pp_check`": [lambda: render_figure(ps.pp_check(fit))],
            "`pp_check` of intervals": [lambda: render_figure(ps.pp_check(fit, "intervals"))],
            "`coef`": [lambda: ps.coef(fit)],
            "`se`": [lambda: ps.se(fit)],
            "`sigma`": [lambda: ps.sigma(fit)],
            "`vcov`": [lambda: ps.vcov(fit)],
            "`fixef`": [lambda: ps.fixef(fit)],
            "`ranef`": [lambda: ps.ranef(fit)],
            "`VarCorr`": [lambda: ps.VarCorr(fit)],
            "`fitted`": [lambda: ps.fitted(fit)],
            "`residuals`": [lambda: ps.residuals(fit)],
            "`predict`": [lambda: ps.predict(simple_fit, data)],
            "`bayes_R2`": [lambda: ps.bayes_R2(fit)],
            "`loo_R2`": [lambda: ps.loo_R2(fit)],
            "`loo_predict`": [lambda: ps.loo_predict(fit)],
            "`loo_predictive_interval`": [lambda: ps.loo_predictive_interval(fit)],
            "`ppc_loo_intervals`": [lambda: render_figure(ps.pp_check(fit, "loo_intervals"))],
            "`ppc_loo_pit_overlay`": [lambda: render_figure(ps.pp_check(fit, "loo_pit_overlay"))],
            "`kfold`, 10 refits": [lambda: ps.kfold(fit, seed=1)],
            "`loo_model_weights` of two fits": [lambda: ps.loo_model_weights(fit, simple_fit)],
            "`spread_draws` of every effect": [lambda: ps.spread_draws(fit, "b[term, group]")],
            "`gather_draws`": [lambda: ps.gather_draws(fit, "b[term, group]")],
            "`mean_qi` of that table": [lambda: ps.mean_qi(long_table, "b", by="group")],
            "`median_qi`": [lambda: ps.median_qi(long_table, "b", by="group")],
            "`idata`": [lambda: fit.idata],
            "`prior_sensitivity`": [lambda: ps.prior_sensitivity(fit)],
        }
        return {name: [time_call(job) for job in pair] for name, pair in jobs.items()}
