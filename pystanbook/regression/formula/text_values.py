"""What the cells of a text column may stand for: numbers, dates, missing values or one level."""

import re
import unicodedata
from decimal import Decimal

MISSING_MARKERS = frozenset({"NA", "NaN", "nan", "<NA>", "#N/A", "NULL"})
# Cells that say nothing about whether their column holds numbers.
_PLACEHOLDERS = frozenset({"na", "nan", "<na>", "n/a", "#n/a", "null", "none", "missing"})
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]\d{1,3})?", re.IGNORECASE | re.ASCII)
_FORMATTED_NUMBER = re.compile(
    r"\(?[+\u2212-]?[$£€¥]? ?[+\u2212-]?[.,]?\d[\d.,' ]*(e[+-]?\d+)? ?[%$£€)]?", re.IGNORECASE
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|utc|[+-]\d\d:?\d\d)?"
_DATE = re.compile(
    rf"""(\d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?
    | \d\d?[-\s]{_MONTH}[-\s,]+\d\d(\d\d)? | {_MONTH}\s\d\d?,?\s\d{{4}})([t\s]+(?-x:{_TIME}))?
    | (?-x:{_TIME})""",
    re.IGNORECASE | re.VERBOSE,
)


def normalize_text(text: str) -> str:
    """Compose accents, so that texts that display alike compare equal."""
    return unicodedata.normalize("NFC", text)


def simplify_whitespace(text: str) -> str:
    """Strip `text`, drop its zero-width spaces and reduce each run of whitespace to one space."""
    return " ".join(text.replace("\u200b", "").replace("\ufeff", "").split())


def parse_decimal(text: str) -> Decimal | None:
    """Return the number that `text` spells in plain notation, or None."""
    text = simplify_whitespace(text)
    return Decimal(text) if _DECIMAL.fullmatch(text) else None


def make_spelling_key(text: str) -> str | Decimal:
    """Return a key that texts share if they differ only in case, whitespace or number format.

    >>> [make_spelling_key(a) == make_spelling_key(b) for a, b in [("Trt ", "trt"), ("1.0", "01")]]
    [True, True]
    """
    number = parse_decimal(text)
    if number is not None:
        return number
    return simplify_whitespace(normalize_text(text)).casefold()


def classify_text(text: str) -> str:
    """Return ``"date"``, ``"number"``, ``"placeholder"`` or ``"word"``.

    >>> [classify_text(text) for text in ("31.12.2020", "$1,200.50", "?", "18-24")]
    ['date', 'number', 'placeholder', 'word']
    """
    text = simplify_whitespace(text)
    if _DATE.fullmatch(text):
        return "date"
    if _FORMATTED_NUMBER.fullmatch(text):
        return "number"
    if text.casefold() in _PLACEHOLDERS or not any(map(str.isalnum, text)):
        return "placeholder"
    return "word"
