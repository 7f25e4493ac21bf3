"""Whole texts with a label: topics (Yahoo! Answers, AG News) and paraphrases (PAWS)."""

import sys
from collections.abc import Iterator

from annotation.formats import records
from annotation.formats.errors import quote_value
from annotation.formats.files import TextFile
from annotation.formats.tables import Row, Table
from jobs.errors import InputError
from ranking.words.instances import NO, YES, Instance, Target

_BINARY_LABELS = dict.fromkeys(["1", "t", "true", YES], YES) | dict.fromkeys(["0", "f", "false", NO], NO)


def read_topic_labels(file: TextFile) -> Iterator[Instance]:
    """Yield from a table with text and label, or a headerless CSV of class number and text fields."""
    table = Table(file.path, {"text": ["sentence"], "label": ["topic", "class"]}, ["text", "label"])
    for row in table if table.has_header else _read_numbered_classes(file):
        if not (label := row["label"].strip()):
            raise InputError(f"{row.location}: label is empty.")
        yield Instance(parse_words(row, "text"), (Target((), label),))


def _read_numbered_classes(file: TextFile) -> Iterator[Row]:
    for number, cells in records.read_delimited_rows(file, ","):
        if "".join(cells).strip():
            location = f"{file.name}, row {number}"
            if not cells[0].strip().isdecimal():
                raise InputError(
                    f"{location}: it starts with {quote_value(cells[0])}, not a class's number. "
                    "Any other table needs a header that names text and label."
                )
            yield Row(location, {"label": cells[0], "text": " ".join(cells[1:]).replace("\\n", " ")})


def read_paraphrases(file: TextFile) -> Iterator[Instance]:
    """Yield sentence pairs labelled with whether they are paraphrases."""
    columns = ["sentence1", "sentence2", "label"]
    for row in Table(file.path, dict.fromkeys(columns, ()), columns):
        first, second = parse_words(row, "sentence1"), parse_words(row, "sentence2")
        yield Instance(first + second, (Target((), parse_binary_label(row)),), len(first))


def parse_words(row: Row, column: str) -> tuple[str, ...]:
    """Return the words in `column`, which must not be empty."""
    if not (words := tuple(map(sys.intern, row[column].split()))):
        raise InputError(f"{row.location}: {column} is empty.")
    return words


def parse_binary_label(row: Row) -> str:
    """Return `YES` or `NO` for the label of `row`."""
    if (label := _BINARY_LABELS.get(row["label"].strip().lower())) is None:
        raise InputError(f"{row.location}: the label is {quote_value(row['label'])}, not 1 or 0, nor T or F.")
    return label
