"""Timers that the benchmark's parts share."""

from statistics import median
from time import perf_counter


def time_call(function, *args, **options):
    """Return the seconds that one call takes."""
    start = perf_counter()
    function(*args, **options)
    return perf_counter() - start


def measure_interleaved(functions, repeats):
    """Return each function's median result. Interleaving the calls spreads noise evenly."""
    rounds = [[function() for function in functions.values()] for _ in range(repeats)]
    return dict(zip(functions, map(median, zip(*rounds, strict=True)), strict=True))
