"""The conjugate families, against their formulas."""

import numpy as np
import pytest

import pystanbook as ps
from pystanbook import SettingsError


@pytest.mark.parametrize(
    ("table", "mean", "mode", "var"),
    [
        (ps.summarize_beta_binomial(2, 2, 9, 10), 11 / 14, 10 / 12, 33 / (14**2 * 15)),
        (ps.summarize_gamma_poisson(3, 1, 10, 2), 13 / 3, 4, 13 / 9),
        (ps.summarize_normal_normal(0, 1, 2, 5, 4), 2.5, 2.5, 0.5),
    ],
)
def test_posterior_moments_match_formulas(table, mean, mode, var):
    assert list(table.index) == ["prior", "posterior"]
    assert list(table.loc["posterior", ["mean", "mode", "var"]]) == pytest.approx([mean, mode, var])


@pytest.mark.parametrize("arguments", [(0, 2), (2, 2, 11, 10), (2, 2, 9)])
def test_invalid_arguments_are_rejected(arguments):
    with pytest.raises(SettingsError):
        ps.summarize_beta_binomial(*arguments)


@pytest.mark.parametrize(
    ("summarize", "arguments", "mean", "sd"),
    [
        (ps.summarize_beta_binomial, (2, 2, 5_000_000, 10_000_000), 0.5, 0.5 / (1e7 + 5) ** 0.5),
        (ps.summarize_beta_binomial, (np.int8(100), np.int8(100), 99, 198), 0.5, 0.5 / 399**0.5),
        (ps.summarize_gamma_poisson, (1, 1, 10**15 - 1, 10**10 - 1), 1e5, 1e15**0.5 / 1e10),
        (ps.summarize_normal_normal, (0, np.int64(1), np.int64(2), 5, 4), 2.5, 0.5**0.5),
        (ps.summarize_normal_normal, (0, 1e-200, 2e-200, 5, 4), 2.5, 0.5**0.5 * 1e-200),
        (ps.summarize_normal_normal, (0, 1e200, 2, 5, 4), 5, 1),
    ],
)
def test_large_and_integer_arguments_do_not_overflow(summarize, arguments, mean, sd):
    row = summarize(*arguments).loc["posterior"]
    assert (row["mean"], row["sd"]) == pytest.approx((mean, sd), rel=1e-9, abs=0)
