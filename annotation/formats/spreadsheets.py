"""Escape text that a spreadsheet would evaluate, and unescape it on import."""

import re
from collections.abc import Iterable

MAX_CELL_LENGTH = 32_000  # Excel holds 32,767 UTF-16 units in a cell
CONTINUATION_SUFFIX = " (continued)"  # ends the name of a column that holds the rest of longer cells
ERROR_VALUES = frozenset(["#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#N/A", "#SPILL!"])

_FORMULA_PREFIX = re.compile(rf"'*(?:[\s=+\-@＝＋－＠]|{'|'.join(map(re.escape, sorted(ERROR_VALUES)))})")
_JOINED_FORMULA_PREFIX = re.compile("\0" + _FORMULA_PREFIX.pattern)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to a CSV cell that a spreadsheet could read as a formula or an error."""
    return "'" + text if _FORMULA_PREFIX.match(text) else text


def needs_escaping(texts: Iterable[str]) -> bool:
    """Return whether `escape_formula` may change any of `texts`, with one regex search."""
    return bool(_JOINED_FORMULA_PREFIX.search("\0" + "\0".join(texts)))


def unescape_formula(text: str) -> str:
    """Reverse `escape_formula`."""
    return text[1:] if text[:1] == "'" and _FORMULA_PREFIX.match(text) else text
