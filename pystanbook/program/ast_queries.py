"""Parse a valid Stan program, query its syntax tree, and format nodes as Stan code."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pystanbook.program import lexer
from pystanbook.program.sexp_parser import Node, find_nodes, get_field, parse_sexp
from pystanbook.toolchain import stanc

DATA_BLOCKS = ("datablock", "transformeddatablock")
GLOBAL_BLOCKS = (*DATA_BLOCKS, "parametersblock", "transformedparametersblock")
LOG_DENSITY_BLOCKS = ("transformedparametersblock", "modelblock")
MAX_EXPRESSION_DEPTH = 12

_OPERATOR_SYMBOLS = {
    "Plus": "+",
    "Minus": "-",
    "Times": "*",
    "Divide": "/",
    "Pow": "^",
    "IntDivide": "%/%",
    "EltTimes": ".*",
    "EltDivide": "./",
    "EltPow": ".^",
    "PMinus": "-",
    "PPlus": "+",
}
_REAL_TYPE_NAMES = {
    "SReal": "real",
    "SVector": "vector",
    "SRowVector": "row_vector",
    "SMatrix": "matrix",
}
_INDEX_TEMPLATES = {"Single": "{}", "Between": "{}:{}", "Upfrom": "{}:", "Downfrom": ":{}"}
_RESHAPE_FUNCTIONS = ("to_vector", "to_row_vector", "to_array_1d", "to_matrix")


class DeclaredVariable(NamedTuple):
    name: str
    line: int
    declaration: Node  # the VarDecl node, which may declare several variables
    initial_value: Node | None
    is_global: bool


@functools.lru_cache(maxsize=32)
def parse_with_line_numbers(code: str, renamed: tuple[tuple[str, str], ...]) -> Node:
    """Return the syntax tree of `code`, with each identifier as ``("name", name, line)``.

    stanc omits locations, so the nth occurrence of a name in the tree gets the line of its nth
    token. `renamed` has (original name, name in `code`) pairs; the tree has the original names.
    """
    lines_by_token, line = defaultdict(list), 1
    for token in lexer.split_tokens(code):
        lines_by_token[token].append(line)
        line += token.count("\n")
    line_iterators = {token: iter(lines) for token, lines in lines_by_token.items()}
    original_names = {new_name: name for name, new_name in renamed}

    def add_line_number(node: tuple[Node, ...]) -> Node:
        if len(node) == 2 and node[0] == "name" and node[1] in line_iterators:
            name = node[1]
            return "name", original_names.get(name, name), next(line_iterators[name], 0)
        return node

    return parse_sexp(stanc.dump_syntax_tree(code), add_line_number)


def get_blocks(root: Node, block_names: Iterable[str]) -> Node:
    """Return one node whose children are the program blocks `block_names`."""
    return tuple(get_field(root, block_name) for block_name in block_names)


def get_name(identifier: Node) -> str:
    return get_field(identifier, "name")


def get_line_number(node: Node) -> int:
    """Return the line of the first identifier in `node`, or 0 if it has none."""
    return next((name[2] for name in find_nodes(node, "name") if len(name) == 3), 0)


def iter_declarations(root: Node) -> Iterator[DeclaredVariable]:
    """Yield the variables declared in `root`, in source order."""
    for declaration in find_nodes(root, "VarDecl"):
        for variable in get_field(declaration, "variables"):
            identifier = get_field(variable, "identifier")
            optional_value = get_field(variable, "initial_value")
            yield DeclaredVariable(
                name=get_name(identifier),
                line=get_line_number(identifier),
                declaration=declaration,
                initial_value=optional_value[0] if optional_value else None,
                is_global=get_field(declaration, "is_global") == "true",
            )


def find_variable_names(node: Node) -> set[str]:
    """Return the names of the variables that `node` reads."""
    return {get_name(variable[1]) for variable in find_nodes(node, "Variable")}


def get_base_variable(expression: Node) -> str:
    """Return the variable that `expression` only indexes, transposes or reshapes, or ``""``."""
    while True:
        match get_field(expression, "expr"):
            case ("Variable", identifier):
                return get_name(identifier)
            case ("Indexed" | "Paren" | "PostfixOp", inner, *_):
                expression = inner
            case ("FunApp", _, function, (inner, *_)) if get_name(function) in _RESHAPE_FUNCTIONS:
                expression = inner
            case _:
                return ""


def format_expression(expression: Node, max_depth: int = MAX_EXPRESSION_DEPTH) -> str:
    """Return `expression` as Stan code.

    Arithmetic, calls and indexing are supported. Other nodes, and nodes deeper than `max_depth`,
    become ``...``.
    """

    def format_child(node: Node) -> str:
        return format_expression(node, max_depth - 1)

    def format_index(node: Node) -> str:
        if node == "All":
            return ":"
        return _INDEX_TEMPLATES[node[0]].format(*map(format_child, node[1:]))

    if max_depth == 0:
        return "..."
    match get_field(expression, "expr"):
        case ("IntNumeral" | "RealNumeral", digits):
            return digits
        case ("Variable", identifier):
            return get_name(identifier)
        case ("Paren", inner):
            return f"({format_child(inner)})"
        case ("BinOp", left, operator, right) if operator in _OPERATOR_SYMBOLS:
            return f"{format_child(left)} {_OPERATOR_SYMBOLS[operator]} {format_child(right)}"
        case ("PrefixOp", operator, inner) if operator in _OPERATOR_SYMBOLS:
            return _OPERATOR_SYMBOLS[operator] + format_child(inner)
        case ("PostfixOp", inner, _):
            return f"{format_child(inner)}'"
        case ("FunApp", _, function, arguments):
            return f"{get_name(function)}({', '.join(map(format_child, arguments))})"
        case ("RowVectorExpr", elements):
            return f"[{', '.join(map(format_child, elements))}]"
        case ("Indexed", inner, indices):
            return f"{format_child(inner)}[{', '.join(map(format_index, indices))}]"
    return "..."


def format_declaration(variable: DeclaredVariable) -> str:
    """Return code such as ``array[J] vector{}[K] b;``, with ``{}`` in place of the bounds."""
    type_node, array_sizes = get_field(variable.declaration, "decl_type"), []
    while type_node[0] == "SArray":
        array_sizes.append(format_expression(type_node[2]))
        type_node = type_node[1]
    tag, *fields = (type_node,) if isinstance(type_node, str) else type_node
    code = _REAL_TYPE_NAMES.get(tag, "...") + "{}"
    if tag in _REAL_TYPE_NAMES and fields[1:]:
        code += f"[{', '.join(map(format_expression, fields[1:]))}]"
    if array_sizes:
        code = f"array[{', '.join(array_sizes)}] {code}"
    return f"{code} {variable.name};"
