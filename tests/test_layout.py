"""The design that docs/development.md describes."""

import ast
import re

from pystanbook import engine
from tests.helpers import ROOT, run_python

PACKAGE = ROOT / "pystanbook"
LAYOUT = (
    (ROOT / "docs" / "development.md").read_text().partition("## Layout")[2].partition("\n## ")[0]
)
ROWS = re.findall(r"(?m)^\| (`.*?) \|", LAYOUT)
LAYERS = [name for row in ROWS for name in re.findall(r"`(\w+)", row)]
ENGINE_INTERFACE = {f"pystanbook.engine.{name}" for name in engine.__all__}


def iter_modules(layers=LAYERS):
    """Yield the layer, the module name and the syntax tree of each module of `layers`."""
    for path in sorted(PACKAGE.glob("**/*.py")):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        if parts[0] in layers:
            name = ".".join(["pystanbook", *parts]).removesuffix(".__init__")
            yield parts[0], name, ast.parse(path.read_text())


def iter_imports():
    """Yield each layer with each name that it imports, at the top of a module or in a function."""
    for layer, _, tree in iter_modules():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                yield from ((layer, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((layer, alias.name) for alias in node.names)


def list_loaded_modules(layers):
    """Import every module of `layers` in a new process, and return all that it then has loaded."""
    names = [name for _, name, _ in iter_modules(layers)]
    return run_python(f"import sys, {', '.join(names)}; print(*sys.modules)").split()


def test_layout_lists_every_layer():
    names = {path.stem for path in PACKAGE.iterdir() if path.is_dir() or path.suffix == ".py"}
    assert {name for name in names if not name.startswith("__")} == set(LAYERS)


def test_imports_point_one_way():
    for layer, name in iter_imports():
        if name.startswith("pystanbook."):
            assert LAYERS.index(name.split(".")[1]) <= LAYERS.index(layer), (layer, name)


def test_imports_and_arguments_are_explicit():
    for _, name, tree in iter_modules():
        calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        called = {call.rpartition(".")[2] for call in calls}
        assert not called & {"import_module", "__import__", "locals", "globals"}, name


def test_layers_below_regression_do_not_load_it():
    loaded = list_loaded_modules(LAYERS[: LAYERS.index("regression")])
    assert "pystanbook.model" in loaded
    assert [name for name in loaded if name.startswith("pystanbook.regression")] == []


def test_layers_above_engine_load_no_engine():
    loaded = list_loaded_modules(LAYERS[LAYERS.index("engine") + 1 :])
    assert "pystanbook.engine.interface" in loaded
    engines = ("pystanbook.engine.cmdstan", "pystanbook.engine.stanli", "cmdstanpy", "stanli")
    assert [name for name in loaded if name.startswith(engines)] == []


def test_layers_above_engine_use_only_its_interface():
    for layer, name in iter_imports():
        if layer != "engine" and name.startswith("pystanbook.engine."):
            assert name in ENGINE_INTERFACE, (layer, name)
    for _, name, tree in iter_modules(LAYERS[LAYERS.index("engine") + 1 :]):
        for comparison in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
            constants = [n.value for n in ast.walk(comparison) if isinstance(n, ast.Constant)]
            assert not set(constants) & set(engine.ENGINE_NAMES), (name, comparison.lineno)


def test_only_the_toolchain_imports_cmdstanpy_and_only_its_top_level():
    importers = {pair for pair in iter_imports() if pair[1].startswith("cmdstanpy")}
    assert importers == {("toolchain", "cmdstanpy")}
