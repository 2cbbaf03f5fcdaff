"""Designs of file format 4, converted so that they give the columns that were fitted.

A doubled offset, the label of ``poly(x, 1)`` and the order of levels are stored in the design, and
``relevel`` checks its level only when fitting, so none of those needs converting.
"""

from dataclasses import replace
from typing import Any

from pystanbook.regression.formula.expression_parser import parse_tree
from pystanbook.regression.formula.syntax_tree import (
    BINARY_PRECEDENCE,
    COMPARISON_PRECEDENCE,
    Call,
    Constant,
    Name,
    Node,
    format_node,
    strip_parentheses,
)

_FORMAT_4_PRECEDENCE = BINARY_PRECEDENCE | {"%in%": COMPARISON_PRECEDENCE}


def migrate_format_4(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a format-4 design with the keys that format 5 added."""
    predictors = list(dict.fromkeys(label for term in saved["terms"] for label in term))
    labels = [saved["response"], *predictors, *saved["offsets"]]
    for effects, grouping, _ in saved["groups"]:
        labels += [label for term in [*effects, grouping] for label in term]
    trees = {label: parse_tree(label, _FORMAT_4_PRECEDENCE) for label in labels}
    sources = {label: format_node(_convert_node(tree)) for label, tree in trees.items()}
    # The other columns that a dot stood for were subtracted, so they do not affect the terms.
    predictor_trees = [trees[label] for label in predictors]
    return saved | {
        "sources": {label: source for label, source in sources.items() if source != label},
        "dot_columns": [tree.name for tree in predictor_trees if isinstance(tree, Name)],
        "dropped_columns": [],
        # Without an intercept, full coding went to the first factor that would omit a level.
        "has_format_4_coding": True,
    }


def _convert_node(node: Node) -> Node:
    if not isinstance(node, Call):
        return node
    node = replace(node, arguments=tuple(map(_convert_node, node.arguments)))
    if node.function == "%in%":  # format 4 matched values by their text
        values, table = node.arguments
        return Call("%in%", (Call("factor", (values,), ("",)), table))
    if node.function == "ifelse" and not any(map(_is_string, node.arguments)):
        return Call("as.numeric", (node,), ("",))  # format 4 had no logical ifelse()
    return node


def _is_string(node: Node) -> bool:
    node = strip_parentheses(node)
    return isinstance(node, Constant) and isinstance(node.value, str)
