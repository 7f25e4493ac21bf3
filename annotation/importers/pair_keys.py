"""Match the ids, query texts and URLs in a file to a study's pairs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from annotation.formats.errors import format_list, quote_value
from annotation.formats.query_ids import escape_id
from annotation.formats.values import Cells, parse_id, parse_text
from annotation.importers.pair_rows import make_doc_id, make_query_id
from annotation.models import Document, Pair, Query, Study
from jobs.errors import InputError

PairKey = tuple[str, str]


class PairResolver:
    """A text or URL that the study lacks gets the id that `import_pairs` would give it.

    `queries` holds the texts, by id, of the queries that arrive in the same import.
    """

    def __init__(self, study: Study, queries: Mapping[str, str] | None = None) -> None:
        self._study, self._new_queries = study, queries or {}
        self._unknown_texts: dict[str, str] = {}
        self._unknown_urls: dict[str, str] = {}

    def resolve_pair(self, row: Cells) -> PairKey:
        """Return the row's (query id, document id). Raise InputError if it matches several pairs."""
        if "query" not in row and "url" not in row:
            return parse_id(row, "query_id"), parse_id(row, "doc_id")
        query_ids, doc_ids = self._find_query_ids(row), self._find_doc_ids(row)
        pairs = [(query_id, doc_id) for query_id in query_ids for doc_id in doc_ids]
        if len(pairs) > 1 and len(pairs := [pair for pair in pairs if pair in self._pairs] or pairs[:1]) > 1:
            column, ids = ("query_id", query_ids) if len(query_ids) > 1 else ("doc_id", doc_ids)
            raise InputError(
                f"it matches several pairs, with {column} {format_list(sorted(ids))}. Add a column {column}."
            )
        return pairs[0]

    def make_pair_row(self, pair: PairKey) -> dict[str, str]:
        """Return a row for `import_pairs` that adds `pair`, with any text or URL that identified it."""
        text, url = self._unknown_texts.get(pair[0], ""), self._unknown_urls.get(pair[1], "")
        return {"query_id": pair[0], "query": text, "doc_id": pair[1], "url": url}

    def describe_query(self, query_id: str) -> str:
        """Return the text that a row gave for a query that the study lacks, or else `query_id`."""
        return self._unknown_texts.get(query_id, query_id)

    def describe_pair(self, pair: PairKey) -> str:
        """Name `pair` as its row did, where the study lacks its query or its document."""
        row = self.make_pair_row(pair)
        return f"{quote_value(row['query'] or pair[0])} / {quote_value(row['url'] or pair[1])}"

    def _find_query_ids(self, row: Cells) -> list[str]:
        if "query" not in row or row.get("query_id"):
            return [parse_id(row, "query_id")]
        if not (text := parse_text(row, "query")):
            raise InputError("query is empty.")
        if text in self._query_ids_by_text:
            return self._query_ids_by_text[text]
        if text in self._queries:  # some files title their id column `query`
            return [text]
        if query_ids := self._query_ids_by_folded_text.get(_fold_text(text)):
            return query_ids
        self._unknown_texts[query_id := make_query_id(text)] = text
        return [query_id]

    def _find_doc_ids(self, row: Cells) -> list[str]:
        if "url" not in row or row.get("doc_id"):
            return [parse_id(row, "doc_id")]
        if not (url := parse_text(row, "url")):
            raise InputError("url is empty.")
        if url in self._doc_ids_by_url:
            return self._doc_ids_by_url[url]
        self._unknown_urls[doc_id := make_doc_id(url)] = url
        return [doc_id]

    @cached_property
    def _queries(self) -> dict[str, str]:
        return load_query_texts(self._study) | dict(self._new_queries)

    @cached_property
    def _query_ids_by_text(self) -> dict[str, list[str]]:
        return _group_ids(self._queries.items())

    @cached_property
    def _query_ids_by_folded_text(self) -> dict[str, list[str]]:
        return _group_ids((key, _fold_text(text)) for key, text in self._queries.items())

    @cached_property
    def _doc_ids_by_url(self) -> dict[str, list[str]]:
        documents = Document.objects.filter(study=self._study.pk or 0).values_list("key", "url")
        return _group_ids((key, url or key) for key, url in documents)

    @cached_property
    def _pairs(self) -> set[PairKey]:
        return load_pair_keys(self._study)


def map_escaped_ids(study: Study) -> dict[str, str]:
    """Return the study's ids that contain a space, keyed by their escaped form in TREC files."""
    keys = {
        key
        for model in (Query, Document)
        for mark in (" ", "%20")
        for key in model.objects.filter(study=study.pk or 0, key__contains=mark).values_list("key", flat=True)
    }
    return {escape_id(key): key for key in keys if escape_id(key) not in keys}


def load_pair_ids(study: Study) -> dict[PairKey, int]:
    """Return the primary key of each pair, including those of an unpublished batch."""
    pairs = Pair.stored.filter(study=study.pk or 0).values_list("query__key", "document__key", "pk")
    return {(query, document): pk for query, document, pk in pairs}


def load_query_texts(study: Study) -> dict[str, str]:
    """Return the text of each of the study's queries by its id."""
    return dict(Query.objects.filter(study=study.pk or 0).values_list("key", "text"))


def load_pair_keys(study: Study) -> set[PairKey]:
    """Return the (query id, document id) of each published pair."""
    return set(Pair.objects.filter(study=study.pk or 0).values_list("query__key", "document__key"))


def _fold_text(text: str) -> str:
    return " ".join(text.casefold().split())


def _group_ids(items: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, value in items:
        groups[value].append(key)
    return dict(groups)
