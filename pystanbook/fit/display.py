"""A fit's summary as text and as HTML."""

import html
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from pystanbook import engine
from pystanbook._util.formatting import escape_mathjax, format_to_precision
from pystanbook.diagnostics.summary_tables import DEFAULT_PROBS, summary
from pystanbook.draws.containers import Draws
from pystanbook.draws.labels import Quantities, get_base_name
from pystanbook.draws.selection import Selection, select_variables
from pystanbook.fit.record import FitRecord
from pystanbook.settings import SamplingSettings

MAX_ROWS = 100
_MAX_UNFOLDED_ROWS = 10  # a foldable variable with more elements is truncated
_FOLDED_ROW_COUNT = 3  # the rows that remain of it


class SummaryView(NamedTuple):
    """The content of a printed fit."""

    heading: list[str]
    draws: Draws  # with the variables in display order
    foldable: list[str]  # names of the variables that may be truncated to their first elements


def format_heading(record: FitRecord) -> str:
    settings = record.settings
    chain_count, draws_per_chain = record.output.draws.shape
    draw_count = chain_count * draws_per_chain
    if not isinstance(settings, SamplingSettings):
        return f"{record.name}: {draw_count:,} draws ({settings.algorithm}, seed={settings.seed})."
    chains = f"{chain_count} chains" if chain_count > 1 else "1 chain"
    details = (
        f"iter={settings.iter}, warmup={settings.warmup}, thin={settings.thin}, "
        f"seed={settings.seed}"
    )
    engine_name = engine.identify_engine(record.output.software)
    if engine_name != engine.DEFAULT_ENGINE_NAME:
        details += f", by {engine_name}"
    return (
        f"{record.name}: {chains} of {draws_per_chain:,} draws, {draw_count:,} in all ({details})."
    )


def format_summary(table: pd.DataFrame, digits: int | None = None) -> pd.DataFrame:
    """Convert a summary table to strings. Without `digits`, a row's sd sets its precision."""
    rows = [_format_summary_row(row, digits) for row in table.to_numpy().tolist()]
    return pd.DataFrame(rows, table.index, table.columns)


def _format_summary_row(row: list[float], digits: int | None) -> list[str]:
    *estimates, n_eff, rhat = row
    if digits is None:
        mean, _, sd = estimates[:3]
        cells = format_to_precision(sd if sd > 0 else abs(mean), estimates)
    else:
        cells = [f"{estimate:.{digits}f}" for estimate in estimates]
    rhat_decimals = max(digits or 0, 2)
    return [*cells, f"{n_eff:.0f}", f"{rhat:.{rhat_decimals}f}"]


def build_summary_view(record: FitRecord) -> SummaryView:
    """Order the variables by program block, and mark the generated quantities as foldable."""
    draws = record.output.draws
    blocks = record.program.blocks if record.program else {}
    block_indices = {name: index for index, block in enumerate(blocks.values()) for name in block}
    names = sorted(
        draws.variables, key=lambda name: block_indices.get(get_base_name(name), len(blocks))
    )
    generated_block = blocks.get("generated quantities", {})
    generated_names = [name for name in names if get_base_name(name) in generated_block]
    # If a fit has only generated quantities, they are its result and are shown in full.
    has_other_variables = bool(set(names) - {*generated_names, "lp__"})
    return SummaryView(
        heading=[format_heading(record)],
        draws=replace(draws, variables={name: draws.variables[name] for name in names}),
        foldable=generated_names if has_other_variables else [],
    )


def format_overview(
    view: SummaryView, probs: Sequence[float] = DEFAULT_PROBS, digits: int | None = None
) -> tuple[pd.DataFrame, str]:
    """Return at most MAX_ROWS formatted summary rows, and a note that counts the omitted rows."""
    labels: list[str] = []
    ellipsis_labels = []  # the last visible label of each folded variable
    total_row_count = 0
    for name, values in view.draws.variables.items():
        element_labels = Quantities({name: values}).labels
        total_row_count += len(element_labels)
        if len(element_labels) > _MAX_UNFOLDED_ROWS and name in view.foldable:
            element_labels = element_labels[:_FOLDED_ROW_COUNT]
            ellipsis_labels.append(element_labels[-1])
        labels += element_labels
    if len(labels) > MAX_ROWS:
        labels = labels[: MAX_ROWS - 1] + labels[-1:]  # the last row is normally lp__
    variables = select_variables(view.draws.variables, Selection(labels or None))
    cells = format_summary(summary(replace(view.draws, variables=variables), probs=probs), digits)
    cells.index = cells.index.where(~pd.Index(labels).isin(ellipsis_labels), cells.index + " ...")
    omitted_count = total_row_count - len(labels)
    note = f"{omitted_count:,} more rows are in fit.summary()." if omitted_count else ""
    return cells, note


def format_text(view: SummaryView, cells: pd.DataFrame, *notes: str) -> str:
    """Return the heading, the table and the non-empty `notes` as plain text."""
    return "\n".join([*view.heading, "", cells.to_string(), *filter(None, notes)])


def format_html(view: SummaryView, cells: pd.DataFrame, *notes: str) -> str:
    """Return the heading, the table and the non-empty `notes` as HTML."""
    table = cells.to_html(border=0)
    return escape_mathjax(_format_paragraphs(view.heading) + table + _format_paragraphs(notes))


def _format_paragraphs(texts: Sequence[str]) -> str:
    return "".join(f"<p>{html.escape(text)}</p>" for text in texts if text)
