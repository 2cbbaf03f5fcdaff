"""Products in a Stan program, and the non-centered form ``theta = mu + tau * z``."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from pystanbook.program import ast_queries, statements
from pystanbook.program.ast_queries import (
    find_variable_names,
    format_expression,
    get_base_variable,
    get_name,
)
from pystanbook.program.dependencies import DependencyGraph
from pystanbook.program.expression_types import SCALAR_TYPES, infer_type, read_declared_type
from pystanbook.program.sexp_parser import Node, get_field, walk_nodes

_PRODUCT_OPERATORS = ("Times", "EltTimes")
_DIAGONAL_PRODUCTS = ("diag_pre_multiply", "diag_post_multiply")
_MAX_FACTOR_COUNT = 8  # pairing each factor with the others takes quadratic time


class Scaling(NamedTuple):
    """A product of a parameter and factors that depend on other parameters."""

    line: int
    parameters: list[str]  # the parameters that the factors depend on
    is_scale: bool  # whether the factors are standard deviations or Cholesky factors
    # If the product only defines a transformed parameter, its declaration and its centered prior.
    declaration: str = ""
    centered_prior: str = ""

    def to_json(self) -> list[Any]:
        """Return the form in a saved fit, whose positions must not change."""
        return [self.line, self.parameters, self.is_scale, self.declaration, self.centered_prior]

    @classmethod
    def from_json(cls, saved: list[Any]) -> Scaling:
        line, parameters, is_scale, declaration, centered_prior = saved
        return cls(
            line=line,
            parameters=parameters,
            is_scale=is_scale,
            declaration=declaration,
            centered_prior=centered_prior,
        )


class _AffineMap(NamedTuple):
    """``location + scale * standardized``, element by element."""

    standardized: Node
    location: str
    scale: str


def find_scalings(
    root: Node,
    parameter_sizes: dict[str, list[str]],
    scale_parameters: set[str],
    types: dict[str, str],
    graph: DependencyGraph,
) -> dict[str, Scaling]:
    """Return the first product that scales each parameter.

    `parameter_sizes` has every parameter, with its sizes as Stan code. `scale_parameters` are
    those whose constraint is that of a scale.
    """
    body = ast_queries.get_blocks(root, ast_queries.LOG_DENSITY_BLOCKS)
    values = {assignment.name: assignment.value for assignment in statements.iter_assignments(body)}
    data = ast_queries.iter_declarations(ast_queries.get_blocks(root, ast_queries.DATA_BLOCKS))
    real_data = {variable.name for variable in data if not types[variable.name].endswith("int")}

    def find_parameters(node: Node) -> set[str]:
        return graph.find_expression_sources(node) & parameter_sizes.keys()

    def is_scale(factor: Node) -> bool:
        definition = format_expression(values.get(get_base_variable(factor)) or factor)
        if definition.startswith("cholesky_decompose("):
            return True
        if graph.find_expression_sources(factor) & real_data:
            return False  # a curve such as exp(-rate * time), whose amplitude has units
        return definition.startswith("exp(") or find_parameters(factor) <= scale_parameters

    scalings: dict[str, Scaling] = {}
    for node in walk_nodes(body):
        for operand, cofactors in _split_factors(node):
            name = get_base_variable(operand)
            if name not in parameter_sizes or name in scalings:
                continue
            factors = tuple(factor for factor in cofactors if find_parameters(factor))
            factor_parameters = find_parameters(factors)
            if factor_parameters and name not in factor_parameters:
                scalings[name] = Scaling(
                    line=ast_queries.get_line_number(operand),
                    parameters=sorted(factor_parameters),
                    is_scale=all(map(is_scale, factors)),
                )
    for name, scaling in scalings.items():
        centered_form = _find_centered_form(root, name, parameter_sizes[name], types)
        if centered_form:
            declaration, prior = centered_form
            scalings[name] = scaling._replace(declaration=declaration, centered_prior=prior)
    return scalings


def _find_centered_form(
    root: Node, name: str, parameter_sizes: list[str], types: dict[str, str]
) -> tuple[str, str] | None:
    """Return the declaration and normal prior of a transformed parameter that `name` defines."""
    block = get_field(root, "transformedparametersblock")
    assignment_counts = Counter(item.name for item in statements.iter_assignments(block))
    variables = {variable.name: variable for variable in ast_queries.iter_declarations(block)}
    for statement, loops in statements.iter_unconditional_statements(block):
        if statement[0] not in ("VarDecl", "Assignment"):
            continue
        for effect, indices, value in statements.iter_assignments(statement):
            if value is None or assignment_counts[effect] != 1:
                continue
            affine = _parse_affine_map(value, name, types)
            if affine is None:
                continue
            declaration = variables[effect].declaration
            _, sizes = read_declared_type(declaration)
            headers = statements.format_covering_loops(indices, sizes, loops)
            in_scope = statements.find_global_variables(root) | {loop.variable for loop in loops}
            variate = f"{effect}[{', '.join(indices)}]" if indices else effect
            prior = f"{headers}{variate} ~ normal({affine.location}, {affine.scale});"
            if (
                headers is not None
                and get_field(declaration, "transformation") == "Identity"
                and sizes == parameter_sizes
                and indices == statements.read_indices(affine.standardized)
                and infer_type(value, types) in ("real", "vector", "row_vector")
                and find_variable_names(value) | {effect} <= in_scope
                and "..." not in prior
            ):
                return ast_queries.format_declaration(variables[effect]).replace("{}", ""), prior
    return None


def _split_factors(node: Node) -> list[tuple[Node, list[Node]]]:
    """If `node` is a product or quotient, return each of its factors with all the others."""
    match node:
        case ("BinOp", left, "Times" | "EltTimes", right):
            factors = statements.split_operands(left, _PRODUCT_OPERATORS)
            factors += statements.split_operands(right, _PRODUCT_OPERATORS)
        case ("BinOp", left, "Divide" | "EltDivide", right):
            numerators = statements.split_operands(left, _PRODUCT_OPERATORS)
            return [(factor, [right]) for factor in numerators]
        case ("FunApp", _, function, (left, right)) if get_name(function) in _DIAGONAL_PRODUCTS:
            factors = [left, right]
        case _:
            return []
    if len(factors) > _MAX_FACTOR_COUNT:
        return []
    return [(factor, factors[:i] + factors[i + 1 :]) for i, factor in enumerate(factors)]


def _parse_affine_map(value: Node, name: str, types: Mapping[str, str]) -> _AffineMap | None:
    """Return the parts of `value` if it shifts and scales the variable `name` elementwise."""
    products, shifts = [], []
    for summand in statements.split_operands(value, ("Plus",)):
        if name in find_variable_names(summand):
            products.append(summand)
        else:
            shifts.append(summand)
    if len(products) != 1:
        return None
    match get_field(products[0], "expr"):
        case ("BinOp", left, "Times" | "EltTimes" as operator, right):
            standardized, scale = (
                (left, right) if get_base_variable(left) == name else (right, left)
            )
        case _:
            return None
    is_elementwise = operator == "EltTimes" or infer_type(scale, types) in SCALAR_TYPES
    if get_base_variable(standardized) != name or not is_elementwise:
        return None
    location = " + ".join(map(format_expression, shifts)) or "0"
    return _AffineMap(standardized, location, format_expression(scale))
