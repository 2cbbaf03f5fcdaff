"""The search for a cause runs before a fit is returned, so no draws may make it fail."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pystanbook import stanc
from pystanbook.diagnosis import analyzer
from pystanbook.draws.containers import Draws, Rejection, RunOutput
from pystanbook.program.static_analysis import analyze_program

CODE = """data { vector[5] x; matrix[5, 2] X; vector[5] y; tuple(real, int) pair; }
parameters { real a; real b; vector[2] c; real s; vector[3] u; complex z; tuple(real, real) t; }
model {
  s ~ uniform(pair.1, x[1]); u ~ normal(a, s);
  y ~ normal(a + b * x + X * c + u[1] + get_real(z) + t.1, sqrt(s));
}"""
SHAPES = {
    "a": (),
    "b": (),
    "c": (2,),
    "s": (),
    "u": (3,),
    "z": (),
    "t.1": (),
    "t.2": (),
    "lp__": (),
}
MESSAGES = [
    "normal_lpdf: Scale parameter is -1, but must be positive!",
    "mine is x, but must be in the interval [a, b]",
]


def generate_pathological_array(rng, shape, random_walk):
    """Return noise, `random_walk`, disjoint or constant chains, or extreme values."""
    noise, broadcast_shape = rng.normal(size=shape), (-1, *[1] * (len(shape) - 1))
    chain_offsets = rng.normal(size=shape[0]).reshape(broadcast_shape)
    candidates = [
        noise,
        abs(noise),
        random_walk.reshape(*random_walk.shape, *[1] * (len(shape) - 2))
        + noise * 10.0 ** rng.integers(-12, 0),
        noise + 100 * chain_offsets,
        0 * noise + chain_offsets,
        0 * noise,
        np.exp(np.minimum(300 * chain_offsets + noise, 709)),
        np.where(noise > 2, rng.choice([np.nan, np.inf]), noise),
    ]
    return candidates[rng.integers(len(candidates))] * rng.choice(
        [1, 1, 1, -1, 1e-300, 1e150, 1e306]
    )


@pytest.mark.stan
@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([1, 3, 5, 120]))
def test_warning_and_diagnosis_agree_on_pathological_draws(seed, chains, draw_count):
    rng = np.random.default_rng(seed)
    program = stanc(model_code=CODE)
    leading_shape = (chains, draw_count)
    random_walk = rng.normal(size=leading_shape).cumsum(axis=1)
    with np.errstate(all="ignore"):
        variables = {
            name: generate_pathological_array(rng, (*leading_shape, *shape), random_walk)
            for name, shape in SHAPES.items()
        }
        variables["z"] = variables["z"] * (1 + 1j)
        data = {
            name: generate_pathological_array(rng, (1, 5, *shape), np.ones((1, 5)))[0]
            for name, shape in [("x", ()), ("y", ()), ("X", (2,))]
        }
    variables = {
        name: values for name, values in variables.items() if name == "lp__" or rng.random() < 0.9
    }
    sampler = {
        "divergent__": rng.random(leading_shape) < rng.choice([0, 0.01, 0.5, 1]),
        "treedepth__": np.full(leading_shape, rng.choice([3, 10])),
        "energy__": rng.choice([0, 1]) * random_walk + rng.normal(size=leading_shape),
    }
    draws = Draws(variables, sampler, tuple(range(1, chains + 1)))
    rejections = [
        Rejection(rng.choice([0, 4, 5]), text, 0, 1, rng.choice([0, 99])) for text in MESSAGES
    ]
    data["pair"] = {"1": 0.5, "2": 1}
    run = analyzer.DiagnosisInput(
        RunOutput(draws, rejections=rejections), None, program, analyze_program(CODE, {}), data
    )
    analysis = analyzer.check_run(run, include_generated=False)
    if analysis.context.symptoms:
        analysis = analysis._replace(cause=analyzer.find_cause(analysis.context))
    has_symptoms = any(finding.symptoms for finding in analyzer.diagnose_run(run).findings)
    assert analyzer.format_warning(analysis).endswith("See fit.diagnose().") == has_symptoms
