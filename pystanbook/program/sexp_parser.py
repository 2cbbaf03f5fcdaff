"""Parse the S-expressions that stanc prints into nested tuples, and search them.

A syntax tree can be deeper than Python's recursion limit, so every function here is iterative.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

Node = Any  # an atom (str), or a tuple of nodes
_TOKEN = re.compile(r'[()]|"(?:[^"\\]|\\.)*+"|[^\s()]+', re.DOTALL)
_LINE_CONTINUATION = re.compile(r"\\\n\s*|\\(?= )")  # stanc wraps long string literals


def parse_sexp(
    text: str, transform: Callable[[tuple[Node, ...]], Node] = lambda node: node
) -> Node:
    """Return the tree of the S-expression `text`.

    `transform` is called on each tuple, innermost first. Its result replaces the tuple, and a
    result of None removes it.

    >>> parse_sexp("(Variable ((name N)))")
    ('Variable', (('name', 'N'),))
    """
    stack: list[list[Node]] = [[]]
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "(":
            stack.append([])
        elif token == ")":
            node = transform(tuple(stack.pop()))
            if node is not None:
                stack[-1].append(node)
        elif token[0] == '"':
            stack[-1].append(_LINE_CONTINUATION.sub("", token))
        else:
            stack[-1].append(token)
    return stack[0][0]


def walk_nodes(root: Node) -> Iterator[Node]:
    """Yield `root` and all its descendants in pre-order."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, tuple):
            stack += node[::-1]


def find_nodes(root: Node, tag: str) -> Iterator[Node]:
    """Yield the tuples in `root` whose first element is `tag`, in pre-order."""
    return (node for node in walk_nodes(root) if isinstance(node, tuple) and node[:1] == (tag,))


def get_field(node: Node, key: str) -> Node:
    """Return the value of the ``(key value)`` pair in the record `node`."""
    return next(item[1] for item in node if isinstance(item, tuple) and item[:1] == (key,))
