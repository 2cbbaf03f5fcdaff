import json
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

from pystanbook import SamplingWarning
from pystanbook.toolchain import cache

ROOT = Path(__file__).parent.parent
DATA_DIRECTORY = ROOT / "tests" / "data"
PROGRAMS_DIRECTORY = DATA_DIRECTORY / "programs"
RSTAN_REFERENCE = json.loads((DATA_DIRECTORY / "shapes.json").read_text())
COIN_DATA = {"Y": 9, "n": 10, "alpha": 2, "beta": 2}
NORMAL_Y = stats.norm.ppf(np.linspace(0.03, 0.97, 25)) + 3
NORMAL_DATA = {"N": len(NORMAL_Y), "y": NORMAL_Y}
GAUSSIAN_MEAN = np.array([1.0, -2.0, 30.0])
GAUSSIAN_COVARIANCE = np.array([[1, 0.6, -1], [0.6, 4, 2], [-1, 2, 9]])
GAUSSIAN_DATA = {
    "K": 3,
    "y": GAUSSIAN_MEAN,
    "precision": np.linalg.inv(GAUSSIAN_COVARIANCE),
    "limit": np.inf,
}
SCHOOL_NAMES = ["St. Paul's", "$5 < x_{ & $6", "a, b [c]"]
LABEL_OPTIONS = {
    "coords": {"school": SCHOOL_NAMES},
    "dims": {"theta": ["school"], "products": ["school", "school"], "y": "school"},
    "posterior_predictive": {"y": "y_rep"},
}
# Data for failure_modes.stan, in which `kind` selects the behaviour.
WELL_BEHAVED_DATA = {"kind": 0}
ZERO_DENSITY_DATA = {"kind": 1}
ALWAYS_REJECTS_DATA = {"kind": 2}
PRINT_DATA = {"kind": 3}
TWO_MODES = {"kind": 4}
DISTANT_MODE = {"kind": 5}
FAILING_GQ_DATA = {"kind": 6}
REJECTS_TAILS_DATA = {"kind": 7}
PRINT_ROW_DATA = {"kind": 8}
SLOW = {"kind": 9}
STAN_LIKE_PRINT_DATA = {"kind": 10}
MEAN_SIZE_MISMATCH_DATA = {"kind": 11}
ROW_COUNT_MISMATCH_DATA = {"kind": 12}
RANDOM_DATA = {"kind": 13}
IMPROPER = {"kind": 14}
SCALE_SIZE_MISMATCH_DATA = {"kind": 15}
LARGE_PRINT_DATA = {"kind": 16}
STAN_LIKE_LINES = [
    "WARNING: x",
    "method = a",
    "1 2 3 4 5",
    "Exception: mine",
    "Iteration: 5 / 10 done",
    "Error in step 3",
]
ECHO_DATA = {
    "N": 2,
    "R": 2,
    "C": 3,
    "i": 9,
    "r": 0.1,
    "ints": [2, 8],
    "v": [1.5, -2.5],
    "one": [5.0],
    "m": [[1, 2, 3], [4, 5, 6]],
    "stack": np.arange(12).reshape(2, 2, 3).tolist(),
    "plain": ([1j, 2 + 3j], [[1, 2, 3], [4, 5, 6]]),
    "K": 0,
    "deep": [],
    "z": [1 + 2j, 3 - 4j],
    "t": [(1, [2, 3]), (4, [5, 6])],
}


def call_ignoring_warnings(function, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SamplingWarning)
        return function(*args, **options)


def capture_warnings(function, *args, **options):
    """Call `function`, and return its result and the message of each SamplingWarning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args, **options)
    return result, [str(record.message) for record in caught if record.category is SamplingWarning]


def assert_same_draws(first, second):
    for first_arrays, second_arrays in [
        (first.draws.variables, second.draws.variables),
        (first.draws.sampler, second.draws.sampler),
    ]:
        assert list(first_arrays) == list(second_arrays)
        for name in first_arrays:
            np.testing.assert_array_equal(first_arrays[name], second_arrays[name], strict=True)


def assert_mean(fit, label, exact):
    """Assert that the posterior mean is within 4.5 Monte Carlo standard errors of `exact`."""
    row = fit.summary(label).iloc[0]
    assert abs(row["mean"] - exact) < 4.5 * row["se_mean"]


def create_cache_with_shared_tools(path):
    """Create a cache that links to the installed tools, which take a minute to install."""
    path.mkdir(0o700)
    (path / "tools").symlink_to(cache.get_cache_directory("tools").resolve())
    return str(path)


def start_python(code, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], **pipes | options)


def run_python(code, **options):
    process = start_python(code, **options)
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.01)
    return result


def list_cache_entries(directory_name):
    return cache.list_entries(cache.get_cache_root() / directory_name)
