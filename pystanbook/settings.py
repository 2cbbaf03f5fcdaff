"""The validated settings of each of Stan's methods.

The checks here are rstan's, and hold for any engine.
"""

import inspect
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Final, Literal

from pystanbook._util.validation import (
    make_argument_error,
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_open_interval,
)
from pystanbook.draws.selection import Selection
from pystanbook.errors import SettingsError

MAX_CHAINS = 1000
MAX_CHAIN_ID = 10**9
MAX_ITER = 100_000_000

EngineName = Literal["cmdstan", "stanli"]
ParameterValues = Mapping[str, Any]
Init = str | float | ParameterValues | Sequence[ParameterValues] | Callable[..., ParameterValues]

_CONTROL: dict[str, Callable[[str, Any], Any]] = {
    "adapt_delta": partial(validate_open_interval, lower=0, upper=1),
    "max_treedepth": partial(validate_integer, minimum=1, maximum=30),
    "stepsize": partial(validate_open_interval, lower=0),
    "metric": partial(validate_choice, choices=("diag_e", "dense_e", "unit_e", "auto")),
    "adapt_engaged": validate_boolean,
    "adapt_init_buffer": partial(validate_integer, minimum=0),
    "adapt_term_buffer": partial(validate_integer, minimum=0),
    "adapt_window": partial(validate_integer, minimum=1),
    "adapt_gamma": partial(validate_open_interval, lower=0),
    "adapt_kappa": partial(validate_open_interval, lower=0),
    "adapt_t0": partial(validate_open_interval, lower=0),
    "stepsize_jitter": validate_open_interval,
    "int_time": partial(validate_open_interval, lower=0),
}


class Defaults:
    """rstan's defaults for sampling, which `stan`, `sampling` and the command line share."""

    chains: Final = 4
    iter: Final = 2000
    thin: Final = 1
    init: Final = "random"
    init_r: Final = 2
    include: Final = True
    algorithm: Final = "NUTS"
    chain_id: Final = 1
    save_warmup: Final = False
    adapt_delta: Final = 0.8
    max_treedepth: Final = 10


@dataclass(frozen=True, kw_only=True)
class _InitializedSettings:
    seed: int
    init: list[dict[str, Any]] | None = None  # values for each chain
    init_r: float = Defaults.init_r  # how far from zero the others may start, unconstrained
    verbose: bool = field(default=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class SamplingSettings(_InitializedSettings):
    algorithm: str
    chain_ids: list[int]
    iter: int
    warmup: int
    thin: int
    control: dict[str, Any]
    save_warmup: bool
    selection: Selection = field(default_factory=Selection)
    # These change no posterior.
    threads_per_chain: int = field(default=1, compare=False)
    cores: int = field(default=1, compare=False)
    refresh: int | None = field(default=None, compare=False)

    @property
    def draws_per_chain(self) -> int:
        """Draws that each chain keeps after warmup."""
        return -((self.warmup - self.iter) // self.thin)

    @property
    def saved_warmup_per_chain(self) -> int:
        return -(-self.warmup // self.thin) if self.save_warmup and self.is_mcmc else 0

    @property
    def is_mcmc(self) -> bool:
        return self.algorithm != "Fixed_param"

    @property
    def is_adapted(self) -> bool:
        return self.warmup > 0 and self.control.get("adapt_engaged", True)

    @property
    def adapt_delta(self) -> float:
        return self.control.get("adapt_delta", Defaults.adapt_delta)

    @property
    def max_treedepth(self) -> int:
        return self.control.get("max_treedepth", Defaults.max_treedepth)


@dataclass(frozen=True, kw_only=True)
class OptimizationSettings(_InitializedSettings):
    algorithm: str
    iter: int
    jacobian: bool
    hessian: bool = False
    draws: int = 0


@dataclass(frozen=True, kw_only=True)
class LaplaceSettings:
    algorithm: ClassVar[str] = "Laplace"
    seed: int
    draws: int
    jacobian: bool


@dataclass(frozen=True, kw_only=True)
class PathfinderSettings(_InitializedSettings):
    algorithm: ClassVar[str] = "Pathfinder"
    draws: int = 1000
    num_paths: int = 4
    max_lbfgs_iters: int = 1000
    history_size: int = 5
    selection: Selection = field(default_factory=Selection)


@dataclass(frozen=True, kw_only=True)
class VariationalSettings(_InitializedSettings):
    algorithm: str
    iter: int
    output_samples: int
    tol_rel_obj: float
    grad_samples: int
    elbo_samples: int
    selection: Selection = field(default_factory=Selection)


@dataclass(frozen=True, kw_only=True)
class GeneratedQuantitiesSettings:
    algorithm: ClassVar[str] = "generated quantities"
    seed: int


@dataclass(frozen=True, kw_only=True)
class LogDensitySettings:
    seed: int
    jacobian: bool = True


ApproximationSettings = VariationalSettings | PathfinderSettings | LaplaceSettings
# Of the methods that return a fit.
Settings = SamplingSettings | ApproximationSettings | GeneratedQuantitiesSettings


def check_seed(seed: int | None) -> int:
    return secrets.randbits(31) if seed is None else validate_integer("seed", seed, 0, 2**32 - 1)


def check_schedule(iter: float, warmup: float | None, thin: int) -> dict[str, Any]:
    iter = validate_integer("iter", iter, 1, MAX_ITER)
    warmup = iter // 2 if warmup is None else validate_integer("warmup", warmup, 0, MAX_ITER)
    if warmup >= iter:
        raise SettingsError(
            f"warmup={warmup} leaves no draws, because iter={iter} includes warmup. "
            f"For 1000 draws, pass iter={warmup + 1000}."
        )
    return {"iter": iter, "warmup": warmup, "thin": validate_integer("thin", thin, 1, iter)}


def check_chains(chains: int, chain_id: int | Iterable[int]) -> list[int]:
    chains = validate_integer("chains", chains, 1, MAX_CHAINS)
    if not isinstance(chain_id, Iterable):
        first = validate_integer("chain_id", chain_id, 1, MAX_CHAIN_ID)
        return list(range(first, first + chains))
    ids = [validate_integer("chain_id", i, 1, MAX_CHAIN_ID) for i in chain_id]
    if not len(ids) == len(set(ids)) == chains:
        raise make_argument_error(
            "chain_id", ids, f"pass the first id, or {chains} different ones."
        )
    return ids


def check_control(control: ParameterValues | None) -> dict[str, Any]:
    if not isinstance(control, Mapping | None):
        raise make_argument_error("control", control, "pass a dict such as {'adapt_delta': 0.95}.")
    return {
        k: _CONTROL[validate_choice("control key", k, _CONTROL)](k, v)
        for k, v in (control or {}).items()
    }


def check_init(
    init: Any, init_r: float, chain_ids: list[int]
) -> tuple[list[ParameterValues] | None, float]:
    """The values that each chain starts from, if any, and the radius for the rest."""
    radius = validate_open_interval("init_r", init_r, 0)
    if isinstance(init, str | int | float) and not isinstance(init, bool):
        if init == "random":
            return None, radius
        if init in (0, "0"):
            return None, 0.0
    values = init
    if callable(init):
        values = [_call_init_function(init, chain) for chain in chain_ids]
    elif isinstance(init, Mapping):
        values = [init] * len(chain_ids)
    if not (isinstance(values, list | tuple) and all(isinstance(v, Mapping) for v in values)):
        forms = "'random', 0, a dict, a dict per chain, a function that returns a dict"
        raise make_argument_error(
            "init", init, f"pass {forms} or, to sample, 'pathfinder'. A radius goes in init_r."
        )
    if len(values) != len(chain_ids):
        raise SettingsError(
            f"init has {len(values)} dicts for {len(chain_ids)} chains. "
            "Pass one dict per chain, or a single dict for all."
        )
    return list(values), radius


def _call_init_function(function: Callable[..., ParameterValues], chain_id: int) -> ParameterValues:
    """Call `function`, passing `chain_id` to its required parameter or to one of that name."""
    parameters = inspect.signature(function).parameters
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [p for p in parameters.values() if p.kind not in variadic and p.default is p.empty]
    if len(required) > 1:
        raise make_argument_error(
            "init", function, "pass a function of nothing, or of the chain's id alone."
        )
    parameter = required[0] if required else parameters.get("chain_id")
    if parameter is None:
        return function()
    if parameter.kind is parameter.POSITIONAL_ONLY:
        return function(chain_id)
    return function(**{parameter.name: chain_id})
