"""The benchmark's programs, each with simulated data."""

from pathlib import Path

import numpy as np

PROGRAM_DIRECTORY = Path(__file__).parent / "programs"
TUNED = [
    "scalar",
    "robust_regression",
    "loops",
    "multilevel",
    "mixture",
    "gaussian_process",
    "wide",
]
HELD_OUT = ["time_series", "counts", "varying_slopes", "ordinal"]


def simulate_wide_data(n):
    """Return data for wide.stan, which has 2 n + 3 quantities."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    return {"N": n, "x": x, "y": 1 + 2 * x + rng.normal(size=n)}


def simulate_data(name):
    rng = np.random.default_rng(1)
    n, k, j = 1000, 5, 40
    X, noise = rng.normal(size=(n, k)), rng.normal(size=n)
    x, eta = X[:, 0], X @ rng.normal(0, 0.4, k)
    group = rng.integers(j, size=n)
    effect = rng.normal(0, 0.7, (j, 2))[group]
    age, t = rng.uniform(1, 30, n), np.linspace(-4, 4, 50)
    sizes = {"N": n, "K": k, "J": j, "group": group + 1}
    data_by_program = {
        "scalar": {"Y": 9},
        "robust_regression": {"X": X, "y": eta + rng.standard_t(4, n)},
        "loops": {"x": age, "y": 2.6 - 0.87**age + 0.1 * noise},
        "multilevel": {"x": x, "y": (rng.logistic(size=n) < x + effect[:, 0]).astype(int)},
        "mixture": {"y": noise + rng.choice([-2.5, 2.5], n)},
        "gaussian_process": {"N": 50, "x": t, "y": np.sin(t) + 0.3 * noise[:50]},
        "wide": simulate_wide_data(1500),
        "time_series": {"T": n, "y": noise * np.exp(0.5 * np.sin(np.arange(n) / 15))},
        "counts": {"X": X, "exposure": age, "y": rng.poisson(age * np.exp(eta + 0.4 * noise))},
        "varying_slopes": {"X": X[:, :2], "y": ((1 + effect) * X[:, :2]).sum(1) + noise},
        "ordinal": {"x": X, "y": 1 + np.digitize(eta + rng.logistic(size=n), [-1, 0, 1])},
    }
    return sizes | data_by_program[name]
