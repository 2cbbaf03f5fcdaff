"""Errors for ambiguous text columns, and the warning about rows with missing values."""

import numpy as np
import pandas as pd

from pystanbook._util.console import emit_warning
from pystanbook._util.formatting import format_list
from pystanbook.errors import DataError
from pystanbook.regression.formula import text_values
from pystanbook.regression.formula.dataframe_columns import get_column, is_factor, is_plain_text


def check_missing_markers(data: pd.DataFrame, name: str) -> None:
    """Refuse a text column that has a cell such as ``"NA"``, which may or may not be a level."""
    column = get_column(data, name)
    if not is_plain_text(column):
        return
    is_marker = column.isin(text_values.MISSING_MARKERS).to_numpy()
    if is_marker.any():
        index = int(is_marker.argmax())
        raise DataError(
            f"Column {name!r} has the text {column[index]!r} in row {index + 1:,}. If it means a "
            "missing value, read it as one (na_values= in pandas, null_values= in polars); if it "
            f"is a level, write factor({name}) or make the column a categorical."
        )


def check_text_column(data: pd.DataFrame, name: str) -> None:
    """Refuse a text column in which most cells are numbers or dates, or that has an ``"NA"``."""
    column = get_column(data, name)
    if not is_plain_text(column):
        return
    codes, texts = pd.factorize(column)
    kinds = np.array([*map(text_values.classify_text, texts), "missing"])[codes]
    for kind, remedy in [("number", "numbers"), ("date", "numbers, such as days since the first")]:
        if (kinds == kind).sum() <= (kinds == "word").sum():
            continue
        is_other = (kinds != kind) & (kinds != "missing")
        index = int(is_other.argmax() if is_other.any() else (kinds == kind).argmax())
        raise DataError(
            f"Column {name!r} holds {kind}s as text: row {index + 1:,} has {column[index]!r}. "
            f"Convert it to {remedy}, with any unreadable cell as a missing value. If each value "
            f"is a level, write factor({name}) or make the column a categorical."
        )
    check_missing_markers(data, name)


def report_dropped_rows(frame: pd.DataFrame, is_complete: np.ndarray) -> None:
    """Warn about the rows that the mask `is_complete` excludes; raise DataError if it is all."""
    if not len(is_complete):
        raise DataError("The data has no rows.")
    if is_complete.all():
        return
    names = frame.columns[frame[~is_complete].isna().any()]
    cause = f"missing values in {format_list(map(repr, names))}" if len(names) else "missing values"
    if not is_complete.any():
        raise DataError(f"Every row of the data has {cause}.")
    message = f"Dropped {(~is_complete).sum():,} of {len(is_complete):,} rows with {cause}."
    if any(is_factor(frame[name]) for name in names):
        message += (
            " pandas reads texts such as 'None' and 'NA' as missing; if one is a level, pass "
            "keep_default_na=False and na_values=[''] to read_csv."
        )
    emit_warning(message, UserWarning)
