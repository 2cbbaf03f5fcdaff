"""The HTML report of one fit."""

from typing import Any

import numpy as np

from pystanbook._util.files import PathLike
from pystanbook.diagnosis.result import Diagnosis
from pystanbook.draws.labels import Quantities, get_base_name
from pystanbook.fit import display
from pystanbook.fit.stanfit import StanFit
from pystanbook.plots.layout import render_png
from pystanbook.plots.mcmc_distributions import mcmc_dens_overlay
from pystanbook.plots.mcmc_scatterplots import mcmc_pairs
from pystanbook.plots.mcmc_traces import mcmc_trace
from pystanbook.report.page import ReportFigure, Section, collect_provenance, write_page

_MAX_PANELS = 9
_MAX_PAIR_QUANTITIES = 4


def _choose_plot_labels(fit: StanFit) -> list[str]:
    """Return the labels of up to `_MAX_PANELS` quantities, ending with lp__.

    Parameters come first, and every variable's first element precedes any variable's second.
    """
    parameters = fit.record.program.blocks["parameters"] if fit.record.program else {}
    sort_keys = {}
    for variable_index, (name, values) in enumerate(fit.draws.variables.items()):
        if name == "lp__":
            continue
        is_derived = get_base_name(name) not in parameters
        for element_index, label in enumerate(Quantities({name: values}).labels[:_MAX_PANELS]):
            sort_keys[label] = (is_derived, element_index, variable_index)
    labels = sorted(sort_keys, key=lambda label: sort_keys[label])
    return [*labels[: _MAX_PANELS - 1], "lp__"]


def _render_figure(name: str, caption: str, axes: Any) -> ReportFigure:
    return ReportFigure(name, caption, render_png(np.ravel(axes)[0].figure))


def write_fit_page(fit: StanFit, diagnosis: Diagnosis, path: PathLike) -> None:
    labels = _choose_plot_labels(fit)
    figures = [
        _render_figure(
            "Traces.", "Converged chains overlap and show no trend.", mcmc_trace(fit, labels)
        ),
        _render_figure(
            "Densities.", "Converged chains give the same curve.", mcmc_dens_overlay(fit, labels)
        ),
    ]
    if len(labels) > 1:
        pair_axes = mcmc_pairs(fit, labels[:_MAX_PAIR_QUANTITIES])
        figures.append(_render_figure("Pairs.", "Divergences, if any, are red.", pair_axes))
    table, truncation_note = display.format_overview(display.build_summary_view(fit.record))
    selection_note = f"{len(labels)} of {len(fit.flat_names):,} quantities are shown."
    sections = [
        Section("Diagnosis", diagnosis=diagnosis),
        Section("Summary", paragraphs=[truncation_note], table=table),
        Section("Plots", paragraphs=[selection_note], figures=figures),
        Section("Program", code=fit.get_stancode()),
    ]
    provenance = collect_provenance(fit.get_seed(), [fit])
    write_page(path, fit.model_name, display.format_heading(fit.record), sections, provenance)
