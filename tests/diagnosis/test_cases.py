"""Each known mistake is detected, no correct program is, and the advice fixes the fit."""

import functools
import re

import numpy as np
import pytest
from scipy import special, stats

from tests.diagnosis.cases import CASES
from tests.diagnosis.cases.datasets import GROUP_INDEX, LINEAR_DATA, NOISE, X
from tests.diagnosis.cases.diagnosis_case import MISTAKE_TOPICS
from tests.helpers import assert_mean

pytestmark = pytest.mark.stan
SEED = 1
SHORT_RUN = {"chains": 2, "iter": 1000, "control": {"max_treedepth": 8}}
OPTIONS_BY_TOPIC = {
    # These hit the tree depth limit at every step, so a shorter run keeps the tests fast.
    "improper": SHORT_RUN,
    "unidentified": SHORT_RUN,
    "correlated": SHORT_RUN,
    "unused": SHORT_RUN,
    "tails": SHORT_RUN,
    "discontinuous": SHORT_RUN,
    "scaling": SHORT_RUN | {"chains": 6},
    # Random initial values decide each chain's mode, so it takes many chains to reach both.
    "stray": {"chains": 12, "iter": 1000},
    "modes": {"chains": 8, "iter": 600},
}


@functools.cache
def fit_case(name):
    """Return the fit of the case `name` on the fixed seed, and its warnings."""
    case = CASES[name]
    return case.fit_model(SEED, **OPTIONS_BY_TOPIC.get(case.topic, {}))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.topic])
def test_first_finding_names_the_mistake(name):
    fit, warnings = fit_case(name)
    diagnosis = fit.diagnose()
    assert CASES[name].classify_diagnosis(diagnosis) == "correct", diagnosis
    assert len(warnings) == 1
    assert diagnosis.findings[0].problem.startswith(warnings[0].partition(". ")[0])
    assert "adapt_delta" not in str(diagnosis) and "longer chains" not in str(diagnosis)
    diagnosis.plot().figure.canvas.draw()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.topic])
def test_correct_program_gets_no_mistake_topic(name):
    fit, warnings = fit_case(name)
    diagnosis = fit.diagnose()
    assert CASES[name].classify_diagnosis(diagnosis) == "correct", diagnosis
    assert len(warnings) <= 1


# Each fix takes the program, the code spans of the advice and the fit, and returns the arguments
# of stan() that change.


def replace_declaration(code, snippets, fit):
    (declaration,) = snippets
    name = re.search(r"(\w+);", declaration)[1]
    return {"model_code": re.sub(rf"(real|vector)(<[^>]*>)?(\[\w\])? {name};", declaration, code)}


def add_priors(code, snippets, fit):
    return {"model_code": code.replace("model {", "model {" + " ".join(snippets))}


def replace_expression(old, template="({})"):
    """Return a fix that puts the first code span in place of the last occurrence of `old`."""

    def apply_fix(code, snippets, fit):
        return {"model_code": template.format(snippets[0]).join(code.rsplit(old, 1))}

    return apply_fix


def use_noncentered_form(code, snippets, fit):
    prior, assignment = snippets
    effects = assignment.split()[0]
    code = code.replace(f"vector[9] {effects};", f"vector[9] {effects}_raw;")
    code = code.replace("model {", f"transformed parameters {{ vector[9] {assignment} }} model {{")
    return {"model_code": re.sub(rf"\b{effects} ~ [^;]*;", prior, code)}


def smooth_step(code, snippets, fit):
    weight = snippets[-1].replace("width", "1")
    return {"model_code": code.replace("step(x[n] - cp)", weight), "control": SMALL_STEPS}


def use_first_argument(code, snippets, fit):
    return eval(f"dict({snippets[0]})", {"fit": fit})


def use_pathfinder(code, snippets, fit):
    return use_first_argument(code, snippets[1:], fit) | {"engine": "cmdstan"}


def compute_grid_mean(log_density, *ranges):
    """Return the mean of the last argument of `log_density`, by the midpoint rule."""
    axes = [np.linspace(lower, upper, 401)[1::2] for lower, upper in ranges]
    grids = np.meshgrid(*axes)
    values = log_density(*(grid[..., None] for grid in grids)).sum(axis=-1)
    return np.average(grids[-1], weights=np.exp(values - values.max()))


def compute_link_mean(name, transform, log_density):
    """Return the mean of b under flat priors, for the predictor a + b * transform(x)."""
    x, y = transform(CASES[name].data["x"]), CASES[name].data["y"]
    return compute_grid_mean(lambda a, b: log_density(y, a + b * x), (-3, 3), (-1, 3))


def compute_poisson_density(y, log_rate):
    return y * log_rate - np.exp(log_rate)


def compute_separated_density(a, b):
    likelihood = special.log_expit(np.sign(X) * (a + b * X))
    return likelihood - (a**2 + b**2) / (2 * 2.5**2) / len(X)


def compute_decay_density(k):
    x, y = (CASES["decay_in_seconds"].data[name] for name in "xy")
    return stats.norm.logpdf(y, np.exp(-k * x / 1e5), 0.1) - k**2 / 2 / len(x)


def compute_step_density(cp):
    x, y = (CASES["step_function"].data[name] for name in "xy")
    return stats.norm.logpdf(y, 3 * special.expit(x - cp))


def compute_cutpoint_density(first, second):
    likelihood = 2 * special.log_expit(first) + 3 * special.log_expit(-second)
    return np.where(first < second, likelihood - (first**2 + second**2) / 8, -np.inf)


def compute_slope(name, *columns):
    """Return the least-squares coefficient of x, which is its mean under flat priors."""
    data = CASES[name].data
    return np.linalg.lstsq(np.column_stack([data["x"], *columns]), data["y"])[0][0]


def compute_exposure_density(a):
    x, y = (CASES["unlogged_exposure"].data[name] for name in "xy")
    return compute_poisson_density(y, a + np.log(x)) - a**2 / 50 / len(x)


def compute_frequency_density(sigma, omega):
    x, y = (CASES["frequency"].data[name] for name in "xy")
    return stats.norm.logpdf(y, np.sin(omega * x), sigma) - omega**2 / 50 / len(x)


def compute_outlier_density(centre):
    y = CASES["cauchy_outliers"].data["y"]
    return stats.cauchy.logpdf(y, centre, 0.02) - centre**2 / 200 / len(y)


def compute_pressure_density(base, slope):
    hpa, rain = (CASES["pressure_logistic"].data[name] for name in ("hpa", "rain"))
    return special.log_expit(np.where(rain, 1, -1) * (base + slope * (hpa - hpa.mean())))


SMALL_STEPS = {"adapt_delta": 0.95}
# By case: the fix, a quantity, and a function for its posterior mean in the intended model.
FIXES = {
    "unbounded_probability": (replace_declaration, "pi", lambda: 11 / 14),
    "uniform_maximum": (replace_declaration, "theta", lambda: stats.pareto.mean(7, scale=0.1)),
    "rejected_values": (replace_declaration, "a", lambda: stats.truncnorm.mean(-0.5, 1.5, 0, 2)),
    "unordered_cutpoints": (
        replace_declaration,
        "c[2]",
        lambda: compute_grid_mean(compute_cutpoint_density, (-8.04, 7.96), (-8, 8)),
    ),
    "missing_link": (
        replace_expression("a + b * x"),
        "b",
        lambda: compute_link_mean("missing_link", np.asarray, compute_poisson_density),
    ),
    "separated_outcomes": (
        add_priors,
        "b",
        lambda: compute_grid_mean(compute_separated_density, (-4, 4), (0, 16)),
    ),
    "all_dummies": (
        replace_declaration,
        "b",
        lambda: compute_slope("all_dummies", np.eye(5)[GROUP_INDEX]),
    ),
    # With flat scores, the probabilities are Dirichlet(30, 50, 20).
    "softmax": (
        replace_declaration,
        "score[1]",
        lambda: special.digamma(30) - special.digamma([30, 50, 20]).mean(),
    ),
    "calendar_year": (
        replace_expression("x"),
        "b",
        lambda: compute_slope("calendar_year", np.ones(50)),
    ),
    "slanted_normal": (use_first_argument, "z[2]", lambda: 0),
    "frequency": (
        use_first_argument,
        "omega",
        lambda: compute_grid_mean(compute_frequency_density, (0.05, 0.5), (0.9, 1.1)),
    ),
    "minor_mode": (use_first_argument, "v[1]", lambda: 1),
    "cauchy_outliers": (
        use_pathfinder,
        "centre",
        lambda: compute_grid_mean(compute_outlier_density, (1.4, 1.6)),
    ),
    "pressure_logistic": (
        replace_expression("hpa[n]", "(hpa[n] - {})"),
        "slope",
        lambda: compute_grid_mean(compute_pressure_density, (-3, 3), (-3, 2)),
    ),
    "neals_funnel": (use_noncentered_form, "v", lambda: 0),
    "unused_scale": (
        lambda code, *_: {"model_code": code.replace("real<lower=0> tau;", "")},
        "a",
        LINEAR_DATA["y"].mean,
    ),
    "overflow": (
        replace_expression("x"),
        "b",
        lambda: compute_link_mean(
            "overflow", lambda x: stats.zscore(x, ddof=1), compute_poisson_density
        ),
    ),
    "decay_in_seconds": (
        replace_expression("x, k", "{}, k"),
        "k",
        lambda: compute_grid_mean(compute_decay_density, (2, 5)),
    ),
    "unlogged_exposure": (
        replace_expression("x"),
        "a",
        lambda: compute_grid_mean(compute_exposure_density, (-6, -3)),
    ),
    "tiny_response": (replace_expression("y ~", "{} ~"), "a", lambda: 3 + NOISE.mean()),
    "step_function": (smooth_step, "cp", lambda: compute_grid_mean(compute_step_density, (1, 12))),
    "squared_slope": (
        replace_declaration,
        "a",
        lambda: compute_grid_mean(
            lambda a: stats.norm.logpdf(LINEAR_DATA["y"], a**2 * X, 0.5), (1, 2)
        ),
    ),
    # The components are 10 sd apart, so each mean is that of its own 15 values.
    "mixture_labels": (replace_declaration, "mu[2]", lambda: (5 + NOISE[15:30]).sum() / 15.01),
}


@pytest.mark.parametrize("name", FIXES)
def test_advice_gives_the_intended_posterior(name):
    case = CASES[name]
    apply_fix, label, compute_expected = FIXES[name]
    fit, _ = fit_case(name)
    snippets = re.findall("`(.*?)`", fit.diagnose().findings[0].advice)
    arguments = {"engine": "stanli"} | apply_fix(case.code, snippets, fit)
    refit, _ = case.fit_model(SEED, **arguments)
    assert refit.diagnose().ok, refit.diagnose()
    row = refit.summary().loc[label]
    assert abs(row["mean"] - compute_expected()) < 4.5 * row["se_mean"]


def test_advised_auto_metric_cures_the_unchanged_program():
    case = CASES["calendar_year"]
    fit, _ = fit_case("calendar_year")
    option = re.findall("`(.*?)`", fit.diagnose().findings[0].advice)[-1]
    assert option == "control={'metric': 'auto'}"
    refit, warnings = case.fit_model(SEED, **use_first_argument(case.code, [option], fit))
    assert not warnings
    assert_mean(refit, "b", compute_slope("calendar_year", np.ones(50)))


def test_cases_and_fixes_cover_every_topic():
    topics = [case.topic for case in CASES.values()]
    expected = {*MISTAKE_TOPICS, "modes"}
    assert min(map(topics.count, expected)) >= 3 and topics.count("") >= 10
    assert {CASES[name].topic for name in FIXES} == expected
    assert {case.topic for case in CASES.values() if case.engine == "cmdstan"} == expected
