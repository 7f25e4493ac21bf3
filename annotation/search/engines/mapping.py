"""Map the fields of an engine's documents onto the columns of a pair."""

from collections.abc import Iterable, Mapping
from typing import Any

from annotation.formats.errors import format_list, quote_value
from annotation.formats.records import format_cell
from jobs.errors import InputError

# The sources that are tried, in order, for a column that the user did not map.
DEFAULT_SOURCES = {
    "title": ("title", "name"),
    "url": ("url", "link"),
    "snippet": ("snippet",),
    "body": ("body", "text", "content", "contents", "description"),
    "image": ("image", "image_url", "thumb", "thumbnail"),
}
STANDARD_COLUMNS = ("doc_id", "html", *DEFAULT_SOURCES)
_SINGLE_VALUED_COLUMNS = ("doc_id", "url", "image")


class FieldMapping:
    """`entries` have the form NAME=SOURCE[,SOURCE...], or NAME for NAME=NAME. NAME= omits a column.

    A NAME outside `STANDARD_COLUMNS` is a structured field. A SOURCE may be a dotted path.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        self.sources: dict[str, list[str]] = {}
        for entry in entries:
            name, separator, sources = map(str.strip, entry.partition("="))
            if not name or name in self.sources or (name == "doc_id" and separator and not sources):
                expected = "NAME=SOURCE, such as title=product_name, once for each NAME"
                raise InputError(f"--field must be {expected}; got {quote_value(entry)}.")
            self.sources[name] = (
                [part.strip() for part in sources.split(",") if part] if separator else [name]
            )
        self._mapped_sources = {source for sources in self.sources.values() for source in sources}
        self._found_sources: dict[str, dict[str, None]] = {}  # by column
        self._document_keys: dict[str, None] = {}

    @classmethod
    def from_documents(cls, documents: Iterable[Mapping[str, Any]]) -> FieldMapping:
        """Return the mapping that shows every field of `documents`, except their ids."""
        reserved = {"id", "_id", *STANDARD_COLUMNS}.union(*DEFAULT_SOURCES.values())
        mapping = cls([])
        mapping.sources = {
            key: [key] for document in documents for key in document if key and key not in reserved
        }
        return mapping

    def map_document(self, document: Mapping[str, Any], id_field: str = "") -> dict[str, str]:
        """Return the cells of a pair for `document`. `id_field` is the default source of `doc_id`."""
        self._document_keys |= dict.fromkeys(document)
        defaults = {"doc_id": [id_field]} if id_field else {}
        for name, candidates in DEFAULT_SOURCES.items():
            unused = (source for source in candidates if source not in self._mapped_sources)
            defaults[name] = [source for source in unused if any(_find_values(document, source))][:1]
        cells = {}
        for name, sources in (defaults | self.sources).items():
            values: list[str] = []
            for source in sources:
                if source_values := _find_values(document, source):
                    self._found_sources.setdefault(name, {})[source] = None
                values += filter(None, (format_cell(value).strip() for value in source_values))
            separator = "\n\n" if name in ("body", "html") else ", "
            text = separator.join(values[:1] if name in _SINGLE_VALUED_COLUMNS else values)
            if sources:
                cells[name if name in STANDARD_COLUMNS else f"fields.{name}"] = text
        return cells

    def describe_missing_sources(self) -> str:
        """Return a message if a mapped source is in none of the documents so far, and else ""."""
        for name, sources in self.sources.items():
            if missing := [source for source in sources if source not in self._found_sources.get(name, ())]:
                return f"No result has the field {quote_value(missing[0])}. {self.describe_available()}"
        return ""

    def describe_available(self) -> str:
        """Return a sentence that lists the fields of the documents so far."""
        return f"The results have {format_list(self._document_keys, 30) or 'no field'}."

    def describe(self) -> str:
        """Return a note on the fields that were read and those that were not."""
        used = {source.partition(".")[0] for sources in self._found_sources.values() for source in sources}
        read = (
            name if list(sources) == [name] else f"{' and '.join(sources)} as {name}"
            for name, sources in self._found_sources.items()
        )
        ignored = [key for key in self._document_keys if key.partition(".")[0] not in used]
        return f"Fields read: {', '.join(read)}." + (f" Left out: {format_list(ignored)}." if ignored else "")


def _find_values(value: Any, path: str) -> list[Any]:
    """Return the values at the dotted `path`, with lists flattened; [] if it is absent."""
    if isinstance(value, list):
        return [match for item in value for match in _find_values(item, path)] or [None] * (not path)
    if not path:
        return [value]
    if not isinstance(value, dict):
        return []
    key, _, subpath = (path, "", "") if path in value else path.partition(".")
    return _find_values(value[key], subpath) if key in value else []
