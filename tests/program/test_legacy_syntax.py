"""A legacy program keeps its Stan 2.32 semantics, or is rejected with the cause."""

import numpy as np
import pytest

from pystanbook import DataError, ProgramError, load_fit, stan, stan_model, stanc
from pystanbook.program.legacy_syntax import edits
from tests.helpers import PROGRAMS_DIRECTORY, assert_mean, assert_same_draws

pytestmark = pytest.mark.stan
DATA = {"a": [-3], "offset": 5, "lower": 20, "design_matrix": [[0.5, 0]]}


@pytest.fixture(scope="module")
def legacy_model():
    return stan_model(PROGRAMS_DIRECTORY / "old_meanings.stan")


@pytest.fixture(scope="module")
def legacy_fit(legacy_model):
    return legacy_model.sampling(DATA, seed=1, init={"upper": 1}, control={"adapt_delta": 0.95})


def test_rewrite_preserves_types_and_values(legacy_fit):
    expected = {"half": 1.5, "halves[1]": 1.5, "chosen": 1.5, "whole": 1, "jacobian": 3, "own": 7}
    expected |= {"array": 2 * np.log(0.5), "direct": -2, "share": 0.5 + np.log(0.5), "nonzero": 2}
    assert {name: legacy_fit[name][0] for name in expected} == pytest.approx(expected)


def test_variable_named_imag_is_real(legacy_fit):
    assert (legacy_fit["imag"] == 7).all() and legacy_fit["imag"].dtype == float
    assert "" not in list(legacy_fit)


def test_rewritten_densities_and_reserved_names_work_in_every_method(
    legacy_model, legacy_fit, tmp_path
):
    assert_mean(legacy_fit, "multiplier[2]", 5)
    assert_mean(legacy_fit, "upper", 6 / 3)  # Gamma(1 + 2 + 3, 2 + 1)
    assert legacy_model.optimizing(DATA, seed=1).par["upper"] == pytest.approx(5 / 3, abs=1e-3)
    assert (legacy_model.gqs(legacy_fit, DATA)["jacobian"] == 3).all()
    with pytest.raises(DataError, match="lower is -1"):
        legacy_model.sampling(DATA | {"lower": -1})
    legacy_fit.save(tmp_path / "fit.nc")
    options = {"seed": 1, "init": {"upper": 1}, "control": {"adapt_delta": 0.95}}
    assert_same_draws(stan(fit=load_fit(tmp_path / "fit.nc"), data=DATA, **options), legacy_fit)


@pytest.mark.parametrize(
    ("code", "rewritten"),
    [
        ("data { real design_matrix[3, 2]; }", "array[3, 2] real design_matrix;"),
        (
            "model { target += normal_cdf(1, 0, 1) + normal_lpdf(1 | 0, 1); }",
            "normal_cdf(1 | 0, 1)",
        ),
        ("data { real x; } model { if (x) target += 1; }", "if (x != 0.0)"),
        ("data { real x; } model { while (x && 1) break; }", "(x != 0.0) && 1"),
        ("data { real tuple; real tuple_; }", "real my_tuple_;"),
        ("data { int array[2]; array[array[1]] int b; }", "array[array_[1]] int b;"),
        ("model { real a = 1, lower = 2; lower = lower < a; }", "lower_ = lower_ < a;"),
        ("data { real x[1]; } model { target += fabs(x[1]); }", "target += abs(x[1]);"),
        ('model { real y[1]; print("offset fabs(1)"); } // lower', '"offset fabs(1)"'),
    ],
)
def test_rewrite_changes_only_legacy_syntax(code, rewritten):
    assert rewritten in stanc(model_code=code).code


@pytest.mark.parametrize("name", ["exponential_log", "normal_log", "gamma_log", "normal_lpdf"])
@pytest.mark.parametrize("declaration", ["real y[2];", "array[2] real y;"])
def test_rewrite_rejects_nonexistent_distribution(name, declaration):
    arguments = "1" if name == "exponential_log" else "1, 1"
    with pytest.raises(ProgramError, match=rf"(?s)line 2.*{name}"):
        stanc(model_code=f"data {{ {declaration} }}\nmodel {{ y ~ {name}({arguments}); }}")


def test_rewrite_error_names_unsupported_function():
    with pytest.raises(ProgramError, match=r"(?s)no equivalent.*gp_exp_quad_cov"):
        stanc(model_code="data { row_vector[2] x[3]; } model { print(cov_exp_quad(x, 1., 1.)); }")


@pytest.mark.parametrize("expression", ["fabs(k[1]) / 2", "if_else(k[1], 1.0, 2) + fabs(k)[1]"])
def test_equivalence_check_detects_changed_type(monkeypatch, expression):
    monkeypatch.setattr(edits, "_build_shims", lambda root: {})  # only Stan 2.32's rewrite
    with pytest.raises(ProgramError, match="would change the meaning"):
        stanc(model_code=f"data {{ int k[1]; }} model {{ target += {expression}; }}")


def test_rewrite_handles_deep_expression():
    code = "data { real x[1]; } model { target += " + " + ".join(["fabs(1)"] * 1500) + "; }"
    assert stanc(model_code=code).code.count("fabs_(") == 1501
