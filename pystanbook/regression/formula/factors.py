"""R's factors, represented as pandas categoricals whose levels are strings."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pystanbook._util.formatting import to_printable
from pystanbook.regression.formula.collation import make_collation_key


def format_level(value: Any) -> str:
    """Format `value` as R does, so that 2011 and 2011.0 are one level."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        return str(int(value)) if value % 1 == 0 and abs(float(value)) < 2**63 else f"{value:.15g}"
    return to_printable(str(value)).replace("\0", "?")


def _make_sort_key(value: Any) -> Any:
    return make_collation_key(value) if isinstance(value, str) else value


def as_factor(column: pd.Series) -> pd.Series:
    """Return a categorical unchanged, and any other column as a factor with sorted levels."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    codes, values = pd.factorize(column)
    levels = values.tolist()
    order = sorted(range(len(levels)), key=lambda i: _make_sort_key(levels[i]))
    ranks = np.append(np.argsort(order), -1).astype(int)
    return make_factor(ranks[codes], [levels[i] for i in order])


def make_factor(codes: np.ndarray, levels: list[Any]) -> pd.Series:
    """Build a factor. The code -1 is a missing value; `levels` that format equally are merged."""
    merged, texts = pd.factorize(np.array([format_level(level) for level in levels], object))
    return pd.Series(pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(texts)))


def rename_levels(factor: pd.Series, levels: Iterable[str | None]) -> pd.Series:
    """Give each level a new name. Equal names merge, and None makes a level's rows missing."""
    new_codes, names = pd.factorize(np.array(list(levels), object))
    codes = np.append(new_codes, -1)[factor.cat.codes.to_numpy()]
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names, dtype="str")))
