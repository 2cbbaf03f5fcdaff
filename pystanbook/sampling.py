"""From rstan's sampling arguments to validated settings, and from those to an engine's output."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pystanbook import initialization
from pystanbook._util.posix import count_usable_cores
from pystanbook._util.validation import validate_boolean, validate_choice, validate_integer
from pystanbook.draws.containers import RunOutput
from pystanbook.engine import get_engine
from pystanbook.program.stan_program import Program
from pystanbook.settings import (
    MAX_CHAINS,
    Defaults,
    Init,
    SamplingSettings,
    check_chains,
    check_control,
    check_schedule,
)


def build_sampling_settings(
    program: Program,
    *,
    chains: int = Defaults.chains,
    iter: float = Defaults.iter,
    warmup: float | None = None,
    thin: int = Defaults.thin,
    seed: int | None = None,
    init: Init = Defaults.init,
    init_r: float = Defaults.init_r,
    algorithm: str = Defaults.algorithm,
    control: Mapping[str, Any] | None = None,
    chain_id: int | Sequence[int] = Defaults.chain_id,
    cores: int | None = None,
    refresh: int | None = None,
    save_warmup: bool = Defaults.save_warmup,
    threads_per_chain: int = 1,
    verbose: bool = False,
) -> SamplingSettings:
    """Validate these arguments of `StanModel.sampling`. The settings keep every variable."""
    chain_ids = check_chains(chains, chain_id)
    validate_choice("algorithm", algorithm, ("NUTS", "Fixed_param"))
    thread_count = validate_integer("threads_per_chain", threads_per_chain, 1, MAX_CHAINS)
    if cores is None:
        cores = max(count_usable_cores() // thread_count, 1)
    if refresh is not None:
        refresh = max(0, validate_integer("refresh", refresh, -1))
    return SamplingSettings(
        algorithm=algorithm if program.blocks["parameters"] else "Fixed_param",
        chain_ids=chain_ids,
        control=check_control(control),
        save_warmup=validate_boolean("save_warmup", save_warmup),
        threads_per_chain=thread_count,
        cores=validate_integer("cores", cores, 1),
        refresh=refresh,
        **check_schedule(iter, warmup, thin),
        **initialization.build_initialization_settings(
            program, seed, init, init_r, chain_ids, verbose
        ),
    )


def run_sampler(
    program: Program, data: dict[str, Any], settings: SamplingSettings
) -> tuple[SamplingSettings, RunOutput]:
    """Sample, and return the settings that took effect with the output."""
    output = get_engine(program.engine).sample(program, data, settings)
    if "stepsize__" not in output.draws.sampler:  # with this data, every parameter has size 0
        settings = replace(settings, algorithm="Fixed_param")
    return settings, output
