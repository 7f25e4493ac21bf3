"""Parse table cells. Each parser raises an InputError that gives the cause; the caller adds the location."""

import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache

from annotation.formats import limits
from annotation.formats.errors import quote_value
from annotation.text.tokens import normalise_text
from jobs.errors import InputError

Cells = Mapping[str, str]

_MISSING_VALUES = {"", "na", "n/a", "nan", "null", "none"}
_YES_NO = dict.fromkeys(["true", "yes", "y"], 1.0) | dict.fromkeys(["false", "no", "n"], 0.0)
_MAX_INTEGER = 2**31 - 1
_SCIENTIFIC_NOTATION = re.compile(r"-?\d(?:[.,]\d+)?[Ee]\+\d{2,3}")
_GROUPED_NUMBER = re.compile(r"([-+]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
AMBIGUOUS_POINT = re.compile(r"\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*")  # 4.000 is 4 or 4000, by locale


def normalise_name(name: str) -> str:
    """Remove case and punctuation, so that `Query ID`, `query-id` and `queryId` are equal."""
    return _normalise_cached(name[:100])


@lru_cache(maxsize=1024)
def _normalise_cached(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def parse_id(cells: Cells, column: str, *, required: bool = True) -> str:
    """Return the cell as an opaque id: `007` and `NA` are unchanged."""
    value = cells.get(column, "")
    value = value.strip() if value.isascii() and value.isprintable() else normalise_text(value)
    if required and not value:
        raise InputError(f"{column} is empty.")
    if len(value.encode()) > limits.MAX_ID_BYTES:
        raise InputError(f"{column} is longer than {limits.MAX_ID_BYTES:,} bytes.")
    if "+" in value and _SCIENTIFIC_NOTATION.fullmatch(value):
        raise InputError(
            f"{column} is {quote_value(value)}, a number whose last digits were rounded away. "
            "Store the original ids as text."
        )
    return value


def parse_text(cells: Cells, column: str, max_length: int = limits.MAX_TEXT_LENGTH) -> str:
    """Return the cell's normalised text, or "" if it is absent."""
    value = cells.get(column)
    if value and len(value) > max_length:
        raise InputError(f"{column} has {len(value):,} characters, and the limit is {max_length:,}.")
    return normalise_text(value) if value else ""


def parse_page(cells: Cells) -> tuple[str, str, str]:
    """Return the title, body and snapshot from a row's `body` or `html`."""
    body, html = parse_text(cells, "body", limits.MAX_BODY_LENGTH), cells.get("html", "")
    if not html.strip():
        return "", body, ""
    from annotation.formats.html.extract import extract_page

    page = extract_page(html)
    # Markup is kept only if its text is exactly the body.
    return page if body in ("", page.body) else (page.title, body, "")


def parse_number(cells: Cells, column: str, *, yes_no: bool = False) -> float | None:
    """Return the cell as a finite float, or None if it is blank. With `yes_no`, yes is 1 and no is 0."""
    value = cells.get(column)
    if not value or (value := unicodedata.normalize("NFKC", value).strip().lower()) in _MISSING_VALUES:
        return None
    if yes_no and value in _YES_NO:
        return _YES_NO[value]
    # A separator certainly marks thousands if it repeats, precedes decimals, or is a space or an apostrophe.
    grouped = _GROUPED_NUMBER.fullmatch(value)
    if grouped and (grouped[3] or grouped[2] in " '" or grouped[1].count(grouped[2]) > 1):
        value = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    whole_part, comma, decimals = value.partition(",")
    if comma and len(decimals) == 3 and whole_part not in ("0", "-0"):
        raise InputError(f"{column} is {quote_value(value)}, whose comma may mark thousands or decimals.")
    try:
        number = float(value.replace(",", ".").replace("−", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{column} is {quote_value(cells[column])}, which is not a number.")
    return number


def parse_integer(
    cells: Cells, column: str, minimum: int = 0, *, may_be_thousands: bool = True
) -> int | None:
    """Return the cell as an integer >= `minimum`, or None. `3.000` is ambiguous if `may_be_thousands`."""
    number = parse_number(cells, column)
    if number and may_be_thousands and AMBIGUOUS_POINT.fullmatch(cells[column]):
        raise InputError(describe_ambiguous_point(column, cells[column]))
    if number is not None and not (number.is_integer() and minimum <= number <= _MAX_INTEGER):
        range_text = f" from {minimum} up" if minimum >= 0 else ""
        raise InputError(
            f"{column} is {quote_value(cells[column])}, which is not a whole number{range_text}."
        )
    return None if number is None else int(number)


def describe_ambiguous_point(column: str, cell: str) -> str:
    """Return the error message for a cell that matches `AMBIGUOUS_POINT`."""
    cell = cell.strip()
    as_decimal = cell.rstrip("0").rstrip(".") if cell.endswith("0") else cell + "0"
    return (
        f"{column} is {quote_value(cell)}, whose point may mark thousands or decimals. "
        f"Write {cell.replace('.', '')} or {as_decimal}."
    )


def parse_boolean(cells: Cells, column: str) -> bool:
    """Return the cell as a boolean. A blank cell is False."""
    try:
        return {None: False, 0.0: False, 1.0: True}[parse_number(cells, column, yes_no=True)]
    except (InputError, KeyError):
        raise InputError(f"{column} is {quote_value(cells[column])}, not true or false.") from None


def parse_datetime(cells: Cells, column: str) -> datetime | None:
    """Return an ISO 8601 cell in UTC, or None if it is blank. A naive time is taken as UTC."""
    if not (value := cells.get(column, "").strip()):
        return None
    try:
        timestamp = datetime.fromisoformat(value)
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"{column} is {quote_value(value)}, not a time such as 2025-03-31T14:05:00Z."
        ) from None
