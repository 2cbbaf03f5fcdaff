"""The progress bar of a sampling run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pystanbook._util.console import create_progress_bar
from pystanbook.settings import SamplingSettings


class SamplingProgress(NamedTuple):
    advance: Callable[[int], object]  # takes a number of completed iterations
    refresh_interval: int  # the iterations between the sampler's progress lines


@contextmanager
def show_sampling_progress(
    settings: SamplingSettings, iterations_per_chain: int
) -> Iterator[SamplingProgress]:
    """Show one progress bar for all chains, unless `settings.refresh` is 0."""
    chain_count = len(settings.chain_ids)
    title = "Sampling 1 chain" if chain_count == 1 else f"Sampling {chain_count} chains"
    total = chain_count * iterations_per_chain
    with create_progress_bar(title, enabled=settings.refresh != 0, total=total) as bar:
        if bar.disable:
            refresh_interval = iterations_per_chain
        else:
            refresh_interval = settings.refresh or max(1, iterations_per_chain // 100)
        yield SamplingProgress(bar.update, refresh_interval)
