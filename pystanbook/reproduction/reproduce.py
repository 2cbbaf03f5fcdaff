"""Draw the figures, run the numerical checks, and write the results."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from pystanbook._util.console import create_progress_bar
from pystanbook._util.files import PathLike, write_atomically
from pystanbook._util.validation import validate_choice
from pystanbook.plots.layout import render_png
from pystanbook.report.page import ReportFigure, Section, collect_provenance, write_page

# Importing these modules registers their figures and checks.
from pystanbook.reproduction import (  # noqa: F401
    chapter6_figures,
    eight_schools_figures,
    exercises,
    reference_values,
    supplementary_figures,
)
from pystanbook.reproduction.fit_cache import FitCache
from pystanbook.reproduction.registry import CHECKS, FIGURES, Check
from pystanbook.reproduction.sampler_presets import BOOK_SEED
from pystanbook.settings import EngineName

FigureChecks = list[tuple[str, Check]]  # each with the id of its figure

_SECTION_TITLES = {  # by the prefix of a figure's id
    "6": "Bayes Rules!, chapter 6",
    "note": "The note on eight schools",
    "exercise": "The chapter's exercises",
    "beyond": "Beyond the readings",
}
_INTRODUCTION = (
    "Chapter 6 of Bayes Rules! by Alicia A. Johnson, Miles Q. Ott and Mine Dogucu, and Matthew "
    "Stephens's course note on the normal means model, run again with their settings."
)
_MATCH_DEFINITION = (
    "A seed gives other draws here than in R, so a number matches if it is within rounding or "
    "Monte Carlo error of the published or exact one. A distance is the largest difference "
    "between two distribution functions."
)
_DKW_DEFINITION = (
    "DKW is the Dvoretzky-Kiefer-Wolfowitz bound on the distance of independent draws."
)
_TABLE_COLUMNS = ("Number", "Result", "Ours", "Expected", "Source", "Allowed", "Why that range")


def write_reproduction(
    output_directory: PathLike,
    only: Collection[str] = (),
    seed: int = BOOK_SEED,
    engine: EngineName | None = None,
) -> FigureChecks:
    """Write figures/, results.json and report.html for the figure ids in `only`, or else all."""
    figure_ids = _select_figure_ids(only)
    runs, directory = FitCache(seed, engine), Path(output_directory)
    figures: list[ReportFigure] = []
    checks: FigureChecks = []
    with create_progress_bar("Reproducing", total=len(figure_ids), unit="figure") as bar:
        for figure_id in figure_ids:
            png = render_png(FIGURES[figure_id].draw_figure(runs))
            write_atomically(directory / "figures" / f"{figure_id}.png", png)
            figure_checks = []
            if figure_id in CHECKS:
                figure_checks = [(figure_id, check) for check in CHECKS[figure_id](runs)]
            checks += figure_checks
            table = build_check_table(figure_checks).set_index("Number")
            table = table[["Ours", "Expected", "Result"]]
            figures.append(ReportFigure(figure_id, FIGURES[figure_id].caption, png, table))
            bar.update()
    provenance = collect_provenance(runs.seed, runs.fits.values())
    _write_results(directory / "results.json", figures, checks, provenance)
    _write_report(directory / "report.html", figures, checks, provenance)
    return checks


def _get_prefix(figure_id: str) -> str:
    return figure_id.partition(".")[0]


def _select_figure_ids(only: Collection[str]) -> list[str]:
    """Validate `only`, and return its ids (or all, if it is empty) in the report's order."""
    prefixes = list(_SECTION_TITLES)
    all_ids = sorted(FIGURES, key=lambda figure_id: prefixes.index(_get_prefix(figure_id)))
    selected_ids = {validate_choice("--only", figure_id, all_ids) for figure_id in only}
    return [figure_id for figure_id in all_ids if not selected_ids or figure_id in selected_ids]


def _write_results(
    path: Path, figures: list[ReportFigure], checks: FigureChecks, provenance: Mapping[str, object]
) -> None:
    results = {
        "ok": all(check.ok for _, check in checks),
        "provenance": provenance,
        "numbers": [_serialize_check(figure_id, check) for figure_id, check in checks],
        "figures": {
            figure.name: {"file": f"figures/{figure.name}.png", "caption": figure.caption}
            for figure in figures
        },
    }
    write_atomically(path, f"{json.dumps(results, indent=1)}\n".encode())


def _serialize_check(figure_id: str, check: Check) -> dict[str, object]:
    return {
        "figure": figure_id,
        "name": check.name,
        "expected": _to_json_number(check.expected),
        "ours": _to_json_number(check.actual),
        "low": _to_json_number(check.lower),
        "high": _to_json_number(check.upper),
        "reason": check.reason,
        "source": check.source,
        "verdict_only": check.verdict_only,
        "ok": check.ok,
    }


def _to_json_number(value: float) -> float | str:
    """Convert infinity and NaN, which JSON lacks, to strings."""
    return value if math.isfinite(value) else str(value)


def _write_report(
    path: Path, figures: list[ReportFigure], checks: FigureChecks, provenance: Mapping[str, object]
) -> None:
    failed_checks = [(figure_id, check) for figure_id, check in checks if not check.ok]
    summary = [format_summary(checks), _MATCH_DEFINITION]
    sections = [Section("Result", paragraphs=summary, table=build_check_table(failed_checks))]
    for prefix, title in _SECTION_TITLES.items():
        section_figures = [figure for figure in figures if _get_prefix(figure.name) == prefix]
        if section_figures:
            sections.append(Section(title, figures=section_figures))
    sections.append(
        Section(
            "All numbers",
            paragraphs=[_DKW_DEFINITION],
            table=build_check_table(checks),
            expand_label="Show each number, the range it must lie in, and why",
        )
    )
    write_page(path, "The readings, reproduced", _INTRODUCTION, sections, provenance)


def format_summary(checks: FigureChecks) -> str:
    matches = [check.ok for _, check in checks if not check.verdict_only]
    verdicts = [check.ok for _, check in checks if check.verdict_only]
    summary = f"{sum(matches)} of {len(matches)} numbers match."
    if verdicts:
        summary += (
            f" Of the R-hats and divergence counts that cannot match, {sum(verdicts)} of "
            f"{len(verdicts)} give the same verdict."
        )
    return summary


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def build_check_table(checks: FigureChecks) -> pd.DataFrame:
    """Return a table of strings with a row for each check, indexed by figure id."""
    rows = [
        (
            figure_id,
            check.name,
            check.result,
            _format_number(check.actual),
            _format_number(check.expected),
            check.source,
            f"{_format_number(check.lower)} to {_format_number(check.upper)}",
            check.reason,
        )
        for figure_id, check in checks
    ]
    return pd.DataFrame(rows, columns=["Figure", *_TABLE_COLUMNS]).set_index("Figure")
