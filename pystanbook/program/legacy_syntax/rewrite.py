"""Rewrite a program: token edits, then Stan 2.32's canonicalizer, then an equivalence check."""

from pystanbook.program import sexp_parser
from pystanbook.program.legacy_syntax.edits import apply_edits
from pystanbook.program.legacy_syntax.equivalence_check import find_first_difference
from pystanbook.toolchain import stanc


class RewriteError(Exception):
    """A program is valid in Stan 2.32, but has no equivalent rewrite."""


def rewrite_program(text: str) -> tuple[str, dict[str, str]]:
    """Return `text` in current syntax, and the new name of each renamed identifier.

    Raises StancError if Stan 2.32 rejects `text`, and RewriteError if the rewrite fails.
    """
    original_tree = stanc.dump_legacy_typed_tree(text)
    edited = apply_edits(text, sexp_parser.parse_sexp(original_tree))
    try:
        rewritten = stanc.rewrite_deprecations(edited.text)
        stanc.get_declarations(rewritten)  # raises if the current compiler rejects it
        rewritten_tree = stanc.dump_legacy_typed_tree(rewritten)
    except stanc.StancError as error:
        raise RewriteError(str(error)) from None
    location = find_first_difference(original_tree, rewritten_tree, edited)
    if location:
        raise RewriteError(f"The rewrite would change the meaning of the expression at {location}.")
    return rewritten, edited.renamed
