"""The complete state of a fit."""

import functools
import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import pystanbook
from pystanbook.draws.containers import RunOutput
from pystanbook.program.stan_program import Program
from pystanbook.program.static_analysis import ProgramOutline
from pystanbook.settings import Settings


@functools.cache
def get_software_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("arviz", "numpy")}
    return {"pystanbook": pystanbook.__version__, "python": platform.python_version(), **libraries}


@dataclass(frozen=True, eq=False, kw_only=True)
class FitRecord:
    """Self-contained values with no file references, so that a fit can be pickled and saved."""

    name: str
    program: Program | None  # None for draws that were read from CSV files
    data: dict[str, Any]
    settings: Settings
    output: RunOutput
    outline: ProgramOutline | None = None
    predictive: dict[str, str] = field(default_factory=dict)  # observed name -> replicate name
    layer: dict[str, Any] | None = None  # opaque JSON, stored for a higher layer
    versions: dict[str, str] = field(default_factory=lambda: dict(get_software_versions()))
