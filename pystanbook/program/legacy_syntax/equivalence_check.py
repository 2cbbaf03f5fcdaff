"""Check a rewrite: Stan 2.32 must find the same operations, on the same types, in both programs."""

import itertools
import re
from collections.abc import Iterator

from pystanbook.program.legacy_syntax.edits import EditedProgram
from pystanbook.program.sexp_parser import Node, find_nodes, parse_sexp, walk_nodes

_IGNORED_FIELDS = {"loc", "id_loc", "xloc", "ad_level", "smeta", "lmeta", "comments"}
_EQUIVALENT_TAGS = {
    "ArrowAssign": "Assign",
    "IncrementLogProb": "TargetPE",
    "GetLP": "GetTarget",
    "CondDistApp": "FunApp",
}
_REPLACEMENT_FUNCTIONS = {
    "fabs": "abs",
    "multiply_log": "lmultiply",
    "binomial_coefficient_log": "lchoose",
    "cov_exp_quad": "gp_exp_quad_cov",
}
_IDENTIFIER_PREFIX = "@"  # distinguishes identifiers from tags in a flattened tree


def find_first_difference(original_tree: str, rewritten_tree: str, edited: EditedProgram) -> str:
    """Return the last identifier before two typed trees first differ, or ``""`` if they agree."""
    original_names = {new_name: name for name, new_name in edited.renamed.items()}
    original_atoms = _flatten_tree(original_tree, {}, set())
    rewritten_atoms = _flatten_tree(rewritten_tree, original_names, edited.shims)
    location = "the start of the program"
    for original, rewritten in itertools.zip_longest(original_atoms, rewritten_atoms):
        if original != rewritten:
            return location
        if original.startswith(_IDENTIFIER_PREFIX):
            location = original.removeprefix(_IDENTIFIER_PREFIX)
    return ""


def _flatten_tree(text: str, original_names: dict[str, str], shims: set[str]) -> Iterator[str]:
    """Yield the atoms and tuple lengths of a tree, normalized so that equivalent code is equal."""

    def normalize_name(name: str) -> str:
        name = original_names.get(name, name)
        name = _REPLACEMENT_FUNCTIONS.get(name, name)
        name = re.sub(r"_l(c?cdf)$", r"_\1_log", name)
        return _IDENTIFIER_PREFIX + re.sub(r"_lp[dm]f$", "_log", name)

    def normalize_node(node: tuple[Node, ...]) -> Node:
        items = (
            _EQUIVALENT_TAGS.get(item, item) if isinstance(item, str) else item for item in node
        )
        match tuple(items):
            case (str(key), _) if key in _IGNORED_FIELDS:
                return None
            case ("name", _):
                shim_marker = "shim" if node[1] in shims else ""
                return "name", normalize_name(node[1]), shim_marker
            case ("FunApp", _, ((_, function_name, _),), arguments):
                return "FunApp", function_name, arguments
            case (("expr", ("Paren" | "Promotion", inner, *_)), _):
                return inner
            case (("expr", ("BinOp", real, "NEquals", (("expr", ("RealNumeral", "0.0")), _))), _):
                return real  # a real condition `x` is rewritten as `x != 0.0`
            case ("LIndexed", (("lval", ("LIndexed", target, first_indices)),), second_indices):
                return "LIndexed", target, first_indices + second_indices
            case (("stmt", ("FunDef", _, (_, ((_, _, shim_marker),)), _, (_, (body,)))),):
                is_forward_declaration = body == ("stmt", "Skip")
                return None if shim_marker or is_forward_declaration else node
            case ("functionblock", _):
                return tuple(find_nodes(node, "FunDef"))
            case other:
                return other

    for node in walk_nodes(parse_sexp(text, normalize_node)):
        yield node if isinstance(node, str) else f"({len(node)}"
