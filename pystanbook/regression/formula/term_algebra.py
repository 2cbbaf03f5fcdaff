"""R's algebra of model terms: the expansion of ``+ - * / : ^ %in%`` and of the dot."""

import functools
import operator
from collections.abc import Iterable, Sequence

from pystanbook.errors import SettingsError
from pystanbook.regression.formula.syntax_tree import (
    Call,
    Constant,
    Name,
    Node,
    format_node,
    get_function_name,
    quote_name,
    strip_parentheses,
    walk_tree,
)

MAX_TERMS = 10_000  # at any step of the expansion
MAX_PRODUCTS = 1_000_000  # pairs of terms that one formula multiplies
MAX_VARIABLE_LENGTH = 1000
GROUP_OPERATORS = ("|", "||")
_TERM_OPERATORS = ("+", "-", "*", "/", ":", "^", "%in%")

Term = list[str]  # the labels of the variables that it multiplies; empty for the intercept
type _TermSet = dict[int, None]  # an ordered set of terms, each a bit mask of variables


def make_formula_error(reason: str) -> SettingsError:
    return SettingsError(f"formula: {reason}.")


class TermExpansion:
    """The terms of a formula's right side. A group term or an offset counts as one variable.

    Attributes
    ----------
    terms
        In R's order: by degree, and within a term as the variables first appear.
    variables
        The syntax tree for each label, including those that were subtracted.
    added_labels, subtracted_labels
        Each occurrence of a variable outside and inside a subtraction.
    """

    def __init__(self, root: Node, dot_columns: Sequence[str] = (), response: str = "") -> None:
        self.variables: dict[str, Node] = {}
        self.added_labels: list[str] = []
        self.subtracted_labels: list[str] = []
        self._dot_columns = dot_columns
        self._bit_indices = {response: 0}
        self._has_intercept = True
        self._product_count = 0
        masks = sorted(self._expand_node(root, is_negated=False), key=int.bit_count)
        labels = list(self._bit_indices)
        self.terms: list[Term] = [[]] if self._has_intercept else []
        self.terms += [[labels[index] for index in _list_set_bits(mask)] for mask in masks]

    def is_group(self, label: str) -> bool:
        return get_function_name(self.variables[label]) in GROUP_OPERATORS

    def is_offset(self, label: str) -> bool:
        return get_function_name(self.variables[label]) == "offset"

    def _expand_node(self, node: Node, is_negated: bool) -> _TermSet:
        # A long sum is a left-deep tree, so its left branch is followed without recursion.
        operations = []
        while isinstance(node, Call) and node.is_binary and node.function in _TERM_OPERATORS:
            operations.append(node)
            node = node.arguments[0]
        terms = self._expand_operand(node, is_negated)
        for operation in reversed(operations):
            terms = self._apply_operator(
                operation.function, terms, operation.arguments[1], is_negated
            )
            if len(terms) > MAX_TERMS:
                raise _make_size_error(operation.function)
        return terms

    def _expand_operand(self, node: Node, is_negated: bool) -> _TermSet:
        match node:
            case Constant(0 | 1 as value):
                self._has_intercept = bool(value) != is_negated
                return {}
            case Constant():
                raise make_formula_error(
                    f"{format_node(node)} cannot stand there. Arithmetic goes inside I(), as in "
                    "I(2 * x), and a column's name in backticks"
                )
            case Name("."):
                return self._expand_dot(is_negated)
            case Call("(", (inner,)) if get_function_name(inner) in GROUP_OPERATORS:
                return self._add_variable(inner, is_negated)
            case Call("(" | "+", (inner,)):
                return self._expand_node(inner, is_negated)
            case Call("-", (inner,)):
                self._expand_node(inner, not is_negated)
                return {}
            case Call("|" | "||"):
                raise make_group_position_error()
        return self._add_variable(node, is_negated)

    def _expand_dot(self, is_negated: bool) -> _TermSet:
        if not self._dot_columns:
            raise make_formula_error(
                "the dot stands for the other columns, and there are none here"
            )
        self._count_products(".", len(self._dot_columns))
        terms: _TermSet = {}
        for name in self._dot_columns:
            if "`" in name or not name:
                raise make_formula_error(f"the dot includes the column {name!r}. Rename it")
            terms |= self._register_variable(quote_name(name), Name(name), is_negated)
        return terms

    def _add_variable(self, node: Node, is_negated: bool) -> _TermSet:
        return self._register_variable(format_variable(node), node, is_negated)

    def _register_variable(self, label: str, node: Node, is_negated: bool) -> _TermSet:
        self.variables[label] = node
        (self.subtracted_labels if is_negated else self.added_labels).append(label)
        return {1 << self._bit_indices.setdefault(label, len(self._bit_indices)): None}

    def _apply_operator(
        self, symbol: str, left: _TermSet, right_node: Node, is_negated: bool
    ) -> _TermSet:
        """Return the terms of ``left symbol right_node``. `left` may be modified."""
        if symbol == "^":
            return self._raise_to_power(left, right_node)
        if symbol == "-":
            for term in self._expand_node(right_node, not is_negated):
                left.pop(term, None)
            return left
        right = self._expand_node(right_node, is_negated)
        if symbol == "+":
            left.update(right)
            return left
        if not (left and right):
            raise make_formula_error(
                f"{symbol} needs a term on each side, and 0, 1 or a subtraction leaves none. "
                "Add terms with +; arithmetic goes inside I(), as in I(1 / x)"
            )
        if symbol == ":":
            return self._multiply_terms(symbol, left, right)
        if symbol == "*":
            return left | right | self._multiply_terms(symbol, left, right)
        if symbol == "/":
            return left | self._multiply_terms(symbol, _merge_terms(left), right)
        return self._multiply_terms(symbol, left, _merge_terms(right))

    def _raise_to_power(self, base: _TermSet, exponent_node: Node) -> _TermSet:
        match strip_parentheses(exponent_node):
            case Constant(float(exponent)) if exponent >= 1 and exponent.is_integer():
                terms = base
            case _:
                raise make_formula_error(
                    f"the power {format_variable(exponent_node)} of terms must be a positive "
                    "integer. Arithmetic goes inside I(), as in I(x^0.5)"
                )
        for _ in range(int(exponent) - 1):
            previous, terms = terms, self._multiply_terms("^", base, terms)
            if list(terms) == list(previous):
                break
        return terms

    def _multiply_terms(self, symbol: str, left: _TermSet, right: _TermSet) -> _TermSet:
        self._count_products(symbol, len(left) * len(right))
        products: _TermSet = {}
        for left_term in left:
            products.update(dict.fromkeys(left_term | right_term for right_term in right))
            if len(products) > MAX_TERMS:
                raise _make_size_error(symbol)
        return products

    def _count_products(self, symbol: str, count: int) -> None:
        self._product_count += count
        if self._product_count > MAX_PRODUCTS:
            raise _make_size_error(symbol)


def format_variable(node: Node) -> str:
    """Return the label of a variable, or raise SettingsError if it is too long."""
    # The node count bounds the recursion depth of formatting and evaluation.
    if sum(1 for _ in walk_tree(node)) <= MAX_VARIABLE_LENGTH // 2:
        label = format_node(node)
        if len(label) <= MAX_VARIABLE_LENGTH:
            return label
    raise make_formula_error(
        f"a term is over the limit of {MAX_VARIABLE_LENGTH:,} characters or "
        f"{MAX_VARIABLE_LENGTH // 2} operands and operators. Compute it as a column of the data"
    )


def make_group_position_error() -> SettingsError:
    return make_formula_error(
        "a group term is added in brackets of its own, as in y ~ x + (x | group), and cannot be "
        "part of an interaction"
    )


def _make_size_error(symbol: str) -> SettingsError:
    return make_formula_error(
        f"{symbol} gives too many terms; the limits are {MAX_TERMS:,} terms and "
        f"{MAX_PRODUCTS:,} products. Use fewer interactions"
    )


def _merge_terms(terms: _TermSet) -> _TermSet:
    return {functools.reduce(operator.or_, terms): None}


def _list_set_bits(mask: int) -> Iterable[int]:
    while mask:
        lowest_bit = mask & -mask
        yield lowest_bit.bit_length() - 1
        mask ^= lowest_bit
