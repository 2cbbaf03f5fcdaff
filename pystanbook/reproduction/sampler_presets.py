"""The sampler settings of the readings, shared by the report and the notebooks."""

from copy import deepcopy
from typing import Any

from pystanbook._util.validation import validate_choice

BOOK_SEED = 84735
_CHAPTER_PRESET = {"chains": 4, "iter": 5000 * 2}
SAMPLER_PRESETS: dict[str, dict[str, Any]] = {
    "chapter": _CHAPTER_PRESET,
    "short": _CHAPTER_PRESET | {"iter": 50 * 2},
    "thinned": _CHAPTER_PRESET | {"thin": 10},
    "three_chains": {"chains": 3, "iter": 12_000},
    "note": {"chains": 10, "iter": 10_000, "warmup": 0},
    "defaults": {},
    "careful": {"iter": 6000, "warmup": 1000, "control": {"adapt_delta": 0.95}},
}


def book_settings(run: str) -> dict[str, Any]:
    """The sampler's settings for one of the runs that ``pystanbook reproduce`` makes.

    Parameters
    ----------
    run
        ``"chapter"`` is the usual run of *Bayes Rules!* chapter 6, ``"short"`` and ``"thinned"``
        are those of its diagnostics, and ``"three_chains"`` is that of two exercises. For eight
        schools, ``"note"`` is the course note's, with no warmup; ``"defaults"`` has only the seed;
        and ``"careful"`` is longer, with smaller steps.

    Returns
    -------
    dict
        Arguments for `stan`, with the book's seed. Pass them as ``**settings``.

    Examples
    --------
    >>> import pystanbook as ps
    >>> ps.book_settings("short")
    {'chains': 4, 'iter': 100, 'seed': 84735}
    """
    return deepcopy(SAMPLER_PRESETS[validate_choice("run", run, SAMPLER_PRESETS)]) | {
        "seed": BOOK_SEED
    }
