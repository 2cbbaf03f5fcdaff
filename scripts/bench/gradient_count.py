"""Count the gradients of CmdStan's runs, warmup included, although a fit does not keep them."""

from contextlib import contextmanager
from unittest.mock import patch

from pystanbook.engine.cmdstan.run import CmdStanRun

_LEAPFROG_COLUMN = 4


def count_and_drop_rows(csv_path, dropped_count):
    """Return the leapfrog steps of each row, and remove the first `dropped_count` rows."""
    lines = csv_path.read_text().splitlines(keepends=True)
    _, *row_indices = (index for index, line in enumerate(lines) if not line.startswith("#"))
    counts = [int(float(lines[index].split(",")[_LEAPFROG_COLUMN])) for index in row_indices]
    dropped = set(row_indices[:dropped_count])
    csv_path.write_text("".join(line for index, line in enumerate(lines) if index not in dropped))
    return counts


@contextmanager
def record_leapfrog_counts():
    """Yield a list that receives the leapfrog steps of every iteration of every run."""
    counts = []
    call_method_per_chain = CmdStanRun.call_method_per_chain

    def call_with_warmup(run, method, options_by_chain, *args, **kwargs):
        if kwargs.get("quiet"):  # a probe of the output's size
            return call_method_per_chain(run, method, options_by_chain, *args, **kwargs)
        saving = {key: options | {"save_warmup": True} for key, options in options_by_chain.items()}
        jobs = call_method_per_chain(run, method, saving, *args, **kwargs)
        for job, options in zip(jobs, options_by_chain.values(), strict=True):
            if job.csv_path and job.console.iteration:
                dropped_count = 0 if options["save_warmup"] else options["iter_warmup"]
                counts.extend(count_and_drop_rows(job.csv_path, dropped_count))
        return jobs

    with patch.object(CmdStanRun, "call_method_per_chain", call_with_warmup):
        yield counts
