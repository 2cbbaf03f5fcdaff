"""R's sort order for strings in an English locale, which is the Unicode Collation Algorithm's.

The tables cover ASCII, common symbols and the Latin letters of European languages. Other letters
sort after those, by code point.
"""

import functools
import unicodedata

type CollationKey = tuple[list[tuple[int, int]], list[int], list[int], str]

_SYMBOL_ORDER = (
    "\t\n\v\f\r _-\u2010\u2012\u2013\u2014,;:!¡?¿.·'\"«»()[]{}§¶@*/\\&#%‰†‡•"
    "`^°©®←→↑↓+±÷\u00d7<=>¬|¦~\u2212∞≈≤≥¤¢$£¥€"
)
_LETTER_ORDER = "abcdeəfghi\u0131jklmnŋopqrstŧuvwxyzþ"
_ACCENT_ORDER = (
    "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335"
    "\u0309\u031b\u0323\u0326"
)
_VARIANT_MARK = "\u036f"  # an accent that sorts after all of _ACCENT_ORDER
# Quotes and lowercase letters that sort as accented ones, but have no Unicode decomposition.
_EXPANSIONS = {
    "\u2018": "'\u036d",
    "\u2019": "'\u036e",
    "“": '"\u036d',
    "”": '"\u036e',
    "„": f'"{_VARIANT_MARK}',
    "ß": f"s{_VARIANT_MARK}s",
    "æ": f"a{_VARIANT_MARK}e",
    "œ": f"o{_VARIANT_MARK}e",
    "ð": f"d{_VARIANT_MARK}",
    "ø": "o\u0338",
    "đ": "d\u0335",
    "ħ": "h\u0335",
    "ł": "l\u0335",
}
_SYMBOL, _OTHER_SYMBOL, _DIGIT, _LETTER, _OTHER_LETTER = range(5)


def make_collation_key(text: str) -> CollationKey:
    """Return a sort key: symbols, digits, then letters. Accents break ties first, then case.

    >>> sorted(["b", "A+", "É", "A-", "e", "a"], key=make_collation_key)
    ['a', 'A-', 'A+', 'b', 'e', 'É']
    """
    base_weights, accent_weights, case_weights = [], [], []
    for character in text:
        for base_weight, accent_weight, case_weight in _compute_weights(character):
            if base_weight is not None:
                base_weights.append(base_weight)
            accent_weights.append(accent_weight)
            case_weights.append(case_weight)
    return base_weights, accent_weights, case_weights, text


@functools.lru_cache(maxsize=4096)
def _compute_weights(character: str) -> list[tuple[tuple[int, int] | None, int, int]]:
    """Return the base, accent and case weights of each part of the decomposed `character`."""
    decomposed = unicodedata.normalize("NFKD", character)
    is_compatibility_form = decomposed != unicodedata.normalize("NFD", character)
    weights: list[tuple[tuple[int, int] | None, int, int]] = []
    for part in decomposed:
        case_weight = 2 if part.isupper() else 0
        if is_compatibility_form:
            case_weight += 1
        for element in _EXPANSIONS.get(part.lower(), part.lower()):
            if element in _ACCENT_ORDER:
                weights.append((None, 1 + _ACCENT_ORDER.index(element), 0))
            elif unicodedata.combining(element):
                weights.append((None, ord(element), 0))
            elif element in _SYMBOL_ORDER or unicodedata.category(element) not in ("Cc", "Cf"):
                weights.append((_get_base_weight(element), 0, case_weight))
    return weights


def _get_base_weight(character: str) -> tuple[int, int]:
    if character in _SYMBOL_ORDER:
        return _SYMBOL, _SYMBOL_ORDER.index(character)
    if character in _LETTER_ORDER:
        return _LETTER, _LETTER_ORDER.index(character)
    if character.isdecimal():
        return _DIGIT, int(character)
    return (_OTHER_LETTER if character.isalnum() else _OTHER_SYMBOL), ord(character)
