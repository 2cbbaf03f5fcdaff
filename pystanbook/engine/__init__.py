"""Inference engines. Code above this package uses only the names that are exported here."""

from pystanbook.engine.interface import (
    DEFAULT_ENGINE_NAME,
    ENGINE_NAMES,
    Engine,
    get_engine,
    identify_engine,
    read_csv,
    resolve_engine_name,
)

__all__ = [
    "DEFAULT_ENGINE_NAME",
    "ENGINE_NAMES",
    "Engine",
    "get_engine",
    "identify_engine",
    "read_csv",
    "resolve_engine_name",
]
