"""The arguments of `stan_glm` and `stan_glmer`, other than the data, as a typed record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from pystanbook.regression.family_functions import FamilySpecification
from pystanbook.regression.priors import Decov, Horseshoe, Prior, decov, exponential, normal
from pystanbook.settings import EngineName

InterceptPrior = Prior | Literal["default"] | None

PROGRAM_NAMES = ("glm", "glmer", "horseshoe")  # in stan_models/regression

DEFAULT_PRIOR = normal(0, 2.5, autoscale=True)
DEFAULT_PRIOR_AUX = exponential(1, autoscale=True)
DEFAULT_PRIOR_COVARIANCE = decov()


class SamplingOptions(TypedDict, total=False):
    """The options of `stan` that a regression takes."""

    chains: int
    iter: float
    warmup: float | None
    thin: int
    seed: int | None
    init: Literal["random", 0]
    init_r: float
    control: Mapping[str, Any] | None
    chain_id: int | Sequence[int]
    cores: int | None
    refresh: int | None
    save_warmup: bool
    verbose: bool
    engine: EngineName | None


@dataclass(frozen=True, kw_only=True)
class RegressionSpecification:
    """What the user asked for. Each field is validated where the pipeline first uses it."""

    is_multilevel: bool
    formula: str
    family: FamilySpecification
    # None or an expression, or before the pipeline has made it a column of the frame, an array.
    weights: Any = None
    offset: Any = None
    subset: Any = None
    prior: Prior | Horseshoe | None
    prior_intercept: InterceptPrior
    prior_aux: Prior | None
    prior_covariance: Decov = DEFAULT_PRIOR_COVARIANCE  # unused unless is_multilevel
    prior_PD: bool
    adapt_delta: float | None
    sampling_options: SamplingOptions

    @property
    def function_name(self) -> str:
        return "stan_glmer" if self.is_multilevel else "stan_glm"

    @property
    def program_name(self) -> str:
        if self.is_multilevel:
            return "glmer"
        return "horseshoe" if isinstance(self.prior, Horseshoe) else "glm"

    def list_model_arguments(self) -> list[str]:
        """Return the names of the fields that are arguments of `function_name`."""
        names = ["formula", "family", "weights", "offset", "subset"]
        names += ["prior", "prior_intercept", "prior_aux"]
        if self.is_multilevel:
            names.append("prior_covariance")
        return [*names, "prior_PD", "adapt_delta"]
