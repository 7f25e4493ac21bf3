"""Read the topics and documents of a test collection."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from annotation.formats import columns, records, trec_markup
from annotation.formats.columns import TableSchema
from annotation.formats.errors import ErrorCollector, format_count, quote_value
from annotation.formats.files import TextFile
from annotation.formats.headers import describe_missing_columns
from annotation.formats.tables import Row, Table
from annotation.formats.values import normalise_name, parse_id, parse_page, parse_text
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

# Each call rereads the corpus, and yields at least the documents with the given ids, or all for None.
Corpus = Callable[[Collection[str] | None], Iterable[Row]]

_TOPIC_SCHEMA: TableSchema = {**columns.TOPIC_SCHEMA, "narrative": ["narr"]}
_DOCUMENT_SCHEMA: TableSchema = {
    **columns.DOCUMENT_SCHEMA,
    "url": [*columns.URL_ALIASES, "metadata.url"],
    "body": [*columns.BODY_ALIASES, "segment", "doc"],
    "doc_id": [name for name in columns.DOCUMENT_SCHEMA["doc_id"] if name not in ("pid", "passage_id")],
    "passage_id": ["pid"],  # beside it, doc_id names the passage's parent
}
_TSV_COLUMNS = ("doc_id", "body")
_MS_MARCO_COLUMNS = ("doc_id", "url", "title", "body")


def read_topics(path: Path, progress: Progress = ignore_progress) -> Iterator[Row]:
    """Read TREC markup, `id<TAB>query` or `id:query` lines, or a table, which may lack `query_id`."""
    table = Table(path, _TOPIC_SCHEMA, ["query"], headerless=["query_id", "query"], progress=progress)
    if not table.has_header:
        if trec_markup.is_markup(table.file):
            return trec_markup.read_topics(table.file)
        if _first_lines_match(table.file, r"\d+:[^\t]*"):
            return _read_colon_topics(table.file)
    return map(trec_markup.join_narrative, table)


def _first_lines_match(file: TextFile, pattern: str) -> bool:
    lines = list(islice(filter(None, map(str.strip, file.read_lines())), 100))
    return bool(lines) and all(re.fullmatch(pattern, line) for line in lines)


def _read_colon_topics(file: TextFile) -> Iterator[Row]:
    """Read `id:query` lines, or the Million Query track's `id:priority:query`."""
    has_priority = _first_lines_match(file, r"\d+:[1-4]:.*")
    for line_number, line in enumerate(file.read_lines(), 1):
        query_id, _, query = line.strip().partition(":")
        if query_id:
            query = query.partition(":")[2] if has_priority else query
            yield Row(f"{file.name}, line {line_number}", {"query_id": query_id, "query": query})


def index_topics(rows: Iterable[Row]) -> dict[str, Row]:
    """Return the topics by query id. Raise InputError for empty, conflicting or swapped values."""
    topics: dict[str, Row] = {}
    errors = ErrorCollector()
    for row in errors.iterate(rows):
        with errors.catch(row.location):
            query_id = parse_id(row, "query_id")
            if not parse_text(row, "query"):
                raise InputError(f"topic {quote_value(query_id)} has no query.")
            if topics.setdefault(query_id, row) != row:
                raise InputError(f"topic {quote_value(query_id)} comes twice, and differs.")
    has_numeric_queries = all(re.fullmatch(r"[\d.\s-]+", topic["query"]) for topic in topics.values())
    if has_numeric_queries and (query_id := next((query_id for query_id in topics if " " in query_id), "")):
        raise InputError(
            f"{topics[query_id].location}: the id is {quote_value(query_id)}, and every query is a number. "
            "Put the ids first, or add a header that names query_id and query."
        )
    return topics


def read_documents(paths: Sequence[Path], progress: Progress = ignore_progress) -> Iterator[Row]:
    """Yield the documents of each file in `paths`, and of each file under a directory."""
    for path in paths:
        files = sorted(file for file in path.rglob("[!.]*") if file.is_file())
        for file in files or [path]:
            yield from trec_markup.read_web_documents(file, progress) or _read_document_file(file, progress)


def _read_document_file(path: Path, progress: Progress) -> Iterator[Row]:
    required, substitutes = ["doc_id|passage_id", "body|html"], {"doc_id": "passage_id"}
    table = Table(
        path, _DOCUMENT_SCHEMA, required, headerless=_TSV_COLUMNS, substitutes=substitutes, progress=progress
    )
    if not table.has_header and trec_markup.is_markup(table.file):
        yield from trec_markup.read_documents(table.file)
    elif not table.has_header and (names := _guess_headerless_columns(table.file)):
        yield from _read_headerless_documents(table.file, names)
    else:
        for row in table:
            if "passage_id" in row:
                row.setdefault("doc_id", row.pop("passage_id"))
            yield row


def _guess_headerless_columns(file: TextFile) -> Sequence[str]:
    """Return the columns of `id<TAB>text` or of MS MARCO's documents, or none for another layout."""
    rows = [line.rstrip().split("\t") for line in re.split(r"[\r\n]+", file.head) if line.strip()]
    if not rows or file.head.startswith('"'):
        return ()
    if normalise_name(rows[0][0]) in map(normalise_name, ["doc_id", *columns.DOCUMENT_SCHEMA["doc_id"]]):
        raise InputError(describe_missing_columns(f"{file.name}, row 1", ["body"], rows[0]))
    if sum(len(cells) >= 4 and "://" in cells[1] for cells in rows) * 2 > len(rows):
        return _MS_MARCO_COLUMNS
    if all(len(cells) == 2 and " " in cells[0] and re.fullmatch(r"[!-~]*\d", cells[1]) for cells in rows):
        raise InputError(f"{file.name}: its texts seem to precede their ids. Add a header: body, doc_id.")
    if sum(len(cells) == 2 for cells in rows) * 2 >= len(rows):
        return _TSV_COLUMNS
    if len(rows[0]) > 2:
        raise InputError(
            f"{file.name}: its lines have {len(rows[0])} tab-separated fields and no header. "
            "Add a first line that names them, such as doc_id, title and body."
        )
    return ()


def _read_headerless_documents(file: TextFile, names: Sequence[str]) -> Iterator[Row]:
    """Yield the rows as `names`. Tabs after the start of the last column are part of the body."""
    errors, row_count, tabbed_count = ErrorCollector(), 0, 0
    for line_number, cells in errors.iterate(records.read_tab_separated_rows(file)):
        location = f"{file.name}, row {line_number}"
        if len(cells) >= len(names) and any(cells):
            row_count += 1
            tabbed_count += any(cells[len(names) :])
            cells[len(names) - 1 :] = ["\t".join(cells[len(names) - 1 :])]
            yield Row(location, zip(names, cells, strict=True))
        elif "".join(cells).strip():
            expected = f"{len(names)} ({', '.join(names)})"
            errors.add(location, f"it has {format_count(len(cells), 'tab-separated field')}, not {expected}.")
    tabs = f", {tabbed_count:,} with tabs kept in the body" if tabbed_count else ""
    file.set_description(
        f"{file.name} is {file.encoding} text, separated by tabs, with no header. "
        f"Read: {', '.join(names)}. Rows: {row_count:,} read{tabs}."
    )


def extract_search_texts(documents: Iterable[Row]) -> Iterator[tuple[str, str]]:
    """Yield each document's id and text. The title and the body are joined by a space, as in BEIR."""
    errors = ErrorCollector()
    for row in errors.iterate(documents):
        with errors.catch(row.location):
            title, body, _ = parse_page(row)
            yield parse_id(row, "doc_id"), f"{parse_text(row, 'title') or title} {body}".strip()
