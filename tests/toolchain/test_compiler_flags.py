"""The managed toolchain's compiler flags do not change results."""

import numpy as np
import pytest

from pystanbook import stan_model
from pystanbook.toolchain import compiler_flags
from pystanbook.toolchain.discovery import ensure_toolchain
from tests import helpers

pytestmark = pytest.mark.stan


def test_large_program_has_exact_density_mean_and_mode():
    means = np.arange(compiler_flags.LARGE_PROGRAM_THRESHOLD + 1)
    declarations = "".join(f"real p{i}; " for i in means)
    statements = "".join(f"p{i} ~ normal({i}, 2); " for i in means)
    model = stan_model(model_code=f"parameters {{ {declarations} }} model {{ {statements} }}")
    value, gradient = model.log_prob({f"p{i}": 1 for i in means})
    assert value == pytest.approx(-((1 - means) ** 2).sum() / 8)
    np.testing.assert_allclose(gradient, (means - 1) / 4)
    helpers.assert_mean(model.sampling(seed=1), "p7", 7)
    np.testing.assert_allclose(list(model.optimizing(seed=1).par.values()), means, atol=1e-2)


def test_build_does_not_recompile_cmdstan_objects(coin_model):
    cmdstan = ensure_toolchain().cmdstan
    header_mtime = (cmdstan / f"{compiler_flags.HEADER_OBJECT}.o").stat().st_mtime
    assert all(file.stat().st_mtime < header_mtime for file in cmdstan.glob("src/cmdstan/*.o"))


@pytest.mark.parametrize("file", compiler_flags.UNOPTIMIZED_SYMBOL_PATTERNS)
def test_gradient_method_is_always_optimized(file):
    lines = (ensure_toolchain().cmdstan / file).read_text().splitlines()
    densities = [line for line in lines if "log_prob_impl" in line and line.endswith(":optnone")]
    # Of 16 variants, 4 have autodiff and drop constants, as every gradient does.
    assert len(densities) == {"seldom_run": 8, "no_gradient": 12}[file]
    assert not any("ILb1" in line and "var_value" in line for line in densities)
