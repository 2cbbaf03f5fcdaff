"""Conversion of every supported input `x` to draws."""

import copy
import pickle
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import pystanbook as ps
from pystanbook.draws.containers import Draws, RunOutput
from pystanbook.draws.input_conversion import as_draws
from pystanbook.draws.labels import Labelling
from tests.helpers import DATA_DIRECTORY

MCMC_PLOTS = [
    getattr(ps, name) for name in ps.__all__ if name.startswith("mcmc_") and "recover" not in name
]


@pytest.mark.stan
def test_extracted_draws_give_the_same_results_as_the_fit(containers_fit, echo_model, shapes_model):
    extracted = pickle.loads(pickle.dumps(ps.extract(containers_fit)))
    assert ps.summary(extracted).equals(containers_fit.summary())
    assert ps.summary(containers_fit.extract("v")).equals(containers_fit.summary("v"))
    for plot in MCMC_PLOTS:
        actual, expected = (
            np.ravel(plot(x, ["v[1]", "v[3]"]))[0] for x in (extracted, containers_fit)
        )
        np.testing.assert_equal(
            *([line.get_xydata() for line in ax.lines] for ax in (actual, expected))
        )
        plt.close("all")
    extracted["twice"] = 2 * extracted["lambda"]
    assert ps.rhat(extracted, "twice").item() == ps.rhat(containers_fit, "tp").item()
    extracted["twice"] = extracted["twice"][100:]
    with pytest.raises(ps.DataError, match="shuffled"):
        ps.summary(extracted)
    tuples = shapes_model.sampling({"N": 1, "C": 1}, iter=10, algorithm="Fixed_param")
    assert ps.summary(tuples.extract()).equals(tuples.summary())


@pytest.mark.parametrize("shape", [(4000, 3), (40, 2, 3), (1000, 5000)])
@pytest.mark.parametrize("function", [ps.summary, ps.mcmc_trace])
def test_pooled_draws_are_not_read_as_chains(function, shape):
    with pytest.raises(ps.DataError, match=rf"{shape[0]:,} draws of a .* or {shape[0]:,} chains"):
        function({"mu": np.zeros(shape)})


def test_data_array_can_have_more_chains_than_draws():
    values = xr.DataArray(np.arange(120.0).reshape(4, 30), dims=["draw", "chain"])
    assert ps.acf({"mu": values}, "mu", 1).shape == (30, 2)


RECORD = ps.load_fit(DATA_DIRECTORY / "format-2.nc").record
COORDINATE_NAMES = st.text("ab$<,[]. '012", min_size=1, max_size=3)


@st.composite
def generate_fits(draw):
    """Generate a fit with variables of any rank and dtype, some with coordinates."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    chain_ids = draw(st.sampled_from([(1,), (1, 2), (7, 3, 4)]))
    sample_shape, variables, dims = (len(chain_ids), draw(st.integers(4, 12))), {}, {}
    for name in draw(
        st.lists(
            st.sampled_from(["a", "ab", "draw", "chain", "log_lik", "x"]), min_size=1, unique=True
        )
    ):
        shape = draw(st.lists(st.integers(1, 3), max_size=2))
        values = rng.standard_t(2, (*sample_shape, *shape))
        variables[name] = draw(st.sampled_from([values, values.astype(int), values + 1j / values]))
        if shape and draw(st.booleans()):
            dims[name] = [f"k{size}" for size in shape]
    coords = {
        f"k{n}": draw(st.lists(COORDINATE_NAMES, min_size=n, max_size=n, unique=True))
        for n in (1, 2, 3)
    }
    variables["lp__"] = rng.normal(size=sample_shape)
    sampler = {"divergent__": rng.integers(2, size=sample_shape)}
    draws = Draws(variables, sampler, chain_ids, Labelling(coords, dims))
    return ps.StanFit(replace(RECORD, program=None, data={}, output=RunOutput(draws)))


def iter_exports(fit):
    frame = fit.as_data_frame()
    yield from (fit.idata, fit.extract(), dict(fit.extract()), {k: fit[k] for k in fit})
    yield from (fit.as_array(), fit.as_matrix(), fit.as_matrix().copy(), fit.as_matrix()[::-1])
    yield from (frame, frame.sample(frac=1, random_state=1), frame.assign(model="text"))


@given(generate_fits())
def test_every_export_gives_the_same_summary(fit):
    expected = fit.summary()
    assert expected.index.is_unique
    for form in iter_exports(fit):
        pd.testing.assert_frame_equal(ps.summary(form), expected)
        assert np.array_equal(as_draws(form).divergent, fit.draws.divergent)
        assert as_draws(form).chain_ids == fit.draws.chain_ids


@given(generate_fits())
def test_coordinate_and_numeric_labels_select_the_same_row(fit):
    expected, numeric_labels = fit.summary(), fit.draws.to_quantities().numeric_labels
    for form in (fit, fit.as_data_frame(), fit.as_array()):
        for pars in (expected.index, numeric_labels):
            pd.testing.assert_frame_equal(ps.summary(form, pars[::-1]), expected[::-1])


@given(st.integers(0, 999), st.integers(1, 3), st.integers(4, 30))
def test_external_formats_give_the_same_summary(seed, chains, length):
    values = np.random.default_rng(seed).normal(size=(chains, length, 2, 2))
    expected = ps.summary({"m": values})
    columns = {f"m[{i + 1},{j + 1}]": values[..., i, j].ravel() for j, i in np.ndindex(2, 2)}
    index_columns = {
        "chain": np.arange(chains).repeat(length),
        "draw": np.tile(range(length), chains),
    }
    frame = pd.DataFrame(columns | index_columns)
    external_formats = [
        frame.sample(frac=1, random_state=1).reset_index(drop=True),
        frame.set_index(["chain", "draw"]),
        frame.sort_values("draw").drop(columns="draw").astype({"chain": str}).convert_dtypes(),
        pl.DataFrame(columns | index_columns),
        xr.DataArray(values, dims=["chain", "draw", "i", "j"], name="m").transpose(..., "chain"),
    ]
    for form in external_formats:
        pd.testing.assert_frame_equal(ps.summary(form), expected, rtol=1e-9)
    first, unknown = values[0, :, 0, 0], dict.fromkeys(["se_mean", "n_eff", "Rhat"], np.nan)
    for form in (first, list(first), pd.Series(first), pl.Series(first), {"x": first}):
        assert ps.summary(form).equals(ps.summary(first[None]).assign(**unknown))


@pytest.mark.stan
def test_slices_and_arithmetic_keep_their_chains(labelled_fit):
    fit, theta = labelled_fit, labelled_fit.draws.variables["theta"]
    ratio = ps.summary({"x": theta[..., 0] / theta[..., 2]})
    frame, extracted = fit.as_data_frame(), fit.extract()
    for form in (
        fit["theta[1]"] / fit["theta[3]"],
        extracted["theta"][:, 0] / extracted["theta"][:, 2],
    ):
        assert ps.summary(form).equals(ratio)
    assert ps.summary(frame.assign(x=frame.iloc[:, 0] / frame.iloc[:, 2]), "x").equals(ratio)
    sliced = ps.summary(fit.as_array("theta")[500::2, 1:3, 2])
    assert sliced.index.item() == "theta[a, b [c]]"
    assert np.array_equal(sliced, ps.summary({"x": theta[1:3, 500::2, 2]}))
    total = ps.rhat(extracted | {"x": extracted["theta"].sum(axis=1)}, "x")
    assert total.equals(ps.rhat({"x": theta.sum(axis=2)}))
    mixed = ps.mcmc_scatter({"a": fit["theta[1]"], "b": extracted["theta"][:, 0]}).lines[0]
    assert np.array_equal(*mixed.get_data())
    assert ps.summary(fit["theta"][:, ::-1]).equals(fit.summary("theta"))


@pytest.mark.stan
@pytest.mark.parametrize("function", [ps.rhat, ps.ess_bulk, ps.acf, ps.mcmc_trace, ps.diagnose])
def test_order_dependent_functions_reject_unordered_draws(coin_fit, function):
    frame, extracted = coin_fit.as_data_frame("pi"), coin_fit.extract()["pi"]
    for form in (
        frame[frame["pi"] > 0.5],
        extracted[500:],
        np.sort(extracted),
        {"pi": extracted.cumsum()},
    ):
        with pytest.raises(ps.DataError, match="shuffled or filtered"):
            function(form)
    row = ps.summary(extracted[500:]).iloc[0]
    assert row["mean"] == pytest.approx(extracted[500:].mean()) and np.isnan(row["n_eff"])
    assert sum(bar.get_height() for bar in ps.mcmc_hist(extracted[500:]).patches) == 19_500


@pytest.mark.stan
def test_results_behave_as_plain_arrays_and_frames(labelled_fit, tmp_path):
    for values in (labelled_fit["theta"], labelled_fit.extract()["theta"]):
        scalars = values.mean(), values.std(), np.median(values), np.quantile(values, 0.1)
        assert {type(n) for n in (*scalars, values[0, 0], values[0] @ values[1])} == {np.float64}
        assert repr(values[:2]) == repr(np.array(values[:2]))
    assert ps.summary(copy.deepcopy(labelled_fit.extract())).equals(labelled_fit.summary())
    with pytest.raises(ps.SettingsError, match="leaves nothing"):
        labelled_fit.as_data_frame(regex_pars=".", include=False)
    assert b"pystanbook" not in pickle.dumps(labelled_fit["theta"])
    labelled_fit.as_data_frame().to_parquet(tmp_path / "draws")
    assert ps.summary(pd.read_parquet(tmp_path / "draws")).equals(labelled_fit.summary())


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((3, 50)), "which axis"),
        (pd.DataFrame({"a": ["x"]}), "column of numbers"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns called a"),
        (pd.DataFrame({"chain": 1, "draw": [1, 1], "a": [1, 2]}), "Pivot"),
        (pd.DataFrame({"chain": [1, None], "a": [1, 2]}), "missing value in row 2"),
        ({"a": [1, 2], "b": [1, 2, 3]}, "a has 2 and b has 3"),
        ({"a": [[1, 2], [3]]}, "differ in length"),
        ("pi", "not this str"),
    ],
)
def test_invalid_input_raises_data_error(x, message):
    with pytest.raises(ps.DataError, match=message):
        ps.summary(x)
