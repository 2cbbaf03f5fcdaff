"""The integer codes by which the Stan programs' data select a family, a link or a prior."""

import re
from functools import cache

from pystanbook.errors import SettingsError
from pystanbook.program.bundled import get_programs_directory

_DEFINITION = re.compile(r"^int (\w+)\(\) \{ return (\d+); \}$", re.MULTILINE)


def get_stan_code(variable: str, name: str) -> int:
    """Return the code of `name` for the data variable `variable`, such as "family"."""
    constant = f"{variable}_{name}".upper()
    code = _read_codes().get(constant)
    if code is None:
        raise SettingsError(
            f"The Stan programs do not implement {variable}={name!r}: "
            f"codes.stan has no {constant}()."
        )
    return code


@cache
def _read_codes() -> dict[str, int]:
    path = get_programs_directory() / "regression" / "parts" / "codes.stan"
    return {name: int(code) for name, code in _DEFINITION.findall(path.read_text("utf-8"))}
