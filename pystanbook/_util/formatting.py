"""Formatting of lists, values and numbers for messages."""

import difflib
import math
import reprlib
from collections.abc import Iterable, Sequence


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Join `items` with commas and "and", truncating the list after `max_items`.

    >>> format_list("abc"), format_list("abcd", max_items=2)
    ('a, b and c', 'a, b and 2 more')
    """
    words = [str(item) for item in items]
    if len(words) > max_items:
        words[max_items:] = [f"{len(words) - max_items:,} more"]
    phrases = [", ".join(words[:-1]), *words[-1:]]
    return " and ".join(phrase for phrase in phrases if phrase) or "none"


def suggest_closest_name(name: object, candidates: Iterable[object]) -> str:
    """Return " Did you mean ...?" for the candidate most similar to `name`, or "" if none is."""
    by_lowercase = {str(candidate).lower(): str(candidate) for candidate in candidates}
    matches = difflib.get_close_matches(str(name).lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[matches[0]]!r}?" if matches else ""


def format_value(value: object) -> str:
    """Return the repr of `value`, truncated for use in a message."""
    return reprlib.repr(value)


def to_printable(text: str) -> str:
    """Replace surrogates, which come from non-UTF-8 filenames and cannot be encoded."""
    return text.encode(errors="replace").decode()


def format_pareto_k_warning(k: float) -> str:
    return (
        f"The Pareto k diagnostic is {k:.2f}, above 0.7: the approximation may be far from the "
        "posterior. Use sampling()."
    )


def format_to_precision(spread: float, values: Sequence[float]) -> list[str]:
    """Format `values` with enough decimals for two significant digits of `spread`, at least two.

    >>> format_to_precision(0.004, [1.23456]), format_to_precision(1e-20, [1.23456e-19])
    (['1.2346'], ['1.235e-19'])
    """
    decimals = max(2, 1 - math.floor(math.log10(spread))) if 0 < spread < math.inf else 2
    format_spec = f".{decimals}f" if decimals <= 8 and not max(map(abs, values)) > 1e9 else ".4g"
    return [format(value, format_spec) for value in values]


def escape_mathjax(markup: str) -> str:
    """Escape the dollar signs in HTML `markup`, so that a notebook does not typeset it as math."""
    return markup.replace("$", "<span>$</span>")


def format_significant_digits(value: float, digits: int = 3) -> str:
    """Round `value` to `digits` significant digits, and format it with thousands separators.

    >>> [format_significant_digits(value) for value in (-5091.2, 0.012345, 2.5e80)]
    ['-5,090', '0.0123', '2.5e+80']
    """
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.9g}"
