"""stanli returns an ordinary fit, or raises an error that names the unsupported feature."""

import pickle
import signal
import sys
import threading
import time

import numpy as np
import pytest

import pystanbook as ps
from pystanbook import DataError, ProgramError, SamplingError, SettingsError
from pystanbook.cli import main
from pystanbook.engine.stanli import _ConsoleCapture
from tests import helpers as h

pytestmark = pytest.mark.stan
NORMAL_PROGRAM = "parameters { real a; } model { a ~ normal(0, 1); }"


def sample_program(code, data=None, **options):
    return h.call_ignoring_warnings(
        ps.stan, model_code=code, data=data, **{"engine": "stanli", "seed": 1} | options
    )


def test_fit_matches_cmdstan_layout_and_keeps_engine_when_restored(labelled_fit, tmp_path):
    options = {"data": h.GAUSSIAN_DATA, "seed": 1, "save_warmup": True, **h.LABEL_OPTIONS}
    fit = ps.stan(fit=labelled_fit, engine="stanli", **options)
    assert fit.flat_names == labelled_fit.flat_names and "by stanli" in str(fit)
    assert list(fit.draws.sampler) == list(labelled_fit.draws.sampler) and fit.diagnose().ok
    assert fit.get_elapsed_time().shape == (4, 2) and len(fit.as_array(inc_warmup=True)) == 2000
    assert fit.get_adaptation_info()[0]["inverse_metric"].shape == (3,)
    for i, mean in enumerate(h.GAUSSIAN_MEAN, 1):
        h.assert_mean(fit, f"theta[{h.SCHOOL_NAMES[i - 1]}]", mean)
    fit.save(tmp_path / "fit.nc")
    for restored_fit in (ps.load_fit(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        h.assert_same_draws(ps.stan(fit=restored_fit, **options), fit)
        assert restored_fit.engine == "stanli"


def test_types_shapes_and_legacy_identifiers_match_declarations():
    generated = "int k[2, 3]; matrix[2, 0] none; real upper; upper <- 2 * a; k <- offset;"
    code = f"data {{ int offset[2, 3]; }} {NORMAL_PROGRAM} generated quantities {{ {generated} }}"
    fit = sample_program(code, {"offset": [[1, 2, 3], [4, 5, 6]]}, init={"a": 1e3}, thin=3)
    assert fit["k"].dtype == np.int64 and fit["k"][7].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert fit["none"].shape == (1336, 2, 0) and np.array_equal(fit["upper"], 2 * fit["a"])
    assert sample_program(code, {"offset": np.ones((2, 3))}, pars="k[2,1]").flat_names == [
        "k[2,1]",
        "lp__",
    ]


def test_chains_start_at_init_values():
    control = {"stepsize": 1e-9, "max_treedepth": 1}
    fit = sample_program(NORMAL_PROGRAM, init=lambda i: {"a": i}, iter=1, warmup=0, control=control)
    np.testing.assert_allclose(fit["a"], [1, 2, 3, 4], atol=1e-6)


@pytest.mark.parametrize(
    ("generated", "error", "expected_pattern"),
    [
        ("complex z = a;", ProgramError, r"complex numbers \(z\)"),
        ("tuple(real, int) t = (a, 1);", ProgramError, "tuple"),
        ("print(a);", ProgramError, r"print\(\)"),
        ("real z = get_real(to_complex(a, 1) * to_complex(a, 1));", ProgramError, "get_real"),
        ("vector[2] v = [1, 2]'; vector[3] w = v;", ps.PystanbookError, r"\bw\b"),
        ('if (a > 1) reject("no");', SamplingError, r"failed on \d+ draws"),
        ("real<lower=0> b = a;", SamplingError, "Generated quantities failed"),
        ("real z = [1, 2][a > 0 ? 3 : 1];", SamplingError, "index 3 out of"),
    ],
)
def test_unsupported_or_failed_generated_quantity_raises(generated, error, expected_pattern):
    with pytest.raises(error, match=rf'{expected_pattern}.*engine="cmdstan"'):
        sample_program(f"{NORMAL_PROGRAM} generated quantities {{ {generated} }}")


def test_unsupported_feature_is_named_in_error():
    model = ps.stan_model(
        model_code=f"{NORMAL_PROGRAM} generated quantities {{ real b = a; }}", engine="stanli"
    )
    fit = model.sampling(seed=1)
    two_parameters = "parameters { real a, b; } model { [a, b] ~ normal(0, 1); }"
    for call, expected_pattern in [
        (model.optimizing, "optimizing"),
        (model.vb, "vb"),
        (model.pathfinder, "Pathfinder"),
        (lambda: model.gqs(fit), "gqs"),
        (lambda: model.log_prob({"a": 0}), "log_prob"),
        (fit.get_messages, "get_messages"),
        (lambda: model.sampling(init="pathfinder"), "Pathfinder"),
        (lambda: model.sampling(chain_id=3), "chain_id"),
        (lambda: model.sampling(algorithm="Fixed_param"), "Fixed_param"),
        (lambda: model.sampling(control={"adapt_window": 9}), "adapt_window"),
        (lambda: sample_program(two_parameters, init={"a": 1}), "leave out b"),
        (lambda: sample_program("generated quantities { real a = 1; }"), "without parameters"),
        (lambda: sample_program("parameters { vector[0] a; }"), "all empty"),
        (
            lambda: sample_program(
                f"transformed data {{ int k = to_int(sqrt(5)); }} {NORMAL_PROGRAM}"
            ),
            "to_int",
        ),
        (
            lambda: sample_program('parameters { real a; } model { if (a > 9) fatal_error("x"); }'),
            "Fatal",
        ),
        (
            lambda: ps.stan_model(
                model_code=NORMAL_PROGRAM, engine="stanli", allow_optimizations=True
            ),
            "allow_",
        ),
    ]:
        with pytest.raises(
            (SettingsError, ProgramError), match=f"stanli does not.*{expected_pattern}.*default"
        ):
            call()


def test_unit_vector_is_sampled_or_named_in_error():
    code = "parameters { unit_vector[3] u; }"
    h.assert_mean(sample_program(f"{code} model {{ target += u[1]; }}"), "u[1]", 1 / np.tanh(1) - 1)
    with pytest.raises(SettingsError, match="init=0 starts a unit_vector at the origin"):
        sample_program(code, init=0)
    angle = "transformed parameters { real t = atan2(u[2], u[1]); }"
    generated = """generated quantities {
      real r = von_mises_rng(t, 2); int k = poisson_rng(3);
      array[2] real w; for (i in 1:2) w[i] = k > i ? u[i] : 0;
    }"""
    with pytest.raises(ProgramError, match=r"not support a unit_vector parameter.*cmdstan"):
        sample_program(f"{code} {angle} {generated}")


def test_bad_input_raises_standard_errors(monkeypatch):
    with pytest.raises(DataError, match="n is -1, but must be greater"):
        sample_program(f"data {{ int<lower=0> n; }} {NORMAL_PROGRAM}", {"n": -1})
    with pytest.raises(SamplingError, match="never"):
        sample_program('parameters { real a; } model { reject("never"); }')
    with pytest.raises(SettingsError, match="refused the parameter values"):
        sample_program("parameters { real<lower=0> a; }", init={"a": -1})
    with pytest.raises(SettingsError, match="GB of memory"):
        sample_program(NORMAL_PROGRAM, iter=1e8, chains=1000)
    monkeypatch.setitem(sys.modules, "stanli", None)
    with pytest.raises(ps.ToolchainError, match=r"pystanbook\[stanli\]"):
        sample_program(NORMAL_PROGRAM)
    monkeypatch.setenv("PYSTANBOOK_ENGINE", "stanly")
    with pytest.raises(SettingsError, match=r"PYSTANBOOK_ENGINE.*Did you mean 'stanli'"):
        ps.stan(model_code=NORMAL_PROGRAM)


def test_run_builds_nothing_and_starts_no_worker(isolated_cache, capsys, tmp_path):
    path = tmp_path / "a.stan"
    path.write_text(NORMAL_PROGRAM)
    code = (
        "import psutil; from pystanbook.cli import main\n"
        f"main(['run', {str(path)!r}, '--engine', 'stanli']); print(psutil.Process().children())"
    )
    stdout = h.run_python(code)
    assert "by stanli" in stdout and stdout.endswith("[]\n")
    assert not list(isolated_cache.glob("programs/*"))


def test_reproduce_command_passes(tmp_path):
    assert main(["reproduce", "--engine", "stanli", "--out", str(tmp_path)]) == 0
    assert '"stanli"' in (tmp_path / "results.json").read_text()


def test_interrupt_stops_sampling_and_next_call_works():
    code = (
        "import pystanbook as ps\n"
        f"model = ps.stan_model(model_code={NORMAL_PROGRAM!r}, engine='stanli')\n"
        "print(flush=True)\n"
        "try: model.sampling(iter=1e8, thin=1e6)\n"
        "except KeyboardInterrupt: print(model.sampling()['a'].size)"
    )
    process = h.start_python(code)
    process.stdout.readline()
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "4000\n"


def test_console_capture_reports_progress_and_forwards_other_threads(capsys):
    increments = []
    console = _ConsoleCapture(increments.append)
    thread = threading.Thread(target=print, args=["mine"], kwargs={"file": console})
    thread.start()
    thread.join()
    for iteration in (1, 10):
        print(f"Chain [2] Iteration: {iteration:2} / 20", file=console)
    assert capsys.readouterr().out == "mine\n" and increments == [1, 9]
