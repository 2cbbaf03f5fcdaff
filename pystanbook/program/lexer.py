"""Split Stan code into the same tokens as stanc's lexer."""

import re

COMMENT_OR_STRING = r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"'
BRACKET_DEPTH_CHANGE = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_TOKEN = re.compile(
    rf"\s+|#[^\n]*|{COMMENT_OR_STRING}|[A-Za-z]\w*|[\d_]*\.?\d[\d_]*\.?(?:[eE][-+]?\d+)?i?"
    r"|<-|[-+*/<>=!]=|\|\||.",
    re.DOTALL,
)


def split_tokens(text: str) -> list[str]:
    """Return the tokens of `text`, with comments and whitespace, so that they join to `text`.

    >>> split_tokens("a<-1e3; # b")
    ['a', '<-', '1e3', ';', ' ', '# b']
    """
    return _TOKEN.findall(text)


def is_code(token: str) -> bool:
    """Return whether `token` is neither whitespace nor a comment."""
    return not (token.isspace() or token.startswith(("#", "//", "/*")))
