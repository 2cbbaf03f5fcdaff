"""read_stan_csv, on CmdStan's files and on ones laid out as rstan and older Stans wrote them."""

import subprocess

import numpy as np
import pytest

from pystanbook import DataError, read_stan_csv
from pystanbook.engine.cmdstan.run import open_run
from tests.helpers import assert_same_draws, capture_warnings

RSTAN_CONFIG = (
    "iter=1100 warmup=100 save_warmup=1 thin=1 seed=7 chain_id={} adapt_engaged=1 adapt_delta=0.9"
)
RSTAN_CONFIG += " max_treedepth=12 sampler_t=NUTS(diag_e)"
OLD_CMDSTAN_CONFIG = (
    "model=m_model method=sample num_samples=1000 num_warmup=100 save_warmup=1 thin=1 id={}"
)
OLD_CMDSTAN_CONFIG += " engaged=1 algorithm=hmc"
NUTS_COLUMNS = ["accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__"]


def run_executable(model, output_directory, arguments):
    with open_run(model.program, {}) as run:
        command = [run.executable, *f"random seed=1 output sig_figs=17 {arguments}".split()]
        subprocess.run(command, cwd=output_directory, check=True, capture_output=True)


@pytest.fixture
def csv_paths(containers_model, tmp_path):
    for i in (1, 2, 3):
        counts = "num_samples=100 num_warmup=100 save_warmup=1"
        run_executable(containers_model, tmp_path, f"file=out_{i}.csv id={i} sample {counts}")
    return sorted(tmp_path.glob("out_*.csv"))


def import_synthetic_files(
    output_directory, settings, columns, *, chain_offset=0, divergence_count=0, separator="="
):
    """Write and import four chains of independent normal `imag` and `z`, with 100 warmup rows."""
    rng = np.random.default_rng(1)
    for chain in range(1, 5):
        table = {"lp__": rng.normal(size=1100), **{name: np.ones(1100) for name in columns}}
        table |= {"imag": rng.normal(chain_offset * chain, size=1100), "z.1": rng.normal(size=1100)}
        for name in columns:
            if "divergent" in name:
                table[name] = np.arange(1100) >= 1100 - divergence_count
            elif name == "energy__":
                table[name] = rng.normal(size=1100)
        rows = [",".join(map(str, row)) for row in np.column_stack(list(table.values()))]
        lines = [f"# {pair.replace('=', separator)}" for pair in settings.format(chain).split()]
        lines += [",".join(table), *rows[:100], "# Adaptation terminated", *rows[100:]]
        lines += ["#  Elapsed Time: 1.5 seconds (Warm-up)", "#      2.5 seconds (Sampling)", ""]
        (output_directory / f"{chain}.csv").write_text("\n".join(lines))
    return read_stan_csv(output_directory / "*.csv")


def test_rstan_files_give_draws_and_settings(tmp_path):
    fit = import_synthetic_files(tmp_path, RSTAN_CONFIG, [*NUTS_COLUMNS, "divergent__", "energy__"])
    assert fit.flat_names == ["imag", "z[1]", "lp__"] and fit.diagnose().ok
    assert (fit.get_seed(), fit.as_array(inc_warmup=True).shape) == (7, (1100, 4, 3))
    assert fit.record.settings.max_treedepth == 12 and fit.get_elapsed_time().iloc[0, 1] == 2.5


@pytest.mark.parametrize(
    ("columns", "options", "topics"),
    [
        (
            [*NUTS_COLUMNS, "n_divergent__"],
            {"chain_offset": 5, "divergence_count": 25},
            {"modes", "unchecked"},
        ),
        (NUTS_COLUMNS, {}, {"unchecked"}),
        (["accept_stat__", "stepsize__", "int_time__"], {"chain_offset": 1}, {"rhat", "unchecked"}),
    ],
    ids=["2.3", "older", "static"],
)
def test_missing_sampler_columns_are_reported_as_unchecked(tmp_path, columns, options, topics):
    diagnosis = import_synthetic_files(
        tmp_path, OLD_CMDSTAN_CONFIG, columns, separator=" = ", **options
    ).diagnose()
    assert topics <= {finding.topic for finding in diagnosis.findings}
    assert diagnosis.divergences == 4 * options.get("divergence_count", 0)


@pytest.mark.stan
def test_cmdstan_files_give_same_fit_as_sampling(csv_paths, containers_fit, monkeypatch):
    monkeypatch.setenv("HOME", str(csv_paths[0].parent))
    fit = read_stan_csv("~/out_*.csv")
    assert np.array_equal(fit.as_array(None, True), containers_fit.as_array(None, True))
    assert fit.flat_names == containers_fit.flat_names and fit.get_seed() == 1
    csv_paths[0].write_text(csv_paths[0].read_text(), "utf-8-sig", newline="\r\n")
    assert_same_draws(read_stan_csv(csv_paths), fit)


@pytest.mark.stan
def test_finished_file_with_missing_short_or_extra_row_is_rejected(csv_paths):
    lines = csv_paths[0].read_text().splitlines(keepends=True)
    for damaged in ([], [lines[-20].partition(",")[2]], lines[-20:-18]):
        csv_paths[0].write_text("".join([*lines[:-20], *damaged, *lines[-19:]]))
        with pytest.raises(DataError, match=r"out_1\.csv is cut short or damaged"):
            read_stan_csv(csv_paths)


@pytest.mark.stan
@pytest.mark.parametrize(
    ("draw_count", "shape", "expected_text"),
    [(90, (3, 90), "cut to 90"), (5, (2, 100), "left out"), (-50, (2, 100), "left out")],
)
def test_unfinished_chain_is_truncated_or_dropped_with_warning(
    csv_paths, containers_fit, draw_count, shape, expected_text
):
    rows = [line for line in csv_paths[2].read_text().splitlines() if line[0] != "#"]
    text = csv_paths[2].read_text()
    csv_paths[2].write_text(
        text[: text.index(rows[101 + draw_count]) + 30]
    )  # in the middle of a row
    fit, (message,) = capture_warnings(read_stan_csv, csv_paths)
    assert (
        "Chain 3 did not finish" in message and expected_text in message and not fit.diagnose().ok
    )
    assert np.array_equal(fit.as_array(), containers_fit.as_array()[: shape[1], : shape[0]])


@pytest.mark.stan
def test_advi_file_is_read_and_optimize_file_is_rejected(containers_model, tmp_path):
    run_executable(containers_model, tmp_path, "file=advi.csv variational output_samples=50")
    fit = read_stan_csv(tmp_path / "advi.csv")
    assert np.array_equal(
        fit["v"], capture_warnings(containers_model.vb, seed=1, output_samples=50)[0]["v"]
    )
    assert "meanfield" in str(fit) and not fit.diagnose().ok
    run_executable(containers_model, tmp_path, "file=mode.csv optimize")
    with pytest.raises(DataError, match="optimize method"):
        read_stan_csv(tmp_path / "mode.csv")
