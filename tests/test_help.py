"""Every public name has a complete docstring. Its example also runs as a doctest."""

import ast
import doctest
import inspect
import re
import textwrap

import griffe
import pytest

import pystanbook
from tests.helpers import ROOT

API_REFERENCE_WORDS = set(
    re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"))
)
PUBLIC_OBJECTS = {name: getattr(pystanbook, name) for name in pystanbook.__all__}
for class_name in ("StanModel", "StanFit", "GridPosterior", "Diagnosis"):
    for name, method in inspect.getmembers(PUBLIC_OBJECTS[class_name], inspect.isfunction):
        if not name.startswith("_"):
            PUBLIC_OBJECTS[f"{class_name}.{name}"] = method


def parse_docstring_sections(name):
    parsed = griffe.Docstring(PUBLIC_OBJECTS[name].__doc__).parse("numpy", warnings=False)
    return {section.kind.value: section.value for section in parsed}


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_is_complete(name):
    public_object, sections = PUBLIC_OBJECTS[name], parse_docstring_sections(name)
    assert name.rpartition(".")[2] in API_REFERENCE_WORDS
    source = textwrap.dedent(inspect.getsource(public_object))  # an editor shows only the literal
    assert ast.get_docstring(ast.parse(source).body[0]).split() == public_object.__doc__.split()
    examples = doctest.DocTestParser().get_examples(public_object.__doc__)
    assert "examples" in sections and examples[0].source == "import pystanbook as ps\n"
    if inspect.isfunction(public_object):
        parameters = sections.get("parameters", [])
        documented_names = [entry.name.lstrip("*") for entry in parameters if entry.description]
        assert sorted(documented_names) == sorted(
            inspect.signature(public_object).parameters.keys() - {"self"}
        )
        assert len(sections["returns"]) == 1
    elif not issubclass(public_object, Exception):
        assert sections["attributes"]
