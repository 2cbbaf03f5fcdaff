"""Simulated data for the cases, and the Stan data blocks that read them."""

import numpy as np
from scipy import special

REAL_DATA_BLOCK = "data { int N; vector[N] x; vector[N] y; }\n"
INTEGER_DATA_BLOCK = "data { int N; vector[N] x; array[N] int y; }\n"
GROUPED_DATA_BLOCK = "data { int N; int J; array[N] int g; vector[N] x; vector[N] y; }\n"

# 50 rows. Add new arrays last, since each depends on the draws before it.
rng = np.random.default_rng(1)
X = rng.normal(size=50)
NOISE = rng.normal(size=50)
TIME = np.sort(rng.uniform(0, 6, 50))
QUADRATIC_COUNTS = rng.poisson(2 * X**2)
POISSON_COUNTS = rng.poisson(3, 50)
SMALL_NOISE = rng.normal(0, 0.002, 50)
INDEPENDENT_NOISE = rng.normal(size=50)
YEAR = np.linspace(2000, 2010, 50)
GROUP_INDEX = np.arange(50) % 5
LINEAR_DATA = {"N": 50, "x": X, "y": 1 + 2 * X + NOISE}
SMALL_DATA = {"N": 4, "x": X[:4], "y": [0.2, -0.4, 0.9, 0.1]}
GROUPED_DATA = LINEAR_DATA | {"J": 5, "g": GROUP_INDEX + 1, "y": 2 * GROUP_INDEX + X + NOISE}

# 60 rows.
rng = np.random.default_rng(2)
X_60 = rng.normal(size=60)
NOISE_60 = rng.normal(size=60)
UNDERDISPERSED_COUNTS = rng.binomial(12, 0.4, 60)
BINARY_OUTCOMES = rng.random(60) < special.expit(-X_60)
BINOMIAL_COUNTS = rng.binomial(10, special.expit(X_60[:15]))
STUDENT_T_NOISE = rng.standard_t(2, 60)
GRID = np.linspace(-4, 4, 60)
PERSON_INDEX, ITEM_INDEX = np.divmod(np.arange(60), 5)
