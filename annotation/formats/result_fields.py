"""The columns of a table of pairs that hold structured fields, such as a price or a brand."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from annotation.formats import limits
from annotation.formats.columns import FIELD_PREFIX, PAIR_SCHEMA, TableSchema
from annotation.formats.errors import quote_value
from annotation.formats.records import DateCell, format_cell
from annotation.formats.spreadsheets import CONTINUATION_SUFFIX
from annotation.formats.tables import Table
from annotation.formats.values import Cells, normalise_name, parse_text
from annotation.text.tokens import normalise_text
from jobs.errors import InputError

_RESERVED_COLUMNS = ("query_id", "query", "doc_id", "url", "title", "snippet", "body", "html", "image")


def parse_field_names(names: Sequence[str]) -> list[str]:
    """Return the distinct field names in `names`, each of which may be a comma-separated list."""
    names_by_key: dict[str, str] = {}
    for name in filter(None, (normalise_text(part) for item in names for part in item.split(","))):
        key = normalise_name(name)
        if not key or len(name) > limits.MAX_FIELD_NAME_LENGTH or not name.isprintable():
            cause = f"a letter or digit, and at most {limits.MAX_FIELD_NAME_LENGTH} characters on one line"
            raise InputError(f"A field's name must have {cause}; got {quote_value(name)}.")
        names_by_key.setdefault(key, name)
    if len(names_by_key) > limits.MAX_FIELDS:
        raise InputError(f"A result can have up to {limits.MAX_FIELDS} fields; got {len(names_by_key):,}.")
    return list(names_by_key.values())


def merge_field_names(stored: Sequence[str], imported: Sequence[str]) -> list[str]:
    """Return `stored` followed by the new names of `imported`, ignoring case and punctuation."""
    return parse_field_names([*stored, *imported])


def find_field_name(name: str, names: Sequence[str]) -> str:
    """Return the one of `names` that equals `name` but for case and punctuation, or else `name`."""
    return next((other for other in names if normalise_name(other) == normalise_name(name)), name)


def build_pair_schema(
    file: Path, required: Sequence[str], names: Sequence[str], base: TableSchema = PAIR_SCHEMA
) -> TableSchema:
    """Return `base` with a column `fields.NAME` for each of `names` and each such title in `file`.

    A field is also read from the title NAME, which then no longer serves a column of `base`.
    """
    titles = Table(file, base, required).read_titles()
    prefixed = [
        title.removeprefix(FIELD_PREFIX)
        for title in titles
        if title.startswith(FIELD_PREFIX) and not title.endswith(CONTINUATION_SUFFIX)
    ]
    unprefixed_keys = set(map(normalise_name, names)) - set(map(normalise_name, prefixed))
    unprefixed_keys -= set(map(normalise_name, _RESERVED_COLUMNS))
    schema = {name: aliases for name, aliases in base.items() if normalise_name(name) not in unprefixed_keys}
    return schema | {
        FIELD_PREFIX + name: [name] * (normalise_name(name) in unprefixed_keys)
        for name in merge_field_names(names, prefixed)
    }


def reject_reserved_names(names: Sequence[str]) -> None:
    """Raise InputError if one of `names` is a column that every pair has."""
    for name in names:
        if normalise_name(name) in map(normalise_name, _RESERVED_COLUMNS):
            raise InputError(f"--fields names {quote_value(name)}, which is read without it. Leave it out.")


def parse_fields(cells: Cells, columns: Mapping[str, str]) -> dict[str, str]:
    """Return the non-blank values of `columns`, which maps each to its field. A JSON list is joined."""
    values = {}
    for column, name in columns.items():
        value = parse_text(cells, column)
        if isinstance(cells.get(column), DateCell):
            value = value.removesuffix(" 00:00:00")
        elif value.startswith("["):
            with suppress(ValueError, RecursionError):
                value = normalise_text(", ".join(filter(None, map(format_cell, json.loads(value)))))
        if value:
            values[name] = value
    return values
