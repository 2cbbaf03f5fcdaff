"""Sampling with the metric "auto", on CmdStan."""

import io
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from scipy import linalg
from tqdm import tqdm

import pystanbook as ps
from pystanbook.engine import progress
from pystanbook.engine.cmdstan import run
from pystanbook.errors import SamplingError, SettingsError
from tests import helpers as h

pytestmark = pytest.mark.stan
AUTO = {"metric": "auto"}
SCALES = np.array([0.01, 1, 100])
COVARIANCE = (0.9999 + 0.0001 * np.eye(3)) * np.outer(SCALES, SCALES)
RIDGE_DATA = h.GAUSSIAN_DATA | {"precision": np.linalg.inv(COVARIANCE)}


def sample(model, data, control=None, **options):
    options = {"seed": 1, "chains": 1, "refresh": 0, "control": AUTO | (control or {})} | options
    return h.call_ignoring_warnings(model.sampling, data, **options)


@pytest.fixture(scope="module")
def ridge_fit(gaussian_model):
    return sample(gaussian_model, RIDGE_DATA, chains=3, cores=2)


@pytest.fixture
def runs(monkeypatch):
    """The options of every run of the sampler, other than a probe of the output's size."""
    recorded, call_method = [], run.CmdStanRun.call_method_per_chain

    def record_and_call(self, method, options_by_chain, *args, **options):
        if not options.get("quiet"):
            recorded.extend(options_by_chain.values())
        return call_method(self, method, options_by_chain, *args, **options)

    monkeypatch.setattr(run.CmdStanRun, "call_method_per_chain", record_and_call)
    return recorded


def test_ridge_is_sampled_like_a_standard_normal(ridge_fit):
    assert ridge_fit.diagnose().ok
    for index, mean in enumerate(h.GAUSSIAN_MEAN, 1):
        h.assert_mean(ridge_fit, f"theta[{index}]", mean)
    # The eigenvalues of 3,000 draws' covariance have an sd of about 0.04.
    ratios = linalg.eigvalsh(np.cov(ridge_fit["theta"].T), COVARIANCE)
    np.testing.assert_allclose(ratios, 1, atol=0.25)
    assert ridge_fit.draws.sampler["n_leapfrog__"].mean() < 8  # a diagonal metric needs 100


def test_kept_draws_have_one_step_size_and_the_reported_metric(ridge_fit):
    step_sizes = ridge_fit.draws.sampler["stepsize__"]
    for chain_step_sizes, info in zip(step_sizes, ridge_fit.get_adaptation_info(), strict=True):
        assert set(chain_step_sizes) == {info["step_size"]}
        np.testing.assert_allclose(info["inverse_metric"], COVARIANCE, rtol=0.1)


def test_chain_depends_only_on_seed_and_id(gaussian_model, ridge_fit):
    alone = sample(gaussian_model, RIDGE_DATA, chain_id=3, cores=1)
    theta = ridge_fit.draws.variables["theta"]
    np.testing.assert_array_equal(alone.draws.variables["theta"][0], theta[2])
    assert not np.isin(theta[0], theta[1:]).any()


def test_saved_fit_keeps_each_chains_kind_of_metric(ridge_fit, tmp_path, monkeypatch):
    first, second, third = ridge_fit.record.output.inverse_metrics
    metrics = [first, second.diagonal(), third]
    monkeypatch.setitem(vars(ridge_fit.record.output), "inverse_metrics", metrics)
    ridge_fit.save(tmp_path / "fit.nc")
    loaded = ps.load_fit(tmp_path / "fit.nc")
    h.assert_same_draws(loaded, ridge_fit)
    assert loaded.record.settings.control == AUTO
    for info, expected in zip(loaded.get_adaptation_info(), metrics, strict=True):
        np.testing.assert_array_equal(info["inverse_metric"], expected, strict=True)


def test_every_run_honors_the_settings(gaussian_model, runs):
    control = {"adapt_delta": 0.9, "max_treedepth": 4, "stepsize": 0.001}
    options = {"warmup": 150, "iter": 250, "thin": 7, "chain_id": 10**9, "pars": "y_rep"}
    fit = sample(gaussian_model, RIDGE_DATA, control, **options)
    assert fit["y_rep"].shape == (15, 3)
    assert sum(options["iter_warmup"] + options["iter_sampling"] for options in runs) <= 250
    assert {(options["adapt_delta"], options["max_treedepth"]) for options in runs} == {(0.9, 4)}
    assert runs[0]["step_size"] == 0.001
    assert len({options["chain_ids"][0] for options in runs}) == len(runs) > 2


@pytest.mark.parametrize("options", [{"warmup": 0}, {"warmup": 149}, {"algorithm": "Fixed_param"}])
def test_without_room_for_stages_the_fit_is_the_default(coin_model, options):
    fit_coin = partial(sample, coin_model, h.COIN_DATA, iter=160, **options)
    h.assert_same_draws(fit_coin(), fit_coin({"metric": "diag_e"}))


def test_very_fast_program_has_one_stage(coin_model, runs):
    h.assert_mean(sample(coin_model, h.COIN_DATA), "pi", 11 / 14)
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"save_warmup": True}, "save_warmup=True"),
        ({"control": {"adapt_engaged": False}}, "adapt_engaged=False"),
        ({"control": {"adapt_window": 30}}, "adapt_window"),
        ({"control": {"adapt_init_buffer": 30}}, "adapt_init_buffer"),
        ({"control": {"adapt_term_buffer": 30}}, "adapt_term_buffer"),
    ],
)
def test_conflicting_setting_is_refused(coin_model, options, name):
    with pytest.raises(SettingsError, match=f"{name}.* not allowed with the metric 'auto'"):
        sample(coin_model, h.COIN_DATA, **options)


def test_stanli_refuses_by_name():
    with pytest.raises(SettingsError, match=r"stanli does not support the metric 'auto'.*dense_e"):
        ps.stan(ps.model_path("beta_binomial"), data=h.COIN_DATA, engine="stanli", control=AUTO)


def test_init_selects_the_mode(failure_modes_model):
    fit = sample(failure_modes_model, h.TWO_MODES, chains=2, init=[{"x": -10}, {"x": 10}])
    assert fit.draws.variables["sign"].mean(axis=1).tolist() == [0, 1]


def test_transformed_data_draws_the_same_numbers_as_by_default(failure_modes_model):
    shifts = []
    for metric in ("auto", "diag_e"):
        fit = sample(failure_modes_model, h.RANDOM_DATA, {"metric": metric}, iter=300)
        # lp__ is -(x - shift)^2 / 2, whose linear coefficient is the shift.
        shifts.append(np.polyfit(fit["x"], fit["lp__"], 2)[1])
    assert shifts[0] == pytest.approx(shifts[1]) and abs(shifts[0]) > 0.01


def test_tuples_complex_numbers_and_simplexes_pass_between_stages(shapes_model, runs):
    fit = sample(shapes_model, {"N": 2, "C": 0}, warmup=300, iter=600)
    assert len(runs) > 1 and "point" in runs[-1]["inits"]
    h.assert_mean(fit, "shares[2,3]", 4 / 9)


def test_empty_parameters_need_no_stage(shapes_model, runs):
    assert sample(shapes_model, {"N": 0, "C": 0}, iter=300).draws.shape == (1, 150)
    assert len(runs) == 1


def test_renamed_parameters_pass_between_stages(runs):
    model = ps.stan_model(h.PROGRAMS_DIRECTORY / "old_meanings.stan")
    data = {"a": [1], "offset": 50, "lower": 4, "design_matrix": [[1, 0]]}
    h.assert_mean(sample(model, data), "multiplier[2]", 50)
    assert len(runs) > 1 and "point" in runs[-1]["inits"]


def test_draw_on_a_bound_restarts_with_stans_warmup(runs):
    model = ps.stan_model(h.PROGRAMS_DIRECTORY / "bounds.stan")
    fit = sample(model, None, warmup=200, iter=300)
    assert (fit["x"] == 1e17).all() and fit.draws.shape == (1, 100)
    assert runs[-1]["inits"] == 2 and runs[-1]["iter_warmup"] == 200 - 24


@pytest.mark.parametrize(
    ("data", "reason"), [(h.ALWAYS_REJECTS_DATA, "never starts"), (h.IMPROPER, "improper")]
)
def test_failure_gives_stans_reason(failure_modes_model, data, reason):
    with pytest.raises(SamplingError, match=reason):
        sample(failure_modes_model, data)


def test_chain_that_cannot_start_is_left_out(failure_modes_model):
    fit = sample(failure_modes_model, h.REJECTS_TAILS_DATA, chains=2, init=[{"x": 60}, {"x": 0}])
    assert fit.draws.chain_ids == (2,)
    assert "Chain 1 failed" in fit.record.output.problems[0]


def test_rejections_of_stages_count_as_warmup(failure_modes_model):
    fit = sample(failure_modes_model, h.REJECTS_TAILS_DATA, {"stepsize": 1000}, init={"x": -40})
    (row,) = fit.get_messages().itertuples()
    assert "too far out" in row.message and row.warmup > 0 and row.start == row.sampling == 0


def test_print_output_has_one_limit(failure_modes_model, capsys):
    sample(failure_modes_model, h.PRINT_DATA, iter=300)
    output = "".join(capsys.readouterr())
    assert output.count("x is") == run.MAX_PRINTED_LINES and output.count("not shown") == 1


def test_progress_ends_at_its_total(gaussian_model, monkeypatch):
    bar = tqdm(file=io.StringIO())

    @contextmanager
    def open_bar(title, enabled, total):
        bar.total = total
        yield bar

    monkeypatch.setattr(progress, "create_progress_bar", open_bar)
    sample(gaussian_model, RIDGE_DATA, chains=2, warmup=1000, iter=1100, refresh=7)
    assert bar.n == bar.total == 2200
