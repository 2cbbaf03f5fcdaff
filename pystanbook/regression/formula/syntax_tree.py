"""The syntax tree of an R expression or formula, and its text as R's ``deparse`` writes it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

BINARY_PRECEDENCE = {
    "~": 1,
    **dict.fromkeys(["|", "||"], 2),
    "&": 3,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], 5),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/"], 7),
    "%in%": 8,
    ":": 9,
    "^": 11,
}
UNARY_PRECEDENCE = {"!": 4, "+": 10, "-": 10}
COMPARISON_PRECEDENCE = BINARY_PRECEDENCE["=="]
STRING_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}
_ATOM_PRECEDENCE = 12
_RESERVED_WORDS = re.compile("TRUE|FALSE|NULL|NA|NaN|Inf|if|else|for|in|while|repeat|next|break")


@dataclass(frozen=True)
class Constant:
    value: float | bool | str


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    """A function call. As in R, an operator and ``(`` are functions too."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str, ...] = ()  # for a named function: each argument's name, or ""

    @property
    def is_binary(self) -> bool:
        return self.function in BINARY_PRECEDENCE and len(self.arguments) == 2

    @property
    def is_unary(self) -> bool:
        return self.function in UNARY_PRECEDENCE and len(self.arguments) == 1


type Node = Constant | Name | Call


def walk_tree(root: Node) -> Iterator[Node]:
    """Yield every node, parents first and from left to right."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Call):
            stack.extend(reversed(node.arguments))


def list_names(root: Node) -> list[str]:
    return list(dict.fromkeys(node.name for node in walk_tree(root) if isinstance(node, Name)))


def get_function_name(node: Node) -> str:
    """Return the function or operator that `node` calls, or "" if it is not a call."""
    return node.function if isinstance(node, Call) else ""


def strip_parentheses(node: Node) -> Node:
    while isinstance(node, Call) and node.function == "(":
        node = node.arguments[0]
    return node


def quote_name(name: str) -> str:
    """Return `name`, in backticks if it is not a syntactic name in R."""
    is_syntactic = re.fullmatch(r"(?:[^\W\d_]|\.(?!\d))[\w.]*", name)
    if is_syntactic and name != "function" and not _RESERVED_WORDS.fullmatch(name):
        return name
    return f"`{name}`"


def format_node(node: Node) -> str:
    """Return R's text for `node`, with parentheses added where precedence requires them."""
    if isinstance(node, Name):
        return quote_name(node.name)
    if isinstance(node, Constant):
        return _format_constant(node.value)
    if node.is_binary:
        return _format_binary(node)
    if node.is_unary:
        return node.function + _format_right_operand(node.arguments[0], _get_precedence(node))
    if node.function == "(":
        return f"({format_node(node.arguments[0])})"
    arguments = [
        f"{quote_name(keyword)} = {format_node(argument)}" if keyword else format_node(argument)
        for keyword, argument in zip(node.keywords, node.arguments, strict=True)
    ]
    return f"{quote_name(node.function)}({', '.join(arguments)})"


def _get_precedence(node: Node) -> int:
    if isinstance(node, Call) and node.is_binary:
        return BINARY_PRECEDENCE[node.function]
    if isinstance(node, Call) and node.is_unary:
        return UNARY_PRECEDENCE[node.function]
    return _ATOM_PRECEDENCE


def _format_binary(node: Call) -> str:
    precedence = _get_precedence(node)
    left, right = node.arguments
    left_text = format_node(left)
    is_left_associative = node.function != "^" and precedence != COMPARISON_PRECEDENCE
    if _get_precedence(left) < (precedence if is_left_associative else precedence + 1):
        left_text = f"({left_text})"
    right_text = _format_right_operand(
        right, precedence if node.function == "^" else precedence + 1
    )
    separator = node.function if node.function in ("^", "/", ":") else f" {node.function} "
    return left_text + separator + right_text


def _format_right_operand(node: Node, min_precedence: int) -> str:
    is_unary = isinstance(node, Call) and node.is_unary
    if is_unary or _get_precedence(node) >= min_precedence:
        return format_node(node)
    return f"({format_node(node)})"


def _format_constant(value: float | bool | str) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return f'"{value.translate(str.maketrans(STRING_ESCAPES))}"'
    # R writes 15 significant digits, in the shorter of the fixed and the scientific notation.
    mantissa, _, exponent = f"{value:.14e}".partition("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimal_count = max(0, len(mantissa.replace(".", "")) - 1 - int(exponent))
    fixed, scientific = f"{value:.{decimal_count}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific
