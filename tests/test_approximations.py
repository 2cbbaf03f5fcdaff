"""Pathfinder, Laplace and threads, on a posterior that is exactly normal."""

import numpy as np
import pytest

import pystanbook as ps
from pystanbook.engine.cmdstan.run import CmdStanRun
from pystanbook.reproduction.example_models import EIGHT_SCHOOLS_DATA
from tests import helpers as h
from tests.helpers import GAUSSIAN_COVARIANCE, GAUSSIAN_DATA, GAUSSIAN_MEAN

pytestmark = pytest.mark.stan


def assert_moments(theta, effective_size):
    """Assert the mean and covariance to within 4.5 standard errors for `effective_size` draws."""
    variances = GAUSSIAN_COVARIANCE.diagonal()
    assert (
        abs(theta.mean(axis=0) - GAUSSIAN_MEAN) < 4.5 * np.sqrt(variances / effective_size)
    ).all()
    errors = np.sqrt((np.outer(variances, variances) + GAUSSIAN_COVARIANCE**2) / effective_size)
    assert (abs(np.cov(theta.T) - GAUSSIAN_COVARIANCE) < 4.5 * errors).all()


def test_pathfinder_matches_gaussian_posterior(gaussian_model, capsys):
    fit, warning_messages = h.capture_warnings(
        gaussian_model.pathfinder, GAUSSIAN_DATA, seed=1, draws=8000
    )
    assert not warning_messages and not capsys.readouterr().out
    # Resampling repeats draws, so use the effective size of the weighted distinct draws.
    weights = np.unique(fit["lp__"], return_counts=True)[1] / 8000
    assert_moments(fit["theta"], 0.5 / (weights**2).sum())
    deviations = fit["theta"] - GAUSSIAN_MEAN
    np.testing.assert_allclose(
        fit["lp__"], -0.5 * (deviations @ GAUSSIAN_DATA["precision"] * deviations).sum(1)
    )
    h.assert_same_draws(fit, gaussian_model.pathfinder(GAUSSIAN_DATA, seed=1, draws=8000))
    assert fit.diagnose().findings[0].topic == "approximation"


@pytest.mark.parametrize("num_paths", [1, 4])
def test_pathfinder_warns_of_high_pareto_k_for_funnel(num_paths, capsys):
    model = ps.stan_model(ps.model_path("eight_schools_centered"))
    _, warning_messages = h.capture_warnings(
        model.pathfinder, EIGHT_SCHOOLS_DATA, seed=1, num_paths=num_paths, draws=4000
    )
    assert "Pareto k" in warning_messages[0] and not capsys.readouterr().out


def test_pathfinder_init_gives_distinct_draw_per_chain(gaussian_model):
    fit = gaussian_model.sampling(GAUSSIAN_DATA, init="pathfinder", seed=1)
    inits = np.array([init["theta"] for init in fit.record.settings.init])
    assert len(np.unique(inits, axis=0)) == 4
    assert (abs(inits - GAUSSIAN_MEAN) < 5 * np.sqrt(GAUSSIAN_COVARIANCE.diagonal())).all()


def test_laplace_matches_gaussian_posterior(gaussian_model, capsys):
    mode = gaussian_model.optimizing(GAUSSIAN_DATA, seed=1, hessian=True, draws=8000)
    np.testing.assert_allclose(mode.hessian, -GAUSSIAN_DATA["precision"], rtol=1e-6)
    assert_moments(mode.fit["theta"], 8000)
    assert mode.fit["y_rep"].shape == (8000, 3) and not capsys.readouterr().out
    assert gaussian_model.optimizing(GAUSSIAN_DATA, seed=1)[3:] == (None, None)


@pytest.mark.parametrize(("jacobian", "a", "b"), [(False, 10, 2), (True, 11, 3)])
def test_hessian_is_on_unconstrained_scale(coin_model, jacobian, a, b):
    mode = coin_model.optimizing(h.COIN_DATA, seed=1, hessian=True, jacobian=jacobian)
    assert mode.hessian.item() == pytest.approx(-a * b / (a + b), rel=1e-3) and mode.fit is None


def test_singular_hessian_is_returned_but_laplace_draws_fail(gaussian_model):
    singular_data = GAUSSIAN_DATA | {"precision": np.ones((3, 3))}
    np.testing.assert_allclose(
        gaussian_model.optimizing(singular_data, hessian=True).hessian, -1, rtol=1e-6
    )
    with pytest.raises(ps.SamplingError, match="does not curve down"):
        gaussian_model.optimizing(singular_data, draws=10)


def test_generated_quantities_failure_raises_instead_of_dropping_draws(gaussian_model):
    for method in (gaussian_model.pathfinder, gaussian_model.optimizing):
        with pytest.raises(ps.SamplingError, match="past the limit"):
            method(GAUSSIAN_DATA | {"limit": 2.5}, draws=1000, seed=1)


def test_pathfinder_initialization_error_includes_reason(failure_modes_model, coin_model):
    with pytest.raises(ps.SamplingError, match=r"no point to start from: never starts"):
        failure_modes_model.pathfinder(h.ALWAYS_REJECTS_DATA)
    with pytest.raises(ps.DataError, match="Stan refused the data"):
        coin_model.sampling(h.COIN_DATA | {"Y": -1}, init="pathfinder")


def test_pathfinder_accepts_initial_values(gaussian_model, capsys):
    gaussian_model.pathfinder(GAUSSIAN_DATA, init={"theta": GAUSSIAN_MEAN + 1}, seed=1)
    assert not capsys.readouterr().out
    unbounded_model = ps.stan_model(
        model_code=ps.load_fit(h.DATA_DIRECTORY / "format-3.nc").get_stancode()
    )
    with pytest.raises(ps.SamplingError, match="no approximation on any path"):
        unbounded_model.pathfinder({"y": [3, 1]}, init={"p": [0.5, 0.5]}, seed=1, num_paths=2)


def test_multithreaded_sampling_matches_gaussian_posterior(gaussian_model, capsys):
    fit = gaussian_model.sampling(GAUSSIAN_DATA, seed=1, threads_per_chain=2, verbose=True)
    stdout = capsys.readouterr().out
    assert "Chain 4: num_threads = 2" in stdout and "Chain 1: Gradient evaluation took" in stdout
    assert_moments(fit["theta"], 0.5 * ps.ess_tail(fit, "theta").min())


def test_threads_per_chain_does_not_rebuild_serial_program(coin_model, coin_fit, forbid_build):
    fit = coin_model.sampling(h.COIN_DATA, iter=10_000, seed=84735, threads_per_chain=2)
    h.assert_same_draws(fit, coin_fit)


def test_false_convergence_is_detected_with_row_major_cmdstan(monkeypatch):
    """The files are reordered so that this CmdStan evaluates the points that 2.38 would."""
    original_write_json = CmdStanRun.write_json

    def write_reordered(run, name, values):
        points = values.get("params_r")
        if np.ndim(points) == 2:
            values = {"params_r": points.ravel(order="F").reshape(points.shape)}
        return original_write_json(run, name, values)

    monkeypatch.setattr(CmdStanRun, "write_json", write_reordered)
    for parameterization, is_converged in {"centered": False, "noncentered": True}.items():
        model = ps.stan_model(ps.model_path(f"eight_schools_{parameterization}"))
        # BFGS stops in the funnel's neck and reports success, so only the trial steps show it.
        mode = h.call_ignoring_warnings(
            model.optimizing, EIGHT_SCHOOLS_DATA, algorithm="BFGS", seed=1
        )
        assert mode.converged == is_converged
