"""Programs with extreme posterior correlations."""

import numpy as np

from tests.diagnosis.cases.datasets import (
    BINARY_OUTCOMES,
    LINEAR_DATA,
    NOISE,
    REAL_DATA_BLOCK,
    SMALL_NOISE,
    X_60,
    YEAR,
    X,
)
from tests.diagnosis.cases.diagnosis_case import DiagnosisCase

CASES = {
    "calendar_year": DiagnosisCase(
        "correlated",
        REAL_DATA_BLOCK
        + """parameters { real a; real b; real<lower=0> sigma; }
        model { y ~ normal(a + b * x, sigma); }""",
        {"N": 50, "x": YEAR, "y": 0.3 * (YEAR - 2000) + NOISE},
        ("a and b", "`x - mean(x)`", "'metric': 'auto'"),
        engine="cmdstan",
    ),
    "collinear_predictors": DiagnosisCase(
        "correlated",
        """data { int N; matrix[N, 2] X; vector[N] y; }
        parameters { vector[2] b; real<lower=0> sigma; }
        model { y ~ normal_id_glm(X, 0, b, sigma); }""",
        LINEAR_DATA | {"X": np.column_stack([X, 3 * X + SMALL_NOISE])},
        ("b[1] and b[2]", "dense_e"),
    ),
    "quadratic_year": DiagnosisCase(
        "correlated",
        """data { int N; matrix[N, 2] X; vector[N] y; }
        parameters { real a; vector[2] b; real<lower=0> sigma; }
        model { y ~ normal(a + X * b, sigma); }""",
        {"N": 50, "X": np.column_stack([YEAR, YEAR**2]), "y": 0.1 * (YEAR - 2004) ** 2 + NOISE},
        ("center each predictor",),
    ),
    "pressure_logistic": DiagnosisCase(
        "correlated",
        """data { int N; array[N] real hpa; array[N] int rain; }
        parameters { real base; real slope; }
        model { for (n in 1:N) rain[n] ~ bernoulli_logit(base + hpa[n] * slope); }""",
        {"N": 60, "hpa": 1013 + 1.5 * X_60, "rain": BINARY_OUTCOMES},
        ("base and slope", "subtracting `mean(hpa)`"),
    ),
    "slanted_normal": DiagnosisCase(
        "correlated",
        """parameters { vector[2] z; }
        model { z ~ multi_normal([0, 0], [[1, 4.9999975], [4.9999975, 25]]); }""",
        None,
        ("z[1] and z[2]", "dense_e"),
    ),
}
