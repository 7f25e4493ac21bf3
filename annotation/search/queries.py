"""Read queries from lines of text, a table or TREC topics."""

from collections.abc import Callable, Iterable
from pathlib import Path

from annotation.formats import columns, trec_markup, values
from annotation.formats.errors import ErrorCollector, quote_value
from annotation.formats.tables import Row, Table
from jobs.errors import InputError

MAX_QUERIES = 100_000
QueryColumns = dict[str, str]  # the columns of the pairs table that belong to a query


def read_queries(
    source: Path | str, validate_query: Callable[[str], None] | None = None
) -> tuple[list[QueryColumns], int]:
    """Return the distinct queries of a file or of typed lines, and the number of repeats left out.

    `validate_query` raises InputError for a query that the engine would refuse.
    """
    topics: dict[str, QueryColumns] = {}
    errors, row_count = ErrorCollector(), 0
    rows = (
        _read_file_rows(source)
        if isinstance(source, Path)
        else _parse_query_lines("Queries", source.splitlines())
    )
    for row in errors.iterate(rows):
        row_count += 1
        try:
            topic = {name: text for name in row if (text := values.parse_text(row, name))}
            if "query_id" in row:
                topic["query_id"] = values.parse_id(row, "query_id")
            if "query" not in topic:
                raise InputError("query is empty.")
            topic["query"] = " ".join(topic["query"].split())
            if validate_query:
                validate_query(topic["query"])
            key = topic.get("query_id", topic["query"])
            if topics.setdefault(key, topic)["query"] != topic["query"]:
                raise InputError(f"query_id {quote_value(key)} has another query further up.")
        except InputError as error:
            errors.add(row.location, error)
        if len(topics) > MAX_QUERIES:
            raise InputError(f"{row.location}: one search takes up to {MAX_QUERIES:,} queries.")
    if not topics:
        raise InputError(f"{source.name if isinstance(source, Path) else 'Queries'}: there are none.")
    return list(topics.values()), row_count - len(topics)


def _read_file_rows(path: Path) -> Iterable[Row]:
    table = Table(path, columns.TOPIC_SCHEMA, ["query"], headerless=["query_id", "query"])
    options = table.file.options
    if table.has_header or options.columns or {".csv", ".tsv"} & set(map(str.lower, path.suffixes)):
        return table
    if trec_markup.is_markup(table.file):
        return trec_markup.read_topics(table.file)
    if "\t" in table.file.head.strip().partition("\n")[0].strip():
        return table
    options.descriptions[path] = lambda: f"{path.name} is {table.file.encoding} text, one query on each line."
    return _parse_query_lines(path.name, table.file.read_lines())


def _parse_query_lines(name: str, lines: Iterable[str]) -> Iterable[Row]:
    """Yield a row for each non-blank line. Commas and quotes are part of the query."""
    for number, line in enumerate(lines, 1):
        if line.strip() and (number > 1 or line.strip().lower() not in ("query", "queries")):
            yield Row(f"{name}, line {number}", {"query": line})
