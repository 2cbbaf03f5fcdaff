"""Read and write Stan's JSON format for data."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pystanbook._util.formatting import format_list
from pystanbook.errors import DataError

# Stan accepts several spellings of infinity and NaN, quoted or not. The second alternative
# consumes all other strings, so that their contents never match.
_NON_FINITE_OR_STRING = re.compile(
    r"""(?P<quote>"?) (?: \+?(?P<sign>-?)inf(?:inity)? | (?P<nan>nan) ) (?P=quote) (?=\s*[,\]}])
    | "(?:[^"\\]|\\.)*+" """,
    re.IGNORECASE | re.VERBOSE,
)
_MAX_CHUNK_SIZE = 50_000  # in array elements


def read_json(text: str, path: Path) -> dict[str, Any]:
    """Return the variables in `text`. `path` is for error messages."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        key_counts = Counter(key for key, _ in pairs)
        duplicates = [key for key, count in key_counts.items() if count > 1]
        if duplicates:
            raise DataError(
                f"{path} defines {format_list(duplicates)} more than once. Keep one value."
            )
        return dict(pairs)

    text = _NON_FINITE_OR_STRING.sub(_normalize_non_finite, text)
    try:
        return json.loads(text, object_pairs_hook=build_object)
    except DataError:  # a subclass of ValueError, which is handled below
        raise
    except json.JSONDecodeError as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None
    except RecursionError:
        raise DataError(f"{path} nests its lists more deeply than any Stan data.") from None
    except ValueError:
        raise DataError(f"{path} has a number with thousands of digits.") from None


def _normalize_non_finite(match: re.Match[str]) -> str:
    """Return infinity or NaN as `json` spells it, and any other string unchanged."""
    if match["nan"]:
        return "NaN"
    if match["sign"] is not None:
        return f"{match['sign']}Infinity"
    return match[0]


def to_json_value(value: Any) -> Any:
    """Return an array as nested lists, with complex numbers as pairs; other values unchanged."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "c":
        value = np.stack([value.real, value.imag], axis=-1)
    return value.tolist()


def iter_json_chunks(values: Mapping[str, Any]) -> Iterator[str]:
    """Yield the JSON of `values` in chunks, since a list takes many times an array's memory.

    >>> "".join(iter_json_chunks({"m": np.eye(2, dtype=int)}))
    '{"m": [[1, 0], [0, 1]]}'
    """
    yield "{"
    for index, (name, value) in enumerate(values.items()):
        if index > 0:
            yield ", "
        yield f"{json.dumps(name)}: "
        yield from _iter_value_chunks(value)
    yield "}"


def _iter_value_chunks(value: Any) -> Iterator[str]:
    if not isinstance(value, np.ndarray) or value.size <= _MAX_CHUNK_SIZE:
        yield json.dumps(to_json_value(value))
        return
    rows_per_chunk = _MAX_CHUNK_SIZE // value[0].size
    for start in range(0, len(value), max(rows_per_chunk, 1)):
        yield ", " if start else "["
        if rows_per_chunk == 0:  # one row exceeds a chunk
            yield from _iter_value_chunks(value[start])
        else:
            yield json.dumps(to_json_value(value[start : start + rows_per_chunk]))[1:-1]
    yield "]"
