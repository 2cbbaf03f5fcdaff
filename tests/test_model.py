"""The mode, ADVI, generated quantities and the log density, against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pystanbook import DataError, ProgramError, SettingsError, stan_model
from pystanbook.program.bundled import model_path
from pystanbook.reproduction.example_models import EIGHT_SCHOOLS_DATA
from pystanbook.reproduction.registry import check_mcmc_distance
from tests import helpers as h
from tests.helpers import COIN_DATA, NORMAL_DATA, capture_warnings

pytestmark = pytest.mark.stan


@pytest.mark.parametrize("algorithm", ["LBFGS", "BFGS", "Newton"])
def test_optimizing_finds_beta_mode(coin_model, algorithm):
    mode = coin_model.optimizing(COIN_DATA, algorithm=algorithm, seed=1)
    assert mode.converged and mode.par["pi"] == pytest.approx(10 / 12, abs=1e-4)
    gradient = coin_model.log_prob(mode.par, COIN_DATA, jacobian=False).gradient
    assert gradient == pytest.approx(0, abs=1e-2)


def test_optimizing_with_jacobian_finds_unconstrained_mode(coin_model):
    mode = coin_model.optimizing(COIN_DATA, jacobian=True, seed=1)
    assert mode.par["pi"] == pytest.approx(11 / 14, abs=1e-4)
    assert mode.value == pytest.approx(11 * np.log(11 / 14) + 3 * np.log(3 / 14))


@pytest.mark.parametrize("algorithm", ["LBFGS", "BFGS", "Newton"])
def test_optimizing_warns_at_iteration_limit(coin_model, algorithm):
    mode, (message,) = capture_warnings(
        coin_model.optimizing, COIN_DATA, algorithm=algorithm, iter=1, init={"pi": 0.01}
    )
    assert not mode.converged and "did not converge" in message


def test_log_prob_matches_closed_form(coin_model):
    pi = 0.3
    value, (gradient,) = coin_model.log_prob({"pi": pi}, COIN_DATA)
    assert value == pytest.approx(11 * np.log(pi) + 3 * np.log(1 - pi), rel=1e-14)
    assert gradient == pytest.approx(11 * (1 - pi) - 3 * pi, rel=1e-14)
    value, (gradient,) = coin_model.log_prob({"pi": pi}, COIN_DATA, jacobian=False)
    assert (value, gradient) == pytest.approx((10 * np.log(pi) + 2 * np.log(1 - pi), 10 - 12 * pi))


def test_log_prob_rejects_out_of_bounds_values(coin_model):
    with pytest.raises(DataError, match=r"1\.5"):
        coin_model.log_prob({"pi": 1.5}, COIN_DATA)


def test_advi_matches_normal_posterior(normal_model, capsys):
    options = {"grad_samples": 100, "elbo_samples": 10_000, "output_samples": 4000}
    fit, warning_messages = capture_warnings(normal_model.vb, NORMAL_DATA, seed=1, **options)
    # ADVI stops on a noisy criterion, so the tolerance is a fraction of the posterior's sd, 0.2.
    assert (fit["mu"].mean(), fit["mu"].std()) == pytest.approx((3, 0.2), abs=0.05)
    assert (len(fit["mu"]), warning_messages, capsys.readouterr().out) == (4000, [], "")
    assert "ADVI" in str(fit.diagnose()) and "meanfield" in str(fit)


def test_advi_warns_at_iteration_limit():
    model = stan_model(model_path("eight_schools_noncentered"))
    _, (message, *_) = capture_warnings(model.vb, EIGHT_SCHOOLS_DATA, iter=10, seed=1)
    assert "did not converge" in message


def test_gqs_draws_from_the_posterior_predictive(normal_model, normal_fit):
    generated = normal_model.gqs(normal_fit, {"N": 2, "y": [0, 1]}, seed=2)
    expected = stats.norm.logpdf([0, 1], normal_fit["mu"][:, None])
    np.testing.assert_allclose(generated["log_lik"], expected, rtol=1e-12)
    assert check_mcmc_distance("", generated["y_new"], stats.norm(3, np.sqrt(1 + 1 / 25))).ok
    noise = (generated["y_new"] - normal_fit["mu"]).reshape(4, -1)
    assert abs(np.corrcoef(noise)[0, 1]) < 4.5 / np.sqrt(noise.shape[1])
    assert "y_new" in str(generated) and generated.diagnose().ok


def test_gqs_preserves_element_order(containers_model, containers_fit):
    generated = containers_model.gqs(containers_fit)
    assert np.array_equal(generated["log_lik"], containers_fit["log_lik"])


def test_gqs_counts_failed_draws(failure_modes_model):
    fit = failure_modes_model.sampling(h.WELL_BEHAVED_DATA, seed=1)
    generated, (message,) = capture_warnings(failure_modes_model.gqs, fit, h.FAILING_GQ_DATA)
    assert f"failed on {(fit['x'] > 1).sum()} draws" in message
    assert np.array_equal(np.isnan(generated["sign"]), fit["x"] > 1)


def test_gqs_error_names_missing_parameter_or_block(normal_model, coin_model, coin_fit):
    with pytest.raises(DataError, match="no draws of mu"):
        normal_model.gqs(coin_fit, NORMAL_DATA)
    with pytest.raises(ProgramError, match="no generated quantities"):
        coin_model.gqs(coin_fit, COIN_DATA)


@pytest.mark.parametrize("algorithm", ["LBFGS", "BFGS", "Newton"])
@pytest.mark.parametrize("seed", range(3))
def test_optimizing_does_not_converge_for_unbounded_density(algorithm, seed):
    for parameterization, converges in [("centered", False), ("noncentered", True)]:
        model = stan_model(model_path(f"eight_schools_{parameterization}"))
        mode, warning_messages = capture_warnings(
            model.optimizing, EIGHT_SCHOOLS_DATA, algorithm=algorithm, seed=seed
        )
        assert mode.converged == converges
        assert len(warning_messages) == (0 if converges else 1)


@pytest.mark.parametrize("algorithm", ["LBFGS", "BFGS"])
def test_optimizing_converges_at_steep_or_boundary_mode(normal_model, coin_model, algorithm):
    steep_data = {"N": 50_000, "y": np.full(50_000, 1e3)}
    assert normal_model.optimizing(steep_data, algorithm=algorithm, seed=1).converged
    boundary_data = COIN_DATA | {"Y": 10, "beta": 1}
    assert coin_model.optimizing(boundary_data, algorithm=algorithm, seed=1).converged


def test_advi_warns_of_high_pareto_k_and_records_settings():
    model = stan_model(model_path("eight_schools_centered"))
    results = [
        capture_warnings(model.vb, EIGHT_SCHOOLS_DATA, iter=5000, seed=seed) for seed in range(5)
    ]
    high_k_fits = [fit for fit, messages in results if any("Pareto k" in text for text in messages)]
    assert len(high_k_fits) >= 3  # k is 0.7 to 1.3 here
    assert "Pareto k" in str(high_k_fits[0].diagnose())
    assert (high_k_fits[0].record.settings.iter, high_k_fits[0].draws.shape) == (5000, (1, 1000))


def test_log_prob_seed_determines_transformed_data(failure_modes_model):
    def get_random_mean(**options):
        """Return the random mean of x, which equals the gradient at x = 0."""
        return failure_modes_model.log_prob({"x": 0}, h.RANDOM_DATA, **options).gradient[0]

    assert get_random_mean() == get_random_mean() != get_random_mean(seed=5)
    fit = failure_modes_model.sampling(h.RANDOM_DATA, seed=5)
    np.testing.assert_allclose(
        fit["lp__"], -((fit["x"] - get_random_mean(seed=5)) ** 2) / 2, atol=1e-12
    )


@settings(max_examples=12)
@given(st.integers(1, 3), st.integers(0, 3), st.integers(0, 1000))
def test_draws_are_valid_initial_values(shapes_model, n, c, seed):
    data = {"N": n, "C": c}
    fixed_param_options = {"chains": 1, "iter": 1, "algorithm": "Fixed_param"}

    def get_first_draw(value):
        return tuple(map(get_first_draw, value)) if isinstance(value, tuple) else value[0]

    fit = shapes_model.sampling(data, seed=seed, **fixed_param_options)
    assert (fit["m"].shape, fit["none"].shape) == ((1, n, c), (1, n + 1, 2 * c, 0))
    init = {name: get_first_draw(value) for name, value in fit.extract().items()}
    np.testing.assert_allclose(
        shapes_model.sampling(data, init=init, **fixed_param_options).as_array(),
        fit.as_array(),
        atol=1e-12,
    )
    mode = shapes_model.optimizing(data, init=init)
    assert mode.par["pair"][1] == pytest.approx(10 * np.arange(1, n + 1), abs=0.01)
    assert shapes_model.log_prob(mode.par, data, jacobian=False).value == pytest.approx(mode.value)
    np.testing.assert_allclose(shapes_model.gqs(fit, data)["both"], fit["both"])


@pytest.mark.parametrize("sizes", [{"N": 1, "C": 2}, {"N": 3, "C": 2}, {"N": 2, "C": 1}])
def test_gqs_rejects_draws_of_wrong_size(shapes_model, sizes):
    fit = shapes_model.sampling({"N": 2, "C": 2}, iter=2, algorithm="Fixed_param")
    with pytest.raises(DataError, match="differ in size"):
        shapes_model.gqs(fit, sizes)


def test_gqs_rejects_data_of_wrong_size(normal_model, normal_fit):
    with pytest.raises(DataError, match=r"name=y;.*declared=\(3\)"):
        normal_model.gqs(normal_fit, {"N": 3, "y": [1, 2]})


def test_zero_size_parameters_are_treated_as_no_parameters(shapes_model):
    data = {"N": 0, "C": 2}
    fit, warning_messages = capture_warnings(shapes_model.sampling, data, save_warmup=True)
    assert not warning_messages and fit.diagnose().ok and fit["both"][1].tolist() == [0] * 4000
    point = dict.fromkeys(shapes_model.program.blocks["parameters"], ())
    for call in (
        shapes_model.optimizing,
        shapes_model.vb,
        lambda values: shapes_model.gqs(fit, values),
        lambda values: shapes_model.log_prob(point, values),
    ):
        with pytest.raises(ProgramError, match="has no parameters"):
            call(data)


@pytest.mark.parametrize(
    ("options", "variable_name", "part_label"),
    [
        ({"pars": "imag[2]"}, "imag", "imag[2]"),
        ({"pars": "imag[1]", "include": False}, "imag", "imag[2]"),
        ({"pars": "both.2"}, "both", "both.2"),
        ({"pars": "both.2", "include": False}, "both", "both.1"),
        ({"pars": "z.real"}, "z", "z.real"),
        ({"pars": "deep.2.2"}, "deep.2", "deep.2.2"),
    ],
)
def test_partially_kept_variable_is_not_returned_under_its_name(
    shapes_model, options, variable_name, part_label
):
    common_options = {"data": {"N": 2, "C": 1}, "iter": 2, "algorithm": "Fixed_param", "seed": 1}
    full_fit, fit = (
        shapes_model.sampling(**common_options),
        shapes_model.sampling(**common_options, **options),
    )
    with pytest.raises(SettingsError, match="not one array of this fit"):
        fit[variable_name]
    assert variable_name not in fit.extract() and variable_name not in list(fit)
    assert variable_name not in full_fit.extract(part_label)
    assert np.array_equal(fit[part_label], full_fit[part_label])
