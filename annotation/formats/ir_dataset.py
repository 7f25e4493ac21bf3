"""Read a test collection through the ir_datasets package."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from annotation.formats.errors import format_list
from annotation.formats.tables import Row
from annotation.formats.trec_markup import decode_http_body
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

# Attribute names of its record classes. The first title and URL are used, and every text, in this order.
_TITLE_FIELDS = ("title", "headline", "page_title", "document_title", "func_name", "conclusion")
_URL_FIELDS = ("url", "document_url", "source_url")
_TEXT_FIELDS = (
    *("abstract", "text", "body", "extra_text", "code", "premises_texts"),
    *("condition", "summary", "detailed_description", "eligibility"),
)


class IrDataset:
    """A collection in the ir_datasets registry, downloaded when it is first read."""

    def __init__(self, name: str, progress: Progress = ignore_progress) -> None:
        try:
            import ir_datasets
        except ImportError:
            raise InputError("--ir-dataset needs the ir_datasets package: pip install ir_datasets.") from None
        try:
            self._dataset = ir_datasets.load(name)
        except KeyError:
            raise InputError(f"ir_datasets has no collection named {name!r}.") from None
        if not (self._dataset.has_queries() and self._dataset.has_docs()):
            raise InputError(f"{name} lacks queries or documents. Name a subset, such as {name}/test.")
        for kind, record_class, text_fields in [
            ("queries", self._dataset.queries_cls(), ["text"]),
            ("documents", self._dataset.docs_cls(), _TEXT_FIELDS),
        ]:
            if not any(hasattr(record_class, field) for field in ("default_text", *text_fields)):
                raise InputError(
                    f"The {kind} of {name} have no text, only {format_list(record_class._fields)}."
                )
        self.name, self._progress = name, progress
        self.has_qrels: bool = self._dataset.has_qrels()
        self._grade_names: dict[int, str] = (self.has_qrels and self._dataset.qrels_defs()) or {}
        self.excluded_pairs: set[tuple[str, str]] = set()  # filled by `read_qrels`

    @property
    def top_grade(self) -> int:
        """The highest grade that the qrels declare, even if no label has it."""
        return int(max(self._grade_names or [0]))

    def read_topics(self) -> Iterator[Row]:
        """Yield each topic's id, query and description."""
        for query in self._read(self._dataset.queries_iter):
            text = query.default_text() if hasattr(query, "default_text") else query.text
            description = "\n\n".join(_get_texts(query, ["description", "desc", "narrative"]))
            cells = {"query_id": query.query_id, "query": text, "description": description}
            yield Row(f"{self.name}, query {query.query_id}", cells)

    def read_qrels(self) -> Iterator[Row]:
        """Yield the labels, adding BRIGHT's "Excluded from evaluation" to `excluded_pairs` instead."""
        for number, qrel in enumerate(self._read(self._dataset.qrels_iter), 1):
            if self._grade_names.get(qrel.relevance) == "Excluded from evaluation":
                self.excluded_pairs.add((qrel.query_id, qrel.doc_id))
            else:
                cells = {"query_id": qrel.query_id, "doc_id": qrel.doc_id, "label": str(qrel.relevance)}
                yield Row(f"{self.name}, qrel {number}", cells)

    def read_documents(self, doc_ids: Collection[str] | None) -> Iterator[Row]:
        """Yield the documents with `doc_ids`, or all for None."""
        for index, document in enumerate(self._read(self._dataset.docs_iter)):
            self._progress(f"Reading {self.name}", index)
            if doc_ids is None or document.doc_id in doc_ids:
                yield Row(f"{self.name}, document {document.doc_id}", convert_document(document))

    def _read(self, get_records: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        try:
            yield from get_records()
        except (OSError, RuntimeError, ImportError) as error:
            raise InputError(f"ir_datasets could not get {self.name}: {error}") from error


def convert_document(document: Any) -> dict[str, str]:
    """Return the cells of one of ir_datasets' document records."""
    cells = {
        "doc_id": document.doc_id,
        "url": next(_get_texts(document, _URL_FIELDS), ""),
        "title": next(_get_texts(document, _TITLE_FIELDS), ""),
    }
    body = getattr(document, "body", None)
    if isinstance(body, bytes) and "html" in document.body_content_type:
        headers = document.http_headers
        headers = headers.decode("latin-1") if isinstance(headers, bytes) else headers
        return cells | {"html": decode_http_body(body, headers)}
    texts = list(_get_texts(document, _TEXT_FIELDS))
    for section in body if isinstance(body, tuple) else ():
        texts += _get_texts(section, ["title", "text"])
    if not texts and hasattr(document, "default_text"):
        texts = [document.default_text()]
    return cells | {"body": "\n\n".join(texts)}


def _get_texts(record: Any, field_names: Iterable[str]) -> Iterator[str]:
    texts = (getattr(record, name, None) for name in field_names)
    return (text for text in texts if isinstance(text, str) and text.strip())
