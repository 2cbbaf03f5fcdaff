"""pytest configuration shared by the tests and the doctests."""

import os
import re

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

matplotlib.use("agg")
os.environ.pop("PYSTANBOOK_ENGINE", None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if not isinstance(item, pytest.DoctestItem):
            continue
        code = "".join(example.source for example in item.dtest.examples)
        if code.startswith("import pystanbook"):  # a public example must run without globals
            item.dtest.globs = {}
        if re.search(r"\bstan(c|_model|_glm|_glmer)?\(", code):
            item.add_marker("stan")


@pytest.fixture(autouse=True)
def _run_doctests_in_tmp_path(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
