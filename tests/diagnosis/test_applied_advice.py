"""Advice is applied as it is printed: the code compiles, and the refit is the intended model's."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import pystanbook as ps
from pystanbook.diagnosis.analyzer import DiagnosisInput
from pystanbook.diagnosis.code_suggestions import build_noncentered_form, format_prior
from pystanbook.diagnosis.detectors.sign_symmetry import find_free_rotations
from pystanbook.program.static_analysis import ProgramOutline
from tests.helpers import call_ignoring_warnings

pytestmark = pytest.mark.stan
rng = np.random.default_rng(3)
NOISE = stats.zscore(rng.normal(size=40))
EFFECTS = 1.5 * stats.zscore(rng.normal(size=8))


def fit_program(code, data=None, **options):
    """stanli needs no build, and runs the same sampler."""
    options = {"engine": "stanli", "seed": 1, "refresh": 0} | options
    return call_ignoring_warnings(ps.stan, model_code=code, data=data, **options)


def get_first_finding(code, data=None, **options):
    return fit_program(code, data, **options).diagnose().findings[0]


def extract_code(finding):
    return re.findall("`(.*?)`", finding.advice)


def assert_converged_to_mean(fit, name, expected):
    assert fit.diagnose().ok, fit.diagnose()
    row = fit.summary().loc[name]
    assert abs(row["mean"] - expected) < 4.5 * row["se_mean"]


def compute_mean(grid, log_density):
    return np.average(grid, weights=np.exp(log_density - log_density.max()))


def format_bounded_program(declaration, prior, likelihood):
    return f"""data {{ vector[40] y; real top; }}
    parameters {{ {declaration} }}
    model {{
      {prior}
      {likelihood}
    }}"""


SCALE_LIKELIHOOD, LOCATION_LIKELIHOOD = "y ~ normal(0, a);", "y ~ normal(a, 1);"


@pytest.mark.parametrize(
    ("declaration", "prior", "likelihood", "y", "bound"),
    [
        ("real<lower=0> a;", "a ~ uniform(0, 10);", SCALE_LIKELIHOOD, 23 * NOISE, 10),
        ("real a;", "a ~ uniform(0, top);", SCALE_LIKELIHOOD, 23 * NOISE, 12),
        ("real a;", "a ~ uniform(-1.5, 5);", LOCATION_LIKELIHOOD, NOISE - 2, -1.5),
        (
            "real<upper=5> a;",
            "target += uniform_lpdf(a | -2, 5);",
            LOCATION_LIKELIHOOD,
            NOISE - 3,
            -2,
        ),
        ("vector[2] a;", "a ~ uniform(-3, 3);", "y ~ normal(a[2], 1);", NOISE + 3.5, 3),
    ],
)
def test_mode_at_prior_limit_gets_only_widening_advice(declaration, prior, likelihood, y, bound):
    code = format_bounded_program(declaration, prior, likelihood)
    finding = get_first_finding(code, {"y": y, "top": 12})
    assert f"truncated at {bound}," in finding.problem
    assert finding.advice.startswith("widen the prior") and not extract_code(finding)


def test_widened_prior_recovers_the_scale():
    code = format_bounded_program(
        "real<lower=0, upper=100> a;", "a ~ uniform(0, 100);", SCALE_LIKELIHOOD
    )
    grid = np.linspace(1, 100, 5000)
    expected = compute_mean(grid, stats.norm.logpdf(23 * NOISE[:, None], 0, grid).sum(0))
    assert_converged_to_mean(fit_program(code, {"y": 23 * NOISE, "top": 0}), "a", expected)


@pytest.mark.parametrize("prior", ["a ~ uniform(0, 5);", "a ~ normal(1, 2) T[-1, ];"])
def test_possibly_intended_limit_gets_both_remedies(prior):
    code = format_bounded_program("real a;", prior, LOCATION_LIKELIHOOD)
    advice = get_first_finding(code, {"y": NOISE - 1.2, "top": 0}).advice
    assert advice.startswith("if a cannot be below") and "Otherwise widen" in advice


@pytest.mark.parametrize(
    ("prior", "likelihood", "expected"),
    [
        ("a ~ uniform(0, 1);", "20 ~ binomial(20, a);", 21 / 22),
        ("a ~ uniform(0, 50);", "0 ~ poisson(a);", 1),
    ],
)
def test_natural_bound_is_declared(prior, likelihood, expected):
    data = {"y": NOISE, "top": 2}
    finding = get_first_finding(format_bounded_program("real a;", prior, likelihood), data)
    assert finding.advice.startswith("declare")
    code = format_bounded_program(*extract_code(finding), prior, likelihood)
    assert_converged_to_mean(fit_program(code, data), "a", expected)


@pytest.mark.parametrize("declaration", ["real a;", "real<lower=0> a;"])
@pytest.mark.parametrize("sd", [1.93, 1.8, 1.65])
def test_substantial_density_at_prior_limit_gets_widening_advice(declaration, sd):
    code = format_bounded_program(declaration, "a ~ uniform(0, 2);", SCALE_LIKELIHOOD)
    finding = get_first_finding(code, {"y": sd * NOISE, "top": 0})
    assert "truncated at 2, the upper limit" in finding.problem
    assert finding.advice.startswith("widen the prior")


@pytest.mark.parametrize(
    ("likelihood", "expected"), [("", 0.5), ("1 ~ normal(a, 1);", stats.truncnorm.mean(-2, 1, 1))]
)
def test_widening_advice_includes_declaration_for_intended_limit(likelihood, expected):
    prior = "a ~ uniform(-1, top);"
    data = {"y": NOISE, "top": 2}
    finding = get_first_finding(format_bounded_program("real a;", prior, likelihood), data)
    assert finding.advice.startswith("widen the prior") and "Only if a cannot" in finding.advice
    code = format_bounded_program(*extract_code(finding), prior, likelihood)
    assert_converged_to_mean(fit_program(code, data), "a", expected)


def test_limit_with_negligible_density_is_declared():
    # The limit is 2.5 sd above the mode, where the density is 4% of its peak.
    code = format_bounded_program("real a;", "a ~ uniform(-10, 2.5);", "0 ~ normal(a, 1);")
    finding = get_first_finding(code, {"y": NOISE, "top": 0})
    assert finding.advice == "declare `real<lower=-10, upper=2.5> a;`"


def format_hierarchy(declaration, transformed, prior):
    return f"""data {{ int J; vector[J] y; real se; }}
    parameters {{ real mu; real<lower=0> tau; {declaration} }}
    transformed parameters {{ {transformed} }}
    model {{ mu ~ normal(0, 5); tau ~ normal(0, 2); {prior} y ~ normal(to_vector(theta), se); }}"""


def compute_tau_mean(y, se):
    """The effects and their mean integrate out of a normal hierarchy."""
    grid = np.linspace(0.005, 10, 1000)
    likelihood = [
        stats.multivariate_normal.logpdf(y, cov=25 + (tau**2 + se**2) * np.eye(len(y)))
        for tau in grid
    ]
    return compute_mean(grid, likelihood + stats.norm.logpdf(grid, 0, 2))


VECTOR = ("vector[J] z;", "vector[J] theta = mu + tau * z;")
LOOP = ("array[J] real z;", "array[J] real theta; for (j in 1:J) theta[j] = z[j] * tau + mu;")
ROW = ("row_vector[J] z;", "row_vector[J] theta; theta = mu + z * tau;")
MATRIX = ("matrix[2, 4] z;", "matrix[2, 4] theta = mu + diag_pre_multiply([tau, tau], z);")
NESTED = (
    "array[2] vector[4] z;",
    "matrix[4, 2] theta; for (j in 1:2) theta[:, j] = mu + z[j] / inv(tau);",
)
SMALL_STEPS = {"control": {"adapt_delta": 0.99}}
# These fits reach the tree depth limit, so a lower one saves time.
SHORT_RUN = {"chains": 2, "iter": 600, "control": {"max_treedepth": 8}}


@pytest.mark.parametrize("form", [VECTOR, LOOP, MATRIX, NESTED])
def test_standardized_values_without_a_prior_get_a_standard_normal(form):
    data = {"J": 8, "y": EFFECTS, "se": 1}
    finding = get_first_finding(format_hierarchy(*form, ""), data, **SHORT_RUN)
    (prior,) = extract_code(finding)
    assert prior.endswith("~ std_normal();")
    refit = fit_program(format_hierarchy(*form, prior), data, **SMALL_STEPS)
    assert_converged_to_mean(refit, "tau", compute_tau_mean(EFFECTS, 1))


def test_custom_target_increment_counts_as_prior():
    code = format_hierarchy(*VECTOR, "target += -dot_self(z) / 200;")
    diagnosis = fit_program(code, {"J": 8, "y": EFFECTS, "se": 0.02}, **SHORT_RUN).diagnose()
    assert not diagnosis.ok and "std_normal" not in str(diagnosis)


@pytest.mark.parametrize(("form", "se"), [(VECTOR, 0.05), (LOOP, 0.005), (ROW, 0.02)])
def test_noncentered_form_with_dominant_data_is_centered(form, se):
    data = {"J": 8, "y": EFFECTS, "se": se}
    finding = get_first_finding(format_hierarchy(*form, "z ~ std_normal();"), data, **SHORT_RUN)
    assert finding.advice.startswith("the centered form")
    declaration, prior = extract_code(finding)
    refit = fit_program(format_hierarchy(declaration, "", prior), data)
    assert_converged_to_mean(refit, "tau", compute_tau_mean(EFFECTS, se))


@pytest.mark.parametrize(
    ("form", "prior"),
    [
        (MATRIX, "to_vector(z) ~ std_normal();"),
        (VECTOR, "z ~ student_t(4, 0, 1);"),
        ((VECTOR[0], VECTOR[1] + " real first = z[1];"), "z ~ normal(0, 1);"),
    ],
)
def test_centered_advice_omits_inexact_code(form, prior):
    code = format_hierarchy(*form, prior)
    finding = get_first_finding(code, {"J": 8, "y": EFFECTS, "se": 0.02}, **SHORT_RUN)
    assert finding.advice.startswith("the centered form") and not extract_code(finding)


def test_offset_and_multiplier_with_dominant_data_are_removed():
    prior, data = "theta ~ normal(mu, tau);", {"J": 8, "y": EFFECTS, "se": 0.02}
    code = format_hierarchy("vector<offset=mu, multiplier=tau>[J] theta;", "", prior)
    finding = get_first_finding(code, data, **SHORT_RUN)
    refit = fit_program(format_hierarchy(*extract_code(finding), "", prior), data)
    assert_converged_to_mean(refit, "tau", compute_tau_mean(EFFECTS, 0.02))


def format_funnel(declaration, prior, transformed=""):
    return f"""data {{ int J; vector[2] m; array[J] row_vector[2] means; array[2] real s; }}
    parameters {{ real<lower=0> tau; {declaration} }}
    transformed parameters {{
      matrix[2, 2] L = tau * [[1, 0], [0.6, 0.8]];
      vector[2] scales = tau * to_vector(s);
      {transformed}
    }}
    model {{ tau ~ lognormal(0, 1.5); {prior} }}
    generated quantities {{ real log_tau = log(tau); }}"""


FUNNEL_DATA = {"J": 4, "m": [1, -2], "means": np.arange(8).reshape(4, 2), "s": [1, 3]}
VECTORS, ROWS = "array[J] vector[2] b;", "array[J] row_vector[2] b;"
ROW_LOOP = "for (j in 1:J) "


# The last element of b is its location plus `scale` times tau times a standard normal value.
@pytest.mark.parametrize(
    ("declaration", "loops", "prior", "location", "scale"),
    [
        (VECTORS, "", "b ~ multi_normal_cholesky(m, L);", -2, 1),
        (ROWS, "", "b ~ multi_normal(means, L * L');", 7, 1),
        (VECTORS, ROW_LOOP, "b[j] ~ normal(m, scales);", -2, 3),
        (ROWS, ROW_LOOP, "target += normal_lpdf(b[j] | m, scales);", -2, 3),
        ("array[J, 2] real b;", ROW_LOOP, "b[j] ~ normal(means[j], tau);", 7, 1),
        ("matrix[J, 2] b;", "", "to_vector(b) ~ normal(3, tau);", 3, 1),
        ("matrix[J, 2] b;", "for (k in 1:2) ", "b[:, k] ~ normal(m[k], tau * s[k]);", -2, 3),
        ("array[J] matrix[2, 2] b;", ROW_LOOP, "to_vector(b[j]) ~ normal(0, tau + tau);", 0, 2),
        ("vector<multiplier=2>[8] b;", "", "b ~ normal(0, tau);", 0, 1),
    ],
)
def test_noncentered_code_compiles_and_preserves_posterior(
    declaration, loops, prior, location, scale
):
    finding = get_first_finding(format_funnel(declaration, loops + prior), FUNNEL_DATA, iter=1000)
    *raw_declaration, raw_prior, assignment = extract_code(finding)
    code = format_funnel(
        "".join(raw_declaration) or declaration.replace(" b;", " b_raw;"),
        loops + raw_prior,
        re.sub("<.*>", "", declaration) + assignment,
    )
    refit = fit_program(code, FUNNEL_DATA, control={"adapt_delta": 0.95})
    assert_converged_to_mean(refit, "log_tau", 0)
    standardized = (refit["b"].reshape(4000, -1)[:, -1] - location) / (scale * refit["tau"])
    # A squared standard normal has variance 2; allow for an ESS of a quarter of the draws.
    assert abs(np.mean(np.asarray(standardized) ** 2) - 1) < 4.5 * np.sqrt(2 / 1000)


def build_context(code, data=None):
    record = fit_program(code, data, iter=20, chains=1).record
    run = DiagnosisInput(
        record.output, record.settings, record.program, record.outline, record.data
    )
    return run.build_context(include_generated=False)


@pytest.mark.parametrize(
    ("declaration", "prior"),
    [
        ("vector<lower=0>[J] b;", "b ~ normal(1, tau);"),
        ("vector<lower=-1, upper=1>[J] b;", "b ~ normal(0, tau);"),
        ("ordered[J] b;", "b ~ normal(0, tau);"),
        ("sum_to_zero_vector[J] b;", "b ~ normal(0, tau);"),
        ("vector[J] b;", "for (j in 1:J) b[j] ~ normal(0, tau) T[-5, ];"),
        ("vector[J] b;", "for (j in 2:J) b[j] ~ normal(0, tau); target += -b[1]^2;"),
        ("vector[J] b;", "if (J > 1) b ~ normal(0, tau);"),
        ("vector[J] b;", "for (j in 1:J) b ~ normal(0, tau);"),
        ("vector[J] b;", "real local = 2 * tau; b ~ normal(0, local);"),
        ("vector[J] b;", "b ~ normal(0, tau); b ~ normal(1, 1);"),
        ("vector[J] b;", "target += 2 * normal_lpdf(b | 0, tau);"),
        ("vector[J] b;", "b ~ normal(J > 1 ? 0 : 1, tau);"),
    ],
)
def test_noncentered_code_is_omitted_if_it_changes_posterior(declaration, prior):
    context = build_context(format_funnel(declaration, prior), FUNNEL_DATA)
    assert build_noncentered_form(context, "b", context.outline.get_priors("b")[0]) is None


def test_half_normal_effects_keep_their_bound():
    context = build_context(
        format_funnel("vector<lower=0>[J] b;", "b ~ normal(0, tau);"), FUNNEL_DATA
    )
    form = build_noncentered_form(context, "b", context.outline.get_priors("b")[0])
    code = format_funnel(form.declaration, form.prior, f"vector[J] {form.assignment}")
    refit = fit_program(code, FUNNEL_DATA, control={"adapt_delta": 0.95})
    assert_converged_to_mean(refit, "b_raw[1]", stats.halfnorm.mean())


def test_format_prior_compiles_for_every_container():
    types = ["real", "row_vector[2]", "matrix[2, 3]"]
    types += [f"array[{sizes}] {base}" for sizes in ("2", "2, 3") for base in types]
    declarations = " ".join(f"{declared} p{i};" for i, declared in enumerate(types))
    context = build_context(
        f"parameters {{ real j; {declarations} }} model {{ j ~ std_normal(); }}"
    )
    priors = " ".join(format_prior(context, f"p{i}", "normal(3, 1)") for i in range(len(types)))
    fit = fit_program(
        f"parameters {{ real j; {declarations} }} model {{ j ~ normal(3, 1); {priors} }}"
    )
    means = fit.summary().drop("lp__")
    assert (abs(means["mean"] - 3) < 5 * means["se_mean"]).all()


def test_format_4_outline_gets_advice_without_code():
    record = fit_program(
        format_funnel(VECTORS, "b ~ multi_normal_cholesky(m, L);"), FUNNEL_DATA
    ).record
    parameters, densities, derived, *_ = record.outline
    saved = [
        {name: parameter[:7] for name, parameter in parameters.items()},
        [(d.line, d.distribution, [term[:3] for term in d.terms]) for d in densities],
        {line: term[:3] for line, term in derived.items()},
    ]
    fit = ps.StanFit(replace(record, outline=ProgramOutline.from_json(saved)))
    assert fit.diagnose().findings[0].advice.startswith("a non-centered form: sample standardized")


def test_coefficient_prior_is_scaled_by_predictor():
    code = """data { vector[40] x; array[40] int y; } parameters { real b; }
    model { y ~ bernoulli_logit(b * x); }"""
    finding = get_first_finding(code, {"x": NOISE / 1000, "y": NOISE > 0}, **SHORT_RUN)
    assert extract_code(finding) == ["b ~ normal(0, 2500);"]


def test_unused_parameter_gets_removal_advice():
    code = "parameters { real a; real b; } model { a ~ std_normal(); }"
    assert get_first_finding(code, **SHORT_RUN).advice.startswith("remove b or put it in the model")


def test_curved_ridge_gets_no_dense_metric_advice():
    code = """parameters { real<lower=0> a; real<lower=0> b; }
    model { a ~ normal(0, 5); b ~ normal(0, 5); 10 ~ normal(a + 2 * b, 0.01); }"""
    finding = get_first_finding(code, chains=2)
    assert finding.topic == "correlated" and "metric" not in finding.advice


def test_pooled_effects_absorb_their_intercept():
    program = """data {{ vector[8] y; }}
    parameters {{ real mu; real<lower=0> tau; vector[8] alpha; }}
    model {{ mu ~ normal(0, 5); tau ~ normal(0, 2); alpha ~ normal({}, tau);
      y ~ normal({}, 0.005); }}"""
    finding = get_first_finding(program.format("0", "mu + alpha"), {"y": EFFECTS}, chains=2)
    assert finding.advice.startswith("add mu to the mean in the prior of alpha")
    refit = fit_program(program.format("mu", "alpha"), {"y": EFFECTS})
    assert_converged_to_mean(refit, "tau", compute_tau_mean(EFFECTS, 0.005))


def test_rotation_that_samples_cleanly_is_found():
    code = """parameters { matrix[2, 2] L; }
    model { to_vector(L) ~ std_normal(); [2, 1, 1, 2]' ~ normal(to_vector(L * L'), 0.7); }"""
    record = fit_program(code, control={"adapt_delta": 0.95}, iter=4000).record
    run = DiagnosisInput(record.output, record.settings, record.program, record.outline)
    (finding,) = find_free_rotations(run.build_context(include_generated=False))
    assert finding.problem.startswith("L can rotate")
