"""stan() and its options, on CmdStan and, where it supports them, on stanli."""

import numpy as np
import pytest
from scipy import stats

from pystanbook import SamplingError, SamplingWarning, SettingsError, model_path, stan, stan_model
from pystanbook.engine.cmdstan.run import open_run
from pystanbook.reproduction.example_models import EIGHT_SCHOOLS_DATA
from pystanbook.reproduction.fit_cache import FitCache
from pystanbook.reproduction.registry import check_mcmc_distance
from tests import helpers as h
from tests.helpers import (
    COIN_DATA,
    PROGRAMS_DIRECTORY,
    RSTAN_REFERENCE,
    call_ignoring_warnings,
    capture_warnings,
)

pytestmark = pytest.mark.stan


@pytest.fixture
def coin_model_per_engine(engine):
    return stan_model(model_path("beta_binomial"))


def test_beta_binomial_draws_are_beta_11_3(coin_model_per_engine, engine):
    coin_fit = coin_model_per_engine.sampling(COIN_DATA, iter=5000 * 2, seed=84735)
    assert coin_fit.engine == engine
    h.assert_mean(coin_fit, "pi", 11 / 14)
    assert check_mcmc_distance("", coin_fit["pi"], stats.beta(11, 3)).ok


def test_legacy_syntax_gamma_poisson_draws_are_gamma_13_3(engine):
    code = (PROGRAMS_DIRECTORY / "old_counts.stan").read_text()
    fit, warning_messages = capture_warnings(
        stan, model_code=code, data={"Y": [2, 8]}, iter=1e4, seed=84735
    )
    assert check_mcmc_distance("", fit["lambda"], stats.gamma(13, scale=1 / 3)).ok
    assert (warning_messages, fit.get_stancode()) == ([], code)


def test_eight_schools_without_warmup_warns_once(engine):
    path = model_path("eight_schools_centered")
    fit, warning_messages = capture_warnings(
        stan, path, data=EIGHT_SCHOOLS_DATA, warmup=0, iter=10000, chains=10, seed=1
    )
    assert all((chain["stepsize__"] == 1).all() for chain in fit.get_sampler_params())
    (warning,) = warning_messages
    assert "nothing was adapted" in warning and f"{fit.get_num_divergent():,} of 100,000" in warning


def test_noncentered_eight_schools_matches_quadrature(engine):
    fit = FitCache().fit_eight_schools("noncentered")
    for label, expected_mean in {"mu": 7.837, "sigma": 4.750, "theta[1]": 10.095}.items():
        h.assert_mean(fit, label, expected_mean)


@pytest.mark.parametrize(
    "case", RSTAN_REFERENCE["counts"], ids=lambda c: "{iter}-{warmup}-{thin}".format(**c)
)
def test_draw_counts_match_rstan(coin_model_per_engine, case):
    options = {key: case[key] for key in ("iter", "warmup", "thin", "chains")}
    if not case["ok"]:
        with pytest.raises(SettingsError):
            coin_model_per_engine.sampling(COIN_DATA, **options)
        return
    fit = call_ignoring_warnings(
        coin_model_per_engine.sampling, COIN_DATA, seed=1, save_warmup=True, **options
    )
    assert list(fit.as_array().shape) == case["as_array_dim"]
    rows = case["kept_per_chain"] + case["warmup_saved_per_chain"]
    assert len(fit.as_array(inc_warmup=True)) == rows
    assert "\npi " in str(fit)
    assert fit.diagnose().divergences == fit.get_num_divergent()


def test_seeded_draws_are_independent_of_core_count(coin_model_per_engine):
    first = coin_model_per_engine.sampling(COIN_DATA, cores=1)
    h.assert_same_draws(
        first, coin_model_per_engine.sampling(COIN_DATA, cores=4, seed=first.get_seed())
    )
    assert len(np.unique(first.as_array("pi")[-1])) == 4


@pytest.mark.parametrize("seed", [0, 2**32 - 1])
def test_minimum_and_maximum_seeds_are_reproducible(coin_model_per_engine, seed):
    first = call_ignoring_warnings(coin_model_per_engine.sampling, COIN_DATA, seed=seed, iter=50)
    second = call_ignoring_warnings(coin_model_per_engine.sampling, COIN_DATA, seed=seed, iter=50)
    h.assert_same_draws(first, second)


def test_chain_id_reproduces_single_chain(coin_model, coin_fit):
    third_chain = coin_model.sampling(COIN_DATA, chains=1, chain_id=3, iter=10000, seed=84735)
    assert np.array_equal(third_chain["pi"], coin_fit.as_array("pi")[:, 2, 0])


def test_fit_argument_reuses_program(coin_fit):
    h.assert_mean(stan(fit=coin_fit, data=COIN_DATA | {"Y": 1}, seed=1), "pi", 3 / 14)


@pytest.mark.parametrize(
    ("options", "expected_inits"),
    [
        ({"init": 0}, [0.5, 0.5]),
        ({"init": {"pi": 0.2}}, [0.2, 0.2]),
        ({"init": [{"pi": 0.2}, {"pi": 0.3}]}, [0.2, 0.3]),
        ({"init": lambda: {"pi": np.float32(0.25)}}, [0.25, 0.25]),
        ({"init": lambda chain_id: {"pi": chain_id / 10}, "chain_id": 6}, [0.6, 0.7]),
        ({"init": lambda i: {"pi": i / 10}, "chain_id": [7, 3]}, [0.7, 0.3]),
        ({"init": lambda i, /, scale=10: {"pi": i / scale}}, [0.1, 0.2]),
        ({"init": lambda pi=0.4: {"pi": pi}}, [0.4, 0.4]),
        ({"init": {"pi": 0.2}, "chain_id": 6, "chains": 1}, [0.2]),
        ({"init_r": 1e-9}, [0.5, 0.5]),
    ],
)
def test_init_sets_initial_values(coin_model, options, expected_inits):
    fit = coin_model.sampling(COIN_DATA, iter=2, algorithm="Fixed_param", **{"chains": 2} | options)
    np.testing.assert_allclose(fit["pi"], expected_inits)


def test_control_is_passed_to_sampler(coin_model_per_engine):
    control = {"stepsize": 0.001, "adapt_engaged": False, "max_treedepth": 2, "metric": "unit_e"}
    fit, warning_messages = capture_warnings(
        coin_model_per_engine.sampling, COIN_DATA, control=control, seed=1
    )
    chain = fit.get_sampler_params()[0]
    assert (chain["stepsize__"] == 0.001).all() and chain["treedepth__"].max() == 2
    assert any(
        f"{fit.get_num_max_treedepth():,} of 4,000" in message for message in warning_messages
    )


def test_adaptation_settings_change_step_size(coin_model):
    def get_step_size(**control):
        fit = coin_model.sampling(COIN_DATA, seed=1, control=control)
        return fit.get_sampler_params()[0]["stepsize__"][0]

    default_step_size = get_step_size()
    assert get_step_size(adapt_delta=0.99, metric="dense_e") < default_step_size
    step_sizes = {
        default_step_size,
        get_step_size(adapt_init_buffer=10),
        get_step_size(adapt_term_buffer=10),
        get_step_size(adapt_window=10),
    }
    assert len(step_sizes) == 4


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"warmup": 2000}, "warmup=2000.*iter=2000"),
        ({"thin": 0}, "thin=0.*from 1"),
        ({"seed": -1}, "seed=-1.*from 0"),
        ({"seed": 2**32}, "seed=4294967296"),
        ({"chains": True}, "chains=True"),
        ({"chains": 10**6}, "chains.*1,000"),
        ({"iter": 10.5}, "iter=10.5"),
        ({"iter": 1e12}, "iter.*100,000,000"),
        ({"iter": 1e8, "chains": 1000}, "memory"),
        ({"cores": 0}, "cores=0"),
        ({"algorithm": "HMC"}, "NUTS, Fixed_param"),
        ({"control": {"adapt_delta": 1.5}}, "adapt_delta=1.5.*below 1"),
        ({"control": {"adapt_detla": 0.9}}, "Did you mean 'adapt_delta'"),
        ({"control": {"adapt_gamma": 0.1}}, "adapt_gamma.*cannot pass"),
        ({"init": {"py": 0.5}}, "'py'.*pi"),
        ({"init": {"pi": 1.5}}, "1.5"),
        ({"init": {"pi": [0.1, 0.2]}}, "pi"),
        ({"init": [{"pi": 0.5}] * 6}, "6 dicts for 4 chains"),
        ({"init": lambda a, b: {}}, "the chain's id alone"),
        ({"init": {"pi": 0.5}, "init_r": 1}, "not both"),
        ({"seed": 10**5000}, "5001 digits"),
        ({"init_r": 10**400}, "finite"),
        ({"init": 0.5}, "init_r"),
        ({"pars": "Pi"}, "Did you mean 'pi'"),
        ({"pars": "pi[2]"}, "scalar"),
    ],
)
def test_invalid_setting_error_names_argument(coin_model, options, pattern):
    with pytest.raises(SettingsError, match=pattern):
        coin_model.sampling(COIN_DATA, **options)


def test_narrow_posterior_far_from_zero_keeps_precision(failure_modes_model):
    fit = failure_modes_model.sampling(h.DISTANT_MODE, seed=1, init={"x": 1e6})
    assert check_mcmc_distance("", fit["x"], stats.norm(1e6, 0.01)).ok
    assert "1000000.00" in str(fit)


@pytest.mark.parametrize(
    ("data", "pattern"),
    [
        (h.ZERO_DENSITY_DATA, "negative infinity"),
        (h.ALWAYS_REJECTS_DATA, "never starts\n  in failure_modes.stan, line 21"),
    ],
)
def test_initialization_error_includes_stan_message_once(failure_modes_model, data, pattern):
    with pytest.raises(SamplingError) as caught:
        failure_modes_model.sampling(data)
    assert str(caught.value).count(pattern) == 1 and len(str(caught.value)) < 400


def test_chain_that_fails_to_initialize_is_dropped_with_warning(failure_modes_model):
    init = [{"x": x} for x in (0, 99, 0, 0)]
    fit, (message,) = capture_warnings(
        failure_modes_model.sampling, h.REJECTS_TAILS_DATA, init=init, seed=1
    )
    assert "Chain 2 failed" in message and "too far out" in message
    assert list(fit.idata.posterior.chain) == [1, 3, 4] and not fit.diagnose().ok


def test_rejected_generated_quantities_are_counted_once(failure_modes_model):
    fit, (message,) = capture_warnings(failure_modes_model.sampling, h.FAILING_GQ_DATA, seed=1)
    failed = fit["x"] > 1
    assert f"failed on {failed.sum()} draws" in message and "x is above one" in message
    assert np.array_equal(np.isnan(fit["sign"]), failed)


@pytest.mark.parametrize(
    ("data", "text"), [(h.PRINT_DATA, "x is "), (h.PRINT_ROW_DATA, "1 2 3 4 5 6")]
)
def test_print_output_is_truncated_at_200_lines(failure_modes_model, capsys, data, text):
    failure_modes_model.sampling(data, seed=1)
    *printed_lines, last_line = capsys.readouterr().out.splitlines()
    assert len(printed_lines) == 200 and all(text in line for line in printed_lines)
    assert "more lines" in last_line


def test_converged_run_has_no_output_or_warnings(coin_model_per_engine, capfd):
    call_ignoring_warnings(coin_model_per_engine.sampling, COIN_DATA, iter=20)
    _, warning_messages = capture_warnings(coin_model_per_engine.sampling, COIN_DATA, seed=1)
    assert (warning_messages, *capfd.readouterr()) == ([], "", "")


def test_warnings_are_attributed_to_caller(coin_model_per_engine):
    with pytest.warns(SamplingWarning) as caught:
        coin_model_per_engine.sampling(COIN_DATA, iter=100, seed=1)
    assert {warning.filename for warning in caught} == {__file__}


def test_allow_optimizations_sets_stanc_flag_and_defaults_to_false(coin_model):
    optimised = stan_model(model_path("beta_binomial"), allow_optimizations=True)
    expected = coin_model.log_prob({"pi": 0.3}, COIN_DATA).value
    assert optimised.log_prob({"pi": 0.3}, COIN_DATA).value == pytest.approx(expected)
    reused_program = stan(fit=optimised.sampling(COIN_DATA), data=COIN_DATA).record.program
    for program, has_flag in [
        (optimised.program, True),
        (reused_program, True),
        (coin_model.program, False),
    ]:
        with open_run(program, {}) as run:
            assert (b"--O1" in run.executable.read_bytes()) == has_flag  # stanc records its flags


@pytest.mark.parametrize(
    "data", [h.MEAN_SIZE_MISMATCH_DATA, h.ROW_COUNT_MISMATCH_DATA, h.SCALE_SIZE_MISMATCH_DATA]
)
def test_size_mismatch_is_reported(failure_modes_model, data):
    try:
        _, (message,) = capture_warnings(
            failure_modes_model.sampling, data, iter=2, algorithm="Fixed_param"
        )
    except SamplingError as error:
        message = str(error)
    assert "disagree" in message or "must match in size" in message


def test_improper_posterior_raises_sampling_error(failure_modes_model):
    with pytest.raises(SamplingError, match="Posterior is improper"):
        failure_modes_model.sampling(h.IMPROPER, seed=1)


def test_print_output_resembling_stan_messages_is_shown_by_every_method(
    failure_modes_model, capsys
):
    fit, warning_messages = capture_warnings(
        failure_modes_model.sampling, h.STAN_LIKE_PRINT_DATA, chains=1, seed=1
    )
    assert (capsys.readouterr().out.splitlines(), warning_messages) == (h.STAN_LIKE_LINES, [])
    for call in (
        lambda: failure_modes_model.optimizing(h.STAN_LIKE_PRINT_DATA),
        lambda: failure_modes_model.gqs(fit, h.STAN_LIKE_PRINT_DATA),
        lambda: failure_modes_model.log_prob({"x": 1}, h.STAN_LIKE_PRINT_DATA),
    ):
        assert not capture_warnings(call)[1]
        assert capsys.readouterr().out.splitlines() == h.STAN_LIKE_LINES


@pytest.mark.parametrize(
    ("options", "pattern"),
    [({"iter": 1e8}, "GB of memory"), ({"iter": 1e6, "pars": "imag[501]"}, "has size")],
)
def test_runtime_sizes_are_validated_before_sampling(shapes_model, options, pattern):
    with pytest.raises(SettingsError, match=pattern):
        shapes_model.sampling({"N": 500, "C": 1}, chains=1, **options)
