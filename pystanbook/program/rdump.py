"""Parse R's dump format: assignments of the literals that dump(), dput() and stan_rdump() write."""

import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pystanbook.errors import DataError
from pystanbook.program.lexer import BRACKET_DEPTH_CHANGE

MAX_VALUES = 100_000_000
_TOKEN = re.compile(
    r"""(?P<skip>[^\S\n]+|\#.*)
    | (?P<vector>c\(\s*[-\d][-+\d.eL,\s]*+\))  # one token for speed: these are most of a file
    | (?P<number>(?:0[xX][\da-fA-F.]+(?:[pP][-+]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[Li]?)
    | (?P<name>[\w.]+|`[^`]*`)
    | (?P<string>"(?:[^"\\]|\\[\s\S])*+"|'(?:[^'\\]|\\[\s\S])*+')
    | (?P<symbol><<?-|->>?|[=!<>]=|[\s\S])""",
    re.VERBOSE,
)
_QUOTES = "\"'`"
_ASSIGNMENT_ARROWS = {"<-", "<<-", "->", "->>"}
_INFIX_OPERATORS = _ASSIGNMENT_ARROWS | set("=+-*/^:,~$")
_CONSTANTS = {"TRUE": 1, "T": 1, "FALSE": 0, "F": 0, "Inf": np.inf} | dict.fromkeys(
    ["NaN", "NA", "NA_real_", "NA_integer_", "NA_complex_"], np.nan
)
_ZERO_VECTOR_CONSTRUCTORS = {"integer", "double", "numeric", "logical", "complex"}
_NUMERIC_CLASSES = {"table", "xtabs", "ts", "mts", "matrix", "array", "AsIs"}


class _Token(NamedTuple):
    kind: str  # a group name of _TOKEN
    text: str
    offset: int


_END_TOKEN = _Token("end", "the end", 0)


def parse_rdump(text: str, path: Path, required_names: Collection[str] | None) -> dict[str, Any]:
    """Return the variables that `text` assigns. `path` is for error messages.

    Unless `required_names` is None, only those variables are parsed. The others may hold any R
    expression, and their value is None.
    """
    values: dict[str, Any] = {}
    offset = 0
    for tokens in _split_statements(text):
        name, offset = tokens[0].text.strip(_QUOTES), tokens[0].offset
        is_required = required_names is None or name in required_names
        is_assignment = _is_assignment(tokens)
        if not is_assignment and not values:
            break
        try:
            if not is_assignment:
                raise ValueError("it is not a plain assignment, such as N <- 3")
            # As in R, a later assignment replaces an earlier one.
            values[name] = _LiteralParser(tokens[2:]).parse_value() if is_required else None
        except (ValueError, RecursionError) as error:
            subject = f"{name} in {path}" if is_required else path
            line = _get_line_number(text, offset)
            raise DataError(f"Cannot read {subject}, line {line}: {error!s:.200}.") from None
    if not values:
        raise DataError(
            f'{path} is neither a JSON object, such as {{"N": 3}}, nor an R dump, such as N <- 3: '
            f"line {_get_line_number(text, offset)} starts with {text[offset : offset + 20]!r}. "
            "Read a table with pandas, and pass its columns in a dict."
        )
    return values


def _get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _split_statements(text: str) -> Iterator[list[_Token]]:
    """Yield the tokens of each top-level statement, without whitespace and comments."""
    tokens: list[_Token] = []
    depth = 0
    for match in _TOKEN.finditer(text):
        token = _Token(str(match.lastgroup), match[0], match.start())
        if token.kind == "skip":
            continue
        if token.text not in ("\n", ";"):
            depth += BRACKET_DEPTH_CHANGE.get(token.text, 0)
            tokens.append(token)
        elif tokens and depth <= 0 and not _is_incomplete(tokens):
            yield tokens
            tokens, depth = [], 0
    if tokens:
        yield tokens


def _is_incomplete(tokens: list[_Token]) -> bool:
    """Return whether `tokens` end with an infix operator or a function's parameter list."""
    if tokens[-1].text in _INFIX_OPERATORS:
        return True
    if len(tokens) > 3 and tokens[2].text == "function":
        depth_changes = (BRACKET_DEPTH_CHANGE.get(token.text, 0) for token in tokens[3:])
        return list(itertools.accumulate(depth_changes)).count(0) == 1
    return False


def _is_assignment(tokens: list[_Token]) -> bool:
    """Return whether the statement assigns to exactly one variable, without indexing."""
    if len(tokens) < 3 or tokens[0].kind not in ("name", "string"):
        return False
    depth, is_function = 0, tokens[2].text == "function"
    for _, text, _ in tokens[2:]:
        depth += BRACKET_DEPTH_CHANGE.get(text, 0)
        if not is_function and (text in _ASSIGNMENT_ARROWS or (text == "=" and depth == 0)):
            return False
    return tokens[1].text in ("<-", "<<-", "=") and depth == 0


class _LiteralParser:
    """A recursive descent parser for the right-hand side of an assignment."""

    def __init__(self, tokens: list[_Token]) -> None:
        # The next token is last. Two end tokens allow a lookahead of two.
        self._stack = [_END_TOKEN, _END_TOKEN, *reversed(tokens)]

    def parse_value(self) -> np.ndarray:
        """Return the value of all the tokens, or raise ValueError."""
        value = self._parse_sum()
        self._expect_token(_END_TOKEN.text)
        return value

    def _accept_token(self, *texts: str) -> str:
        """Consume and return the next token if it is in `texts`; otherwise return ``""``."""
        return self._stack.pop().text if self._stack[-1].text in texts else ""

    def _expect_token(self, text: str) -> None:
        if not self._accept_token(text):
            raise ValueError(f"unexpected {self._stack[-1].text!r}; write out the numbers")

    def _parse_sum(self) -> np.ndarray:
        """Parse additions and subtractions, which occur in complex numbers such as ``1+2i``."""
        value = self._parse_range()
        while sign := self._accept_token("+", "-"):
            operand = self._parse_range()
            value = value + operand if sign == "+" else value - operand
        return value

    def _parse_range(self) -> np.ndarray:
        first = self._parse_unary()
        if not self._accept_token(":"):
            return first
        start, stop = float(first.real.item()), float(self._parse_unary().real.item())
        steps = np.arange(_validate_size(abs(stop - start) + 1 + 1e-10))
        return start + (steps if stop >= start else -steps)

    def _parse_unary(self) -> np.ndarray:
        if self._accept_token("+"):
            return self._parse_unary()
        if self._accept_token("-"):
            return -self._parse_unary()
        return self._parse_atom()

    def _parse_atom(self) -> np.ndarray:
        kind, text, _ = self._stack.pop()
        if kind == "vector":
            return np.array(text[2:-1].replace("L", "").split(","), dtype=float)
        if kind == "number":
            digits = text.rstrip("Li")
            number = float.fromhex(digits) if "x" in digits.lower() else float(digits)
            return np.array([complex(0, number) if text.endswith("i") else number])
        if kind == "name" and text in _CONSTANTS:
            return np.array([_CONSTANTS[text]], dtype=float)
        if kind == "name" and self._accept_token("("):
            return self._parse_call(text)
        raise ValueError(f"{text!r} is not a number")

    def _iter_argument_names(self) -> Iterator[str]:
        """Yield each argument's name, or ``""`` if it has none. The caller consumes its value."""
        while not self._accept_token(")"):
            is_named = self._stack[-2].text == "="
            name = self._stack.pop().text.strip(_QUOTES) if is_named else ""
            self._accept_token("=")
            yield name
            if self._stack[-1].text != ")":
                self._expect_token(",")

    def _parse_arguments(self) -> list[np.ndarray]:
        return [self._parse_sum() for _ in self._iter_argument_names()]

    def _consume_argument(self) -> list[_Token]:
        """Consume the value of one argument without parsing it, and return its tokens."""
        tokens, depth = [], 0
        while depth or self._stack[-1].text not in (",", ")"):
            tokens.append(self._stack.pop())
            depth += BRACKET_DEPTH_CHANGE.get(tokens[-1].text, 0)
        return tokens

    def _parse_call(self, function: str) -> np.ndarray:
        if function == "c":
            vectors = [argument.ravel("F") for argument in self._parse_arguments()]
            _validate_size(sum(map(len, vectors)))
            return np.concatenate([np.empty(0), *vectors])
        if function in _ZERO_VECTOR_CONSTRUCTORS:
            (size,) = [argument.item() for argument in self._parse_arguments()] or [0]
            return np.zeros(_validate_size(size))
        if function in ("as.integer", "as.numeric", "as.double"):  # written by early versions of R
            (argument,) = self._parse_arguments()
            vector = argument.real.ravel("F")
            return np.trunc(vector) if function == "as.integer" else vector
        if function == "structure":
            return self._parse_structure()
        raise ValueError(f"{function}() is not evaluated; write the value with R's dump()")

    def _parse_structure(self) -> np.ndarray:
        """Parse the arguments of ``structure()``. Attributes but dim and class are ignored."""
        value, shape = np.empty(0), None
        for name in self._iter_argument_names():
            if name in ("", ".Data"):
                value = self._parse_sum()
            elif name in ("dim", ".Dim"):
                shape = self._parse_sum().astype(int)
            elif name == "class":
                tokens = self._consume_argument()
                classes = {token.text[1:-1] for token in tokens if token.kind == "string"}
                non_numeric = classes - _NUMERIC_CLASSES
                if non_numeric:
                    raise ValueError(f"it is a {max(non_numeric)}; apply as.numeric() to it in R")
            else:
                self._consume_argument()
        return value if shape is None else value.ravel("F").reshape(shape, order="F")


def _validate_size(size: float) -> int:
    """Return `size` rounded down, or raise ValueError if it is outside 0 to MAX_VALUES."""
    if not 0 <= size <= MAX_VALUES + 1e-6:
        raise ValueError(f"it is over the limit of {MAX_VALUES:,} values")
    return int(size)
