"""Render a self-contained HTML page from sections of text, tables and figures."""

import base64
import hashlib
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd

from pystanbook._util.files import PathLike, write_atomically
from pystanbook.diagnosis.result import Diagnosis
from pystanbook.fit.record import get_software_versions
from pystanbook.fit.stanfit import StanFit


class ReportFigure(NamedTuple):
    name: str
    caption: str
    png: bytes
    table: pd.DataFrame | None = None  # shown beside the image


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    diagnosis: Diagnosis | None = None
    table: pd.DataFrame | None = None
    expand_label: str = ""  # if set, the table is collapsed under this label
    figures: Sequence[ReportFigure] = ()
    code: str = ""


def collect_provenance(seed: int, fits: Iterable[StanFit]) -> dict[str, object]:
    """Return the seed, platform, versions and program hashes that determine the results."""
    provenance = {
        "seed": seed,
        "platform": f"{platform.system()} {platform.machine()}",
        **get_software_versions(),
    }
    for fit in fits:
        provenance |= fit.record.output.software
        code_hash = hashlib.sha256(fit.get_stancode().encode()).hexdigest()
        provenance[f"SHA-256 of {fit.model_name}"] = code_hash
    return provenance


def write_page(
    path: PathLike,
    title: str,
    introduction: str,
    sections: Sequence[Section],
    provenance: Mapping[str, object],
) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.get_template("page.html").render(
        title=title, introduction=introduction, sections=sections, provenance=provenance
    )
    write_atomically(path, page.encode(errors="replace"))
