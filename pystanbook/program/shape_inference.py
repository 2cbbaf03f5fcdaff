"""Evaluate declared sizes without running Stan.

They are needed before a run, and for variables that have no elements in its output.
"""

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pystanbook.program import ast_queries
from pystanbook.program.ast_queries import DeclaredVariable, get_name
from pystanbook.program.sexp_parser import Node, find_nodes, get_field
from pystanbook.program.stan_program import Program

Shape = tuple[int | None, ...]
_OPERATORS = {
    "Plus": operator.add,
    "Minus": operator.sub,
    "Times": operator.mul,
    "Divide": operator.floordiv,
    "IntDivide": operator.floordiv,
    "Modulo": operator.mod,
}
_FUNCTIONS = {"size": len, "rows": len, "num_elements": np.size, "sum": np.sum, "max": np.max}


def infer_declared_shapes(program: Program, data: Mapping[str, Any]) -> dict[str, Shape]:
    """Return each variable's shape. A size that needs more than arithmetic on `data` is None."""
    values, shapes = dict(data), dict[str, Shape]()
    for variable in _list_global_variables(program.code, tuple(program.renamed.items())):
        type_node = get_field(variable.declaration, "decl_type")
        shapes.update(_iter_shapes(variable.name, type_node, values))
        if variable.initial_value is not None and type_node == "SInt":
            values[variable.name] = _evaluate_expression(variable.initial_value, values)
    return shapes


@functools.lru_cache(maxsize=32)
def _list_global_variables(
    code: str, renamed: tuple[tuple[str, str], ...]
) -> list[DeclaredVariable]:
    """Return the top-level variables. Those that are reassigned have no `initial_value`."""
    root = ast_queries.parse_with_line_numbers(code, renamed)
    reassigned = {get_name(identifier) for _, identifier in find_nodes(root, "LVariable")}
    return [
        variable._replace(initial_value=None) if variable.name in reassigned else variable
        for variable in ast_queries.iter_declarations(root)
        if variable.is_global
    ]


def _iter_shapes(
    name: str, type_node: Node, values: Mapping[str, Any], array_shape: Shape = ()
) -> Iterator[tuple[str, Shape]]:
    """Yield the name and shape of a variable or, for a tuple, of each element (``name.1``)."""

    def evaluate_size(expression: Node) -> int | None:
        size = _evaluate_expression(expression, values)
        return int(size) if size is not None and 0 <= size < 2**31 else None

    match type_node:
        case str():
            yield name, array_shape
        case ("SArray", element_type, size):
            yield from _iter_shapes(name, element_type, values, (*array_shape, evaluate_size(size)))
        case ("STuple", element_types):
            for index, element_type in enumerate(element_types, 1):
                yield from _iter_shapes(f"{name}.{index}", element_type, values, array_shape)
        case (_, *fields):
            sizes = [evaluate_size(field) for field in fields if isinstance(field, tuple)]
            yield name, (*array_shape, *sizes)


def _evaluate_expression(expression: Node, values: Mapping[str, Any]) -> Any:
    """Return the value of `expression`, or None if it is unsupported or `values` lack an input."""
    match get_field(expression, "expr"):
        case ("IntNumeral", digits):
            return int(digits)
        case ("Variable", identifier):
            value = values.get(get_name(identifier))
            is_stan_tuple = isinstance(value, dict | list)
            return None if is_stan_tuple else value
        case ("Paren", inner):
            return _evaluate_expression(inner, values)
        case ("BinOp", left, operator_name, right) if operator_name in _OPERATORS:
            return _apply_operator(
                operator_name,
                _evaluate_expression(left, values),
                _evaluate_expression(right, values),
            )
        case ("FunApp", _, identifier, (argument,)):
            function: Any = _FUNCTIONS.get(get_name(identifier))
            array = _evaluate_expression(argument, values)
            if function and np.ndim(array) == 1 and len(array):
                return function(array)
        case ("Indexed", inner, (("Single", index_node),)):
            array = _evaluate_expression(inner, values)
            index = _evaluate_expression(index_node, values)
            if np.ndim(array) and index and 0 < index <= len(array):
                return array[index - 1]
    return None


def _apply_operator(operator_name: str, left: Any, right: Any) -> int | None:
    """Return the result for two integer scalars, and None for any other operands."""
    if any(np.asarray(operand).dtype.kind != "i" or np.ndim(operand) for operand in (left, right)):
        return None
    is_division = operator_name in ("Divide", "IntDivide", "Modulo")
    if is_division and (left < 0 or right <= 0):
        return None  # Stan truncates toward zero, whereas Python floors
    return _OPERATORS[operator_name](int(left), int(right))
