"""Which statements always run, and whether their loops visit each element of a variable once."""

from collections.abc import Iterator
from typing import NamedTuple

from pystanbook.program.ast_queries import (
    GLOBAL_BLOCKS,
    format_expression,
    get_blocks,
    get_name,
    iter_declarations,
)
from pystanbook.program.sexp_parser import Node, find_nodes, get_field, walk_nodes


class Loop(NamedTuple):
    variable: str
    start: str
    stop: str


class Assignment(NamedTuple):
    name: str
    indices: list[str]  # as Stan code
    value: Node


def find_global_variables(root: Node) -> set[str]:
    """Return the variables that are in scope in the transformed parameters and model blocks."""
    variables = iter_declarations(get_blocks(root, GLOBAL_BLOCKS))
    return {variable.name for variable in variables if variable.is_global}


def iter_unconditional_statements(block: Node) -> Iterator[tuple[Node, list[Loop]]]:
    """Yield the statements of a program block that no condition guards, each with its loops."""
    statements = get_field(block[0], "stmts") if block else ()
    stack: list[tuple[Node, list[Loop]]] = [(statement, []) for statement in statements]
    while stack:
        statement, loops = stack.pop()
        node = get_field(statement, "stmt")
        match node:
            case ("Block", children):
                stack += [(child, loops) for child in children]
            case ("For", (_, identifier), (_, start), (_, stop), (_, body)):
                if not any(child in ("Break", "Continue") for child in walk_nodes(body)):
                    loop = Loop(get_name(identifier), *map(format_expression, (start, stop)))
                    stack.append((body, [*loops, loop]))
            case _:
                yield node, loops


def iter_assignments(root: Node) -> Iterator[Assignment]:
    """Yield initial values and assignments. The value of a compound assignment is None."""
    for variable in iter_declarations(root):
        if variable.initial_value is not None:
            yield Assignment(variable.name, [], variable.initial_value)
    for node in find_nodes(root, "Assignment"):
        target = get_field(node, "assign_lhs")
        is_compound = get_field(node, "assign_op") != "Assign"
        value = None if is_compound else get_field(node, "assign_rhs")
        for _, identifier in find_nodes(target, "LVariable"):
            yield Assignment(get_name(identifier), read_indices(target), value)


def read_indices(node: Node) -> list[str]:
    """Return the indices of ``b[j, :]`` or ``b[j][k]`` as Stan code; a range is ``...``."""
    groups = [indexed[2] for tag in ("Indexed", "LIndexed") for indexed in find_nodes(node, tag)]
    if any("All" in group for group in groups[1:]):
        return ["..."]  # the last index of b[:, j][k] applies to the first dimension
    return [_format_index(index) for group in reversed(groups) for index in group]


def _format_index(index: Node) -> str:
    if index == "All":
        return ":"
    return format_expression(index[1]) if index[0] == "Single" else "..."


def format_covering_loops(indices: list[str], sizes: list[str], loops: list[Loop]) -> str | None:
    """Return the loop headers, or None unless `indices` visit all of `sizes` exactly once."""
    expected = [
        Loop(index, "1", size) for index, size in zip(indices, sizes, strict=False) if index != ":"
    ]
    if sorted(expected) != sorted(loops) or any("..." in loop.stop for loop in loops):
        return None
    return "".join(f"for ({loop.variable} in 1:{loop.stop}) " for loop in loops)


def split_operands(expression: Node, operators: tuple[str, ...]) -> list[Node]:
    """Return the operands of a chain of `operators`, from left to right."""
    operands, stack = [], [expression]
    while stack:
        node = stack.pop()
        match get_field(node, "expr"):
            case ("BinOp", left, operator, right) if operator in operators:
                stack += [right, left]
            case ("Paren", inner) if _get_binary_operator(inner) in operators:
                stack.append(inner)
            case _:
                operands.append(node)
    return operands


def _get_binary_operator(expression: Node) -> str | None:
    match get_field(expression, "expr"):
        case ("BinOp", _, operator, _):
            return operator
    return None
