"""Add queries and pairs to a study and leave the texts that it already has."""

from collections.abc import Iterable, Sequence
from typing import Any

from annotation.formats.columns import FIELD_PREFIX, QUERY_FEATURES
from annotation.formats.errors import format_count, format_list, quote_value
from annotation.formats.result_fields import parse_fields
from annotation.formats.tables import Row
from annotation.formats.values import parse_id, parse_number, parse_page, parse_text
from annotation.importers.pair_rows import ParsedEntry, ParsedPairs, make_query_id
from annotation.importers.pairs import PairImport
from annotation.importers.spool import Spool
from annotation.importers.staging import ImportPart, StagedImport
from annotation.importers.summary import ImportSummary
from annotation.models import Document, Pair, Query, Study
from annotation.pages.pictures import attach_pictures
from annotation.search.queries import QueryColumns
from annotation.text.tokens import compute_body_digest
from jobs.errors import InputError
from jobs.progress import Progress

_OMITTED_COUNTS = ("queries", "documents", "unchanged_pairs")


class UnseenPairs:
    """A live index changes daily. By default the stored texts win, so that their labels stay valid.

    With `if_changed`, a policy of `PairImport`, the rows' texts replace them.
    """

    def __init__(self, study: Study, spool: Spool, if_changed: str = "") -> None:
        self._study, self.parsed, self._if_changed = study, ParsedPairs(spool), if_changed
        in_study = {"study": study.pk or 0}
        self._query_texts = dict(Query.objects.filter(**in_study).order_by("-pk").values_list("key", "text"))
        self._query_ids = {text: key for key, text in self._query_texts.items()}
        self._replaced_ids: dict[str, str] = {}  # by stored id, the query_id that the input gave instead
        documents = Document.objects.filter(**{"study": 0} if if_changed else in_study)
        self._digests = dict(documents.exclude(digest="").values_list("key", "digest"))
        self._with_body = set(self._digests)
        self._with_url = set(documents.exclude(url="").values_list("key", flat=True))
        blank = {"title": "", "snippet": "", "fields__isnull": True, "image": ""}
        pairs = Pair.objects.filter(**in_study).exclude(**blank)
        columns = "query__key", "document__key", "title", "fields"
        self._cards = {
            (query, doc): (title, fields or {}) for query, doc, title, fields in pairs.values_list(*columns)
        }
        self._changed_doc_ids: dict[str, None] = {}

    def add_query(self, topic: QueryColumns) -> str:
        """Add a query, even if it gets no pair, and return its id. A known text keeps its id."""
        text = topic["query"]
        key = self._resolve_query_id(text, topic.get("query_id", ""))
        if (stored_text := self._query_texts.get(key)) and stored_text.split() != text.split():
            cause = f"is {quote_value(stored_text)} in the study, not {quote_value(text)}"
            raise InputError(f"query_id {quote_value(key)} {cause}. Give the new query another id.")
        fields: dict[str, Any] = {"text": text, "description": topic.get("description") or None}
        fields |= {name: parse_number(topic, name, yes_no=True) for name in QUERY_FEATURES}
        new_fields = {name: value for name, value in fields.items() if value is not None and not stored_text}
        self.parsed.queries.setdefault(key, ParsedEntry(f"query {quote_value(text)}", new_fields))
        return key

    def _resolve_query_id(self, text: str, given_id: str) -> str:
        """A query that was stored without an id keeps its generated one, and so its labels."""
        generated_id = make_query_id(text)
        if not given_id:
            return self._query_ids.get(text) or generated_id
        is_stored_without_id = generated_id in self._query_texts and given_id not in self._query_texts
        if is_stored_without_id and self._replaced_ids.setdefault(generated_id, given_id) == given_id:
            return generated_id
        return given_id

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Add rows of pairs, whose `query_id` came from `add_query`."""
        self.parsed.add_rows(map(self._drop_known_cells, rows))

    def _drop_known_cells(self, row: Row) -> Row:
        key = row["query_id"], parse_id(row, "doc_id")
        if not self._if_changed and self._has_changed(key, row):
            self._changed_doc_ids[key[1]] = None
        if (key in self._cards and not self._if_changed) or key in self.parsed.pairs:
            return Row(row.location, {"query_id": key[0], "doc_id": key[1]})
        omitted = ["query", "rank"] if key in self._cards else ["query"]  # the run has the new rank
        for columns, doc_ids in [(("body", "html"), self._with_body), (("url",), self._with_url)]:
            if key[1] in doc_ids:
                omitted += columns
            elif any(map(row.get, columns)):
                doc_ids.add(key[1])
        return Row(row.location, {name: cell for name, cell in row.items() if name not in omitted})

    def _has_changed(self, key: tuple[str, str], row: Row) -> bool:
        """Return whether `row` has another title, field value or body than the stored one."""
        title, fields = self._cards.get(key, ("", {}))
        current = parse_fields(row, {FIELD_PREFIX + name: name for name in fields})
        if (title and parse_text(row, "title") not in ("", title)) or not current.items() <= fields.items():
            return True
        digest = self._digests.pop(key[1], "")  # each document's body is compared once
        return bool(digest and (body := parse_page(row)[1])) and compute_body_digest(body) != digest

    def describe_changed_documents(self) -> list[str]:
        """Return a note on the documents whose stored text is out of date, if there are any."""
        count, ids = format_count(len(self._changed_doc_ids), "known document"), self._changed_doc_ids
        return [f"{count} changed, but kept the stored text and labels ({format_list(ids, 5)})."] * bool(ids)

    def fetch_pictures(self, progress: Progress) -> None:
        """Fetch the pictures of the new pairs. Call it before taking the import lock."""
        attach_pictures(self._study, self.parsed, progress)

    def commit(self, staging: StagedImport, parts: Sequence[ImportPart], *, preview: bool) -> ImportSummary:
        """Store the queries and pairs together with `parts`, and return the merged summary."""
        pairs = PairImport(staging, self.parsed, if_changed=self._if_changed)
        new_query_count = sum(not query.pk for query in self.parsed.queries.values())
        pairs.has_work |= bool(new_query_count)
        counts = {
            name: count
            for name, count in pairs.summary.counts.items()
            if count and name not in _OMITTED_COUNTS
        }
        pairs.summary.counts = {"new_queries": new_query_count, "new_pairs": 0} | counts
        if self._replaced_ids:
            count = len(self._replaced_ids)
            pairs.summary.notes.append(f"Queries matched by text, whose query_id is not used: {count:,}.")
        return staging.commit_parts([pairs, *parts], preview=preview)
