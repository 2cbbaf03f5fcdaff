"""The sampler's settings for a regression: rstanarm's, and a quicker run to try first."""

from dataclasses import replace
from typing import Any

from pystanbook import sampling
from pystanbook._util.validation import make_argument_error
from pystanbook.program.stan_program import Program
from pystanbook.regression.priors import Horseshoe
from pystanbook.regression.specification import RegressionSpecification
from pystanbook.settings import Defaults, SamplingSettings, check_control

_RSTANARM_ADAPT_DELTA = 0.95
# Stan's adaptation windows then estimate the metric from 100 draws, which suffices for a posterior
# that the preconditioner has made nearly standard normal.
_QUICK_WARMUP = 250


def build_settings(specification: RegressionSpecification, program: Program) -> SamplingSettings:
    """Validate the user's sampling options, and fill in rstanarm's defaults."""
    options: dict[str, Any] = dict(specification.sampling_options)
    options.pop("engine", None)  # `program` has it
    init = options.get("init", "random")
    if not (isinstance(init, str | int) and init in ("random", 0, "0")):
        raise make_argument_error(
            "init", init, "a regression takes 'random' or 0, both about its own estimate."
        )
    control = {"adapt_delta": _RSTANARM_ADAPT_DELTA} | check_control(options.pop("control", None))
    if specification.adapt_delta is not None:
        control["adapt_delta"] = specification.adapt_delta
    return sampling.build_sampling_settings(program, control=control, **options)


def build_quick_settings(
    specification: RegressionSpecification, settings: SamplingSettings
) -> SamplingSettings | None:
    """Return `settings` with as many draws, a short warmup and Stan's default adapt_delta.

    Return None if the user has set any part of the warmup, or if a quick run would seldom pass
    the checks: with few draws, or with the horseshoe's heavy tails.
    """
    options = specification.sampling_options
    is_warmup_specified = (
        specification.adapt_delta is not None
        or options.get("warmup") is not None
        or options.get("control")
        or settings.save_warmup
    )
    is_short = settings.warmup < 2 * _QUICK_WARMUP
    if is_warmup_specified or is_short or isinstance(specification.prior, Horseshoe):
        return None
    return replace(
        settings,
        iter=settings.iter - settings.warmup + _QUICK_WARMUP,
        warmup=_QUICK_WARMUP,
        control={"adapt_delta": Defaults.adapt_delta},
    )
