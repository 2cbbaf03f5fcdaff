"""The table of engines."""

from typing import get_args, get_protocol_members

import pytest

from pystanbook.engine import ENGINE_NAMES, Engine, get_engine
from pystanbook.settings import EngineName
from tests.helpers import run_python


def test_engine_table_matches_public_type():
    assert get_args(EngineName) == ENGINE_NAMES


@pytest.mark.parametrize("name", ENGINE_NAMES)
def test_engine_exposes_exactly_the_protocol(name):
    methods = {member for member in dir(get_engine(name)) if not member.startswith("_")}
    assert methods == get_protocol_members(Engine)


@pytest.mark.stan
def test_worker_starts_before_pandas_is_imported():
    code = (
        "import sys, psutil, pystanbook.api\n"
        "from pystanbook.engine import get_engine\n"
        "get_engine('cmdstan').start()\n"
        "print(len(psutil.Process().children()), 'pandas' in sys.modules)"
    )
    assert run_python(code) == "1 False\n"
