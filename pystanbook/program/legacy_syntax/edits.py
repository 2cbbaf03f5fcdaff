"""Token edits that precede Stan 2.32's canonicalizer, for the cases it misses or gets wrong.

The generated text enters the build cache's key, so any change to it forces a rebuild.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from pystanbook.program import lexer
from pystanbook.program.ast_queries import get_name
from pystanbook.program.sexp_parser import Node, find_nodes, get_field, walk_nodes
from pystanbook.toolchain import stanc

_CONSTRAINT_KEYWORDS = {"lower", "upper", "offset", "multiplier"}
_RESERVED_WORDS = _CONSTRAINT_KEYWORDS | {
    "array",
    "tuple",
    "jacobian",
    "fatal_error",
    "sum_to_zero_vector",
    "sum_to_zero_matrix",
    "column_stochastic_matrix",
    "row_stochastic_matrix",
}
_DISTRIBUTION_SUFFIX = re.compile(r"(_(?:lu?p[dm]f|lc?cdf|cdf|rng|c?cdf_log|log))?$")
_TYPE_NAMES = {
    "UReal": "real",
    "UVector": "vector",
    "URowVector": "row_vector",
    "UMatrix": "matrix",
}


class EditedProgram(NamedTuple):
    text: str
    renamed: dict[str, str]  # original name -> new name
    shims: set[str]  # names of the functions added to replace removed library functions


def apply_edits(text: str, root: Node) -> EditedProgram:
    """Rename reserved words and ``_log`` functions in `text`, and add shims.

    `root` is Stan 2.32's typed syntax tree of `text`.
    """
    tokens = lexer.split_tokens(text)
    # `code` omits whitespace and comments: code[i] is tokens[token_indices[i]].
    token_indices = [index for index, token in enumerate(tokens) if lexer.is_code(token)]
    code = [tokens[index] for index in token_indices]
    keyword_indices = _find_keyword_indices(code)
    shims = _build_shims(root)
    densities = _rename_log_functions(root)
    renamed = _choose_new_names(root, code, keyword_indices, shims, densities)

    for i, token in enumerate(code):
        is_distribution_name = token in densities and code[i - 1] == "~"
        if token not in renamed or i in keyword_indices or is_distribution_name:
            continue
        tokens[token_indices[i]] = renamed[token]
        is_density_call = token in densities and code[i + 1] == "(" and code[i - 1] != "real"
        if is_density_call:
            variate_end = _find_delimiter(code, i + 2, (",",))
            if code[variate_end] == ",":
                tokens[token_indices[variate_end]] = "|"

    definitions = "".join(shim.replace("NAME", renamed[name]) for name, shim in shims.items())
    if definitions and code[0] == "functions":
        tokens[token_indices[1]] += definitions
    elif definitions:
        tokens[token_indices[0]] = f"functions {{{definitions}}}\n{code[0]}"
    return EditedProgram("".join(tokens), renamed, {renamed[name] for name in shims})


def _choose_new_names(
    root: Node,
    code: list[str],
    keyword_indices: set[int],
    shim_names: Collection[str],
    densities: dict[str, str],
) -> dict[str, str]:
    """Return the new name of each identifier that needs one, avoiding the names in `code`."""
    existing_names = {token for token in code if token[0].isalpha()}
    non_keywords = {token for i, token in enumerate(code) if i not in keyword_indices}
    reserved_names = sorted(non_keywords & _RESERVED_WORDS)
    candidates = {name: f"{name}_" for name in [*reserved_names, *shim_names]}
    candidates |= densities
    candidates |= _rename_conflicting_functions(root, existing_names, densities)
    renamed = {}
    for name, new_name in candidates.items():
        while new_name in existing_names and name not in densities:
            new_name = f"my_{new_name}"
        renamed[name] = new_name
    return renamed


def _find_delimiter(code: list[str], start: int, delimiters: Collection[str]) -> int:
    """Return the index of the first of `delimiters` at the bracket depth of `start`.

    If the enclosing bracket closes first, return the index of that bracket.
    """
    index, depth = start, 0
    while True:
        depth += lexer.BRACKET_DEPTH_CHANGE.get(code[index], 0)
        if depth < 0 or (depth == 0 and code[index] in delimiters):
            return index
        index += 1


def _find_keyword_indices(code: list[str]) -> set[int]:
    """Return the indices where ``array``, ``lower`` and the like are keywords, not identifiers."""
    indices = set()
    for i, token in enumerate(code):
        if token in _CONSTRAINT_KEYWORDS and code[i - 1] == "<" and code[i + 1] == "=":
            indices.add(i)
            end = _find_delimiter(code, i, (",", ">"))
            if code[end] == ",":
                indices.add(end + 1)
        elif token == "array" and code[i + 1] == "[":
            closing_bracket = _find_delimiter(code, i + 2, ())
            is_followed_by_type = code[closing_bracket + 1][0].isalpha()
            if is_followed_by_type:
                indices.add(i)
    return indices


def _list_user_functions(root: Node) -> list[tuple[str, list[Node]]]:
    """Return the name and the argument types of each user-defined function."""
    functions = []
    for node in find_nodes(root, "FunDef"):
        argument_types = [type_node for _, type_node, _ in get_field(node, "arguments")]
        functions.append((get_name(get_field(node, "funname")), argument_types))
    return functions


def _rename_log_functions(root: Node) -> dict[str, str]:
    """Return the current name of each ``_log`` function; Stan 2.32 renames only scalar ones."""
    new_names = {}
    for name, argument_types in _list_user_functions(root):
        if not (name.endswith("_log") and argument_types):
            continue
        if name.endswith("_ccdf_log"):
            suffix = "_lccdf"
        elif name.endswith("_cdf_log"):
            suffix = "_lcdf"
        elif "UInt" in walk_nodes(argument_types[0]):
            suffix = "_lpmf"
        else:
            suffix = "_lpdf"
        new_names[name] = _DISTRIBUTION_SUFFIX.sub(suffix, name, count=1)
    return new_names


def _rename_conflicting_functions(
    root: Node, existing_names: set[str], densities: dict[str, str]
) -> dict[str, str]:
    """Return new names for user functions that end in ``_jacobian`` or are now in Stan's library.

    All the functions of a distribution, such as ``_lpdf`` and ``_rng``, are renamed together.
    """
    new_names, conflicting_stems = {}, set()
    for name, _ in _list_user_functions(root):
        if name.endswith("_jacobian"):
            new_names[name] = f"{name}_"
        elif densities.get(name, name) in stanc.list_added_functions():
            conflicting_stems.add(_DISTRIBUTION_SUFFIX.sub("", name))
    for name in existing_names:
        if _DISTRIBUTION_SUFFIX.sub("", name) in conflicting_stems:
            new_names[name] = f"my_{densities.get(name, name)}"
    return new_names


def _build_shims(root: Node) -> dict[str, str]:
    """Return definitions, named ``NAME``, of the removed functions whose replacements differ.

    ``abs`` returns an int for an int, whereas ``fabs`` returned a real. ``c ? a : b`` does not
    promote its result or evaluate both branches, as ``if_else`` did.
    """
    shims, fabs_return_types, has_integer_fabs = {}, set(), False
    for node in walk_nodes(root):
        match node:
            case (("expr", ("FunApp", ("StanLib", _), function, arguments)), ("emeta", metadata)):
                name = get_name(function)
                if name == "fabs":
                    fabs_return_types.add(_format_unsized_type(get_field(metadata, "type_")))
                    if "UInt" in walk_nodes(get_field(arguments[0], "emeta")):
                        has_integer_fabs = True
                elif name == "if_else":
                    shims[name] = "".join(
                        f"{scalar} NAME(int c, {scalar} a, {scalar} b) {{ return c ? a : b; }}"
                        for scalar in ("int", "real")
                    )
    if has_integer_fabs:
        shims["fabs"] = "".join(
            f"{stan_type} NAME({stan_type} x) {{ return abs(x); }}"
            for stan_type in sorted(fabs_return_types)
        )
    return shims


def _format_unsized_type(type_node: Node) -> str:
    """Return a type as a function signature writes it, such as ``array[,] real``."""
    *array_tags, base_tag = (node for node in walk_nodes(type_node) if isinstance(node, str))
    if not array_tags:
        return _TYPE_NAMES[base_tag]
    commas = "," * (len(array_tags) - 1)
    return f"array[{commas}] {_TYPE_NAMES[base_tag]}"
