"""The types of simple Stan expressions, which stanc's syntax tree does not include.

A type is a base type after one ``[]`` per array dimension, such as ``[][]vector``. It is empty
where it cannot be inferred.
"""

from collections.abc import Mapping

from pystanbook.program.ast_queries import (
    MAX_EXPRESSION_DEPTH,
    format_expression,
    get_name,
    iter_declarations,
)
from pystanbook.program.sexp_parser import Node, find_nodes, get_field

SCALAR_TYPES = ("int", "real")
_BASE_TYPES = {
    "SInt": "int",
    "SReal": "real",
    "SVector": "vector",
    "SRowVector": "row_vector",
    "SMatrix": "matrix",
}
_ELEMENTWISE_FUNCTIONS = {
    *("exp", "log", "log1p_exp", "inv_logit"),
    *("sqrt", "inv_sqrt", "inv", "square", "abs"),
}
_RETURN_TYPES = {
    **dict.fromkeys(("to_vector", "rep_vector", "zeros_vector", "ones_vector"), "vector"),
    **dict.fromkeys(("to_row_vector", "rep_row_vector", "zeros_row_vector"), "row_vector"),
    **dict.fromkeys(("mean", "sd", "sum", "dot_product", "dot_self"), "real"),
}
_PRODUCT_TYPES = {
    ("matrix", "vector"): "vector",
    ("row_vector", "matrix"): "row_vector",
    ("row_vector", "vector"): "real",
}
_TRANSPOSED_TYPES = {"vector": "row_vector", "row_vector": "vector", "matrix": "matrix"}
# By whether indexing keeps the (row, column) dimension.
_INDEXED_MATRIX_TYPES = {
    (True, True): "matrix",
    (True, False): "vector",
    (False, True): "row_vector",
    (False, False): "real",
}


def read_declared_type(declaration: Node) -> tuple[str, list[str]]:
    """Return a declaration's type, and the size of each dimension as Stan code."""
    node, sizes = get_field(declaration, "decl_type"), []
    while node[0] == "SArray":
        sizes.append(format_expression(node[2]))
        node = node[1]
    base, *fields = (node,) if isinstance(node, str) else node
    if base not in _BASE_TYPES:
        return "", []
    stan_type = "[]" * len(sizes) + _BASE_TYPES[base]
    return stan_type, sizes + [format_expression(size) for size in fields[1:]]


def collect_variable_types(root: Node) -> dict[str, str]:
    """Return the type of each variable; empty for a name that has two types in two scopes."""
    declared = [
        (variable.name, read_declared_type(variable.declaration)[0])
        for variable in iter_declarations(root)
    ]
    for loop in find_nodes(root, "For"):
        declared.append((get_name(get_field(loop, "loop_variable")), "int"))
    types: dict[str, str] = {}
    for name, declared_type in declared:
        if types.setdefault(name, declared_type) != declared_type:
            types[name] = ""
    return types


def infer_type(
    expression: Node, types: Mapping[str, str], max_depth: int = MAX_EXPRESSION_DEPTH
) -> str:
    """Return the type of `expression`, given the `types` of the variables."""

    def infer_child_type(node: Node) -> str:
        return infer_type(node, types, max_depth - 1)

    if max_depth == 0:
        return ""
    match get_field(expression, "expr"):
        case ("IntNumeral", _):
            return "int"
        case ("RealNumeral", _):
            return "real"
        case ("Variable", identifier):
            return types.get(get_name(identifier), "")
        case ("Paren", inner) | ("PrefixOp", _, inner):
            return infer_child_type(inner)
        case ("PostfixOp", inner, _):
            return _TRANSPOSED_TYPES.get(infer_child_type(inner), "")
        case ("RowVectorExpr", (first, *_)) if infer_child_type(first) in SCALAR_TYPES:
            return "row_vector"
        case ("BinOp", left, operator, right):
            return _infer_result_type(infer_child_type(left), operator, infer_child_type(right))
        case ("FunApp", _, identifier, (first, *_)):
            name = get_name(identifier)
            if name in _ELEMENTWISE_FUNCTIONS:
                return infer_child_type(first).replace("int", "real")
            return _RETURN_TYPES.get(name, "")
        case ("Indexed", inner, indices):
            index_types = [
                infer_child_type(index[1]) if index[0] == "Single" else "[]int" for index in indices
            ]
            return _infer_indexed_type(infer_child_type(inner), index_types)
    return ""


def _infer_result_type(left: str, operator: str, right: str) -> str:
    if not (left and right):
        return ""
    if left in SCALAR_TYPES and right != "int":
        return right
    if right in SCALAR_TYPES:
        return left
    if operator == "Times":
        return _PRODUCT_TYPES.get((left, right), "")
    return left if left == right else ""


def _infer_indexed_type(container: str, index_types: list[str]) -> str:
    """An index of type ``int`` drops its dimension, and one of type ``[]int`` keeps it."""
    if not (container and all(index_types)):
        return ""
    rank, base = container.count("[]"), container.lstrip("[]")
    is_kept = [index_type != "int" for index_type in index_types] + [True] * (rank + 2)
    if base == "matrix":
        base = _INDEXED_MATRIX_TYPES[is_kept[rank], is_kept[rank + 1]]
    elif not is_kept[rank]:
        base = "real"
    return "[]" * sum(is_kept[:rank]) + base
