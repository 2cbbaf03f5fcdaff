"""Chains, labels and divergences are correct or absent after any operation on a fit's draws."""

import os
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import pystanbook as ps
from pystanbook.draws.containers import Draws, RunOutput
from pystanbook.draws.input_conversion import as_draws
from pystanbook.draws.labels import Labelling
from tests.helpers import DATA_DIRECTORY

CHAIN_LENGTH = 24
CENTRES = np.array([-20, 20, -20, 20])[:, None, None]
THETA = CENTRES + np.random.default_rng(1).normal(size=(4, CHAIN_LENGTH, 3))
DIVERGENT = np.random.default_rng(2).random((4, CHAIN_LENGTH)) < 0.3
LABELLING = Labelling({"k": ["c", "a", "b"]}, {"t": ["k"]})
DRAWS = Draws({"t": THETA}, {"divergent__": DIVERGENT}, (1, 2, 3, 4), LABELLING)
RECORD = ps.load_fit(DATA_DIRECTORY / "format-2.nc").record
FIT = ps.StanFit(replace(RECORD, program=None, data={}, output=RunOutput(DRAWS)))
PROPERTY_SETTINGS = settings(
    max_examples=int(os.environ.get("TRACKING_EXAMPLES", 150)), phases=[Phase.generate]
)


def compute_split_rhat(chains):
    half = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :half], chains[:, -half:]])
    ratio = halves.mean(axis=1).var(ddof=1) / halves.var(axis=1, ddof=1).mean()
    return np.sqrt((half - 1) / half + ratio)


def make_permutation(size):
    return np.random.default_rng(size).permutation(size)


def make_in_place_operation(operation):
    def apply_in_place(values):
        operation(values)
        return values

    return apply_in_place


# Each operation reorders or selects rows, so it also applies to the rows' draw indices.
ARRAY_ROW_OPERATIONS = [
    lambda x: x[::-1],
    lambda x: x[::2],
    lambda x: x[len(x) // 4 :],
    lambda x: x[make_permutation(len(x))],
    lambda x: x.take(make_permutation(len(x)), axis=0),
    lambda x: np.roll(x, 5, axis=0),
    lambda x: x.T.copy().T,
    lambda x: pickle.loads(pickle.dumps(x)),
    make_in_place_operation(lambda x: np.random.default_rng(3).shuffle(x)),
    make_in_place_operation(lambda x: np.copyto(x, x[::-1].copy())),
    make_in_place_operation(lambda x: x.__setitem__(..., x[make_permutation(len(x))])),
    make_in_place_operation(lambda x: np.asarray(x).__setitem__(..., np.roll(x, 7, axis=0))),
    make_in_place_operation(lambda x: np.positive(x[make_permutation(len(x))], out=x)),
    make_in_place_operation(lambda x: np.positive(np.asarray(x)[::-1].copy(), out=x[:])),
]
ARRAY_FUNCTIONS = [
    lambda x: 2 * x + 1,
    lambda x: x - np.median(x, axis=0),
    lambda x: x.round(3),
    lambda x: x.astype(float),
    lambda x: np.where(x > 0, x, 2 * x),
    lambda x: x.sum(axis=1, keepdims=True),
    lambda x: x.mean(axis=1)[:, None] + x,
    lambda x: x @ np.ones((x.shape[1], 1)),
    lambda x: x[:, ::-1],
    lambda x: np.partition(x, 0, axis=1),
    make_in_place_operation(lambda x: x.sort(axis=1)),
    make_in_place_operation(lambda x: x.partition(0, axis=1)),
    make_in_place_operation(lambda x: np.multiply(x[:, 0], 3, out=x[:, 0])),
    make_in_place_operation(lambda x: x.__iadd__(1)),
]
FRAME_ROW_OPERATIONS = [
    lambda x: x.iloc[::-1],
    lambda x: x.iloc[::2],
    lambda x: x.iloc[len(x) // 4 :],
    lambda x: x.sample(frac=1, random_state=1),
    lambda x: x.sample(frac=1, random_state=2, ignore_index=True),
    lambda x: x.reset_index(drop=True),
    lambda x: x.iloc[make_permutation(len(x))].set_axis(x.index),
    lambda x: x.apply(lambda column: np.roll(column, 5)),
    lambda x: pickle.loads(pickle.dumps(x)),
    make_in_place_operation(
        lambda x: x.iloc.__setitem__(slice(None), x.to_numpy()[make_permutation(len(x))])
    ),
]
FRAME_FUNCTIONS = [
    lambda x: 2 * x + 1,
    lambda x: -x,
    lambda x: np.sin(x),
    lambda x: x**2,
    lambda x: x.round(3),
    lambda x: x.assign(total=x.sum(axis=1)),
    lambda x: x.iloc[:, [0, 1]],
]
NEW_COLUMN_FUNCTIONS = [
    lambda x: (x.iloc[:, 0] / x.iloc[:, 1]).to_frame("ratio"),
    lambda x: x.assign(ratio=x.iloc[:, 0] / x.iloc[:, 1]),
    lambda x: x.add_prefix("new_"),
    lambda x: np.cbrt(x.iloc[:, [1]]).add_prefix("root_"),
]
SORT_FUNCTIONS = [
    np.sort,
    lambda values: np.sort(values)[::-1],
    lambda values: np.sort(np.reshape(values, (4, -1))).ravel(),
]


def apply_operations(values, operations, row_operations):
    """Return the result and, computed independently of the tracking, each row's draw index."""
    draw_indices = np.arange(4.0 * CHAIN_LENGTH)[:, None]
    if isinstance(values, pd.DataFrame):
        draw_indices = pd.DataFrame(draw_indices)
    for operation in operations:
        values = operation(values)
        if operation in row_operations:
            draw_indices = operation(draw_indices)
    return values, np.ravel(draw_indices).astype(int)


def assert_correct_or_rejected(values, draw_indices):
    draws, plain = as_draws(values), np.asarray(values)
    if not draws.has_chains:
        with pytest.raises(ps.DataError, match=r"\(chain, draw\) array"):
            ps.rhat(values)
        if draws.sampler:
            assert np.array_equal(draws.divergent.ravel(), DIVERGENT.ravel()[draw_indices])
        return
    order = draw_indices.argsort()
    rows = order.reshape(len(set(draw_indices // CHAIN_LENGTH)), -1)
    assert np.array_equal(draws.divergent, DIVERGENT.ravel()[draw_indices[rows]])
    if rows.shape[1] >= 4:
        expected = [compute_split_rhat(column[rows]) for column in plain.T]
        assert sorted(ps.rhat(values)) == pytest.approx(sorted(expected))
    if isinstance(values, np.ndarray):
        for label, column in draws.to_quantities():
            if label.startswith("t["):
                assert np.array_equal(column.ravel(), np.asarray(FIT[label])[draw_indices[order]])


@PROPERTY_SETTINGS
@given(st.lists(st.sampled_from(ARRAY_ROW_OPERATIONS + ARRAY_FUNCTIONS), max_size=4))
def test_numpy_operations_leave_rhat_correct_or_rejected(operations):
    assert_correct_or_rejected(*apply_operations(FIT["t"], operations, ARRAY_ROW_OPERATIONS))


@PROPERTY_SETTINGS
@given(st.lists(st.sampled_from(FRAME_ROW_OPERATIONS + FRAME_FUNCTIONS), max_size=4))
def test_pandas_operations_leave_rhat_correct_or_rejected(operations):
    assert_correct_or_rejected(
        *apply_operations(FIT.as_data_frame(), operations, FRAME_ROW_OPERATIONS)
    )


@PROPERTY_SETTINGS
@given(
    st.lists(st.sampled_from(FRAME_FUNCTIONS), max_size=2),
    st.sampled_from(NEW_COLUMN_FUNCTIONS),
    st.sampled_from([slice(None), slice(None, None, -1), slice(None, None, 2)]),
    st.sampled_from(SORT_FUNCTIONS),
)
def test_new_column_keeps_its_chains_until_it_is_sorted(functions, add_column, rows, sort_values):
    frame, draw_indices = apply_operations(FIT.as_data_frame(), [*functions, add_column], [])
    if not as_draws(frame).has_chains:
        assert functions, "only recomputing every original column may lose the chains"
        return
    frame = frame.iloc[rows]
    assert_correct_or_rejected(frame, draw_indices[rows])
    name = frame.columns[-1]
    with pytest.raises(ps.DataError, match="values were replaced"):
        ps.rhat(frame.assign(**{name: sort_values(frame[name].to_numpy())}))


@PROPERTY_SETTINGS
@given(st.lists(st.sampled_from(FRAME_ROW_OPERATIONS), max_size=1))
def test_renamed_columns_leave_rhat_correct_or_rejected(operations):
    frame = FIT.as_data_frame().add_prefix("new_")
    assert_correct_or_rejected(*apply_operations(frame, operations, FRAME_ROW_OPERATIONS))


def test_sorted_series_is_rejected():
    frame = FIT.as_data_frame()
    ratio = frame["t[a]"] / frame["t[b]"]
    for series in (ratio, ratio.sample(frac=1, random_state=1)):
        assert ps.rhat(series).item() == pytest.approx(
            compute_split_rhat(THETA[..., 1] / THETA[..., 2])
        )
        with pytest.raises(ps.DataError, match="values were replaced"):
            ps.rhat(series.to_frame("ratio").apply(np.sort))


def test_monotonic_new_columns_that_follow_the_index_keep_the_chains():
    frame = FIT.as_data_frame().assign(
        ratio=lambda frame: frame["t[a]"] / frame["t[b]"],
        growth=lambda frame: np.exp(frame["t[a]"]),
        is_positive=lambda frame: frame["t[a]"] > 0,
        counter=range(4 * CHAIN_LENGTH),
        chain_counter=np.tile(range(CHAIN_LENGTH), 4),
    )
    expected = ps.rhat(frame)
    assert expected["growth"] == pytest.approx(compute_split_rhat(np.exp(THETA[..., 1])))
    assert ps.rhat(frame.sort_values("ratio")).equals(expected)
    assert ps.rhat(frame["growth"].sort_values()).item() == expected["growth"]


@pytest.mark.parametrize("shape", [(200, 500), (4, 1000), (8, 8)])
def test_unlabelled_wide_matrix_is_rejected(shape):
    values = np.random.default_rng(1).normal(size=shape)
    for matrix in (values, values.tolist()):
        with pytest.raises(ps.DataError, match="which axis"):
            ps.rhat(matrix)
    assert ps.rhat({"x": values}).item() == pytest.approx(compute_split_rhat(values))


def test_functions_of_each_draw_keep_the_chains():
    t, frame = FIT["t"], FIT.as_data_frame()
    total = t.sum(axis=1)
    inputs = [total, total.round(9), total.astype(float), np.where(total > 0, total, total)]
    for form in (*inputs, frame.sum(axis=1), {"x": THETA.sum(axis=2)}):
        assert ps.rhat(form).item() == pytest.approx(compute_split_rhat(THETA.sum(axis=2)))
    assert list(ps.rhat(frame**2)) == pytest.approx(list(ps.rhat({"t": THETA**2})))
    assert ps.rhat(THETA[0, :, 0][None]).item() == pytest.approx(
        compute_split_rhat(THETA[:1, :, 0])
    )


@pytest.mark.parametrize(
    "function",
    [
        ps.rhat,
        ps.monitor,
        ps.neff_ratio,
        ps.diagnose,
        ps.mcmc_rhat,
        ps.mcmc_acf,
        ps.mcmc_dens_overlay,
    ],
)
def test_draws_without_chains_are_refused(function):
    t, frame = FIT["t"], FIT.as_data_frame()
    inputs = [t @ np.ones(3), pickle.loads(pickle.dumps(t)), t[5:, 0], t[:, 0] + t[::-1, 1]]
    for form in (*inputs, frame.sample(frac=1, ignore_index=True), {"a": t, "b": np.sort(t, 0)}):
        with pytest.raises(ps.DataError, match=r"\(chain, draw\) array"):
            function(form)
        assert ps.summary(form)[["se_mean", "n_eff", "Rhat"]].isna().all(axis=None)


def test_reindexed_frame_has_no_divergence_markers():
    frame = FIT.as_data_frame().sort_values("t[a]").reset_index(drop=True)
    assert len(ps.mcmc_scatter(frame).lines) == 1


def test_modified_matrices_lose_their_labels():
    matrix = FIT.as_matrix()
    partitioned = np.partition(matrix, 1, axis=1)
    matrix[:] = np.exp(matrix)
    for form in (partitioned, matrix, FIT["t[a]"][:, None] + FIT["t"]):
        table = ps.tidy(form)
        assert list(table["term"]) == ["x[1]", "x[2]", "x[3]"]
        assert list(table["estimate"]) == pytest.approx(list(np.median(form, axis=0)))


def test_true_values_are_matched_by_label():
    by_level = pd.Series({"a": 1.0, "b": 2.0, "c": 3.0})
    by_label = by_level.rename("t[{}]".format)
    for true in (by_label, by_label.to_frame().T, {"t": by_level}):
        marker_positions = {
            ax.get_xlabel(): ax.lines[0].get_xdata()[0]
            for ax in ps.mcmc_recover_hist(FIT, true, "t")
        }
        assert marker_positions == by_label.to_dict()


def test_series_in_different_orders_are_refused():
    y, yrep = pd.Series([1.0, 2.0, 3.0]), THETA[0]
    for plot in (ps.ppc_intervals, ps.ppc_stat_grouped):
        with pytest.raises(ps.DataError, match="different orders"):
            plot(y, yrep, y[::-1])


def test_empty_variable_keeps_the_chains():
    t = FIT["t"]
    assert ps.rhat({"t": t, "empty": t[:, :0]}).equals(ps.rhat(FIT))


@pytest.mark.parametrize("chain_count", [1, 4])
def test_stated_chains_of_a_fit_and_of_a_plain_array_can_be_mixed(chain_count):
    plain = THETA[:chain_count, :, 1]
    tracked = FIT["t[1]"][: plain.size].reshape(plain.shape)
    expected = [compute_split_rhat(THETA[:chain_count, :, 0]), compute_split_rhat(plain)]
    np.testing.assert_allclose(ps.rhat({"tracked": tracked, "plain": plain}), expected)
