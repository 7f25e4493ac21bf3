"""Read TREC's SGML-like topic and document files, which XML and HTML parsers reject or restructure."""

import html
import re
from collections.abc import Iterator
from html.entities import html5
from pathlib import Path

from annotation.formats import limits
from annotation.formats.errors import describe_ignored, format_count, format_list
from annotation.formats.files import TextFile, describe_too_long
from annotation.formats.tables import Row
from jobs.errors import InputError
from jobs.progress import Progress

_TAG = re.compile(
    r"""<(?P<end>/?)(?P<name>[A-Za-z][\w:.-]*+)"""
    r"""(?:\s++[\w:.-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>"']++))*+\s*+(?P<empty>/?)>"""
)
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_CDATA = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[).)*?)\]\]>", re.DOTALL)
_ENTITY = re.compile(r"&(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w+);")
_TREC_ENTITIES = {"hyph": "-", "blank": " "}
_INLINE_TAGS = {"a", "b", "em", "font", "i", "span", "strong", "sub", "sup", "u"}
_UNCLOSED_TAGS = {"p", "br", "hr", "li", "img"}  # markup even without an end tag

# The fields that can supply each column of a topic, in order of precedence.
_TOPIC_FIELDS = {
    "query_id": ("num", "number", "id", "qid", "identifier"),
    "query": ("query", "title", "text", "content", "summary", "question", "desc", "description"),
    "description": ("desc", "description", "question", "text"),
    "narrative": ("narr", "narrative"),
}
_KNOWN_FIELDS = {"subtopic", "con", "fac", "def"}.union(*_TOPIC_FIELDS.values())
_ID_ATTRIBUTE = re.compile(r"""\s(?:number|num|id|qid)\s*=\s*["']?([^"'\s>]+)""", re.IGNORECASE)
# Without a colon, a label must end its line, or precede a capital or a digit: "Narrative poems" is text.
_FIELD_LABELS = {
    "num": re.compile(r"\s*(?i:number)\b\s*:?"),
    "title": re.compile(r"\s*(?i:topic|title)[ \t]*:"),
    "desc": re.compile(r"\s*(?i:description)(?:[ \t]*[:\r\n]|\s+(?=[A-Z\d]))"),
    "narr": re.compile(r"\s*(?i:narrative)(?:[ \t]*[:\r\n]|\s+(?=[A-Z\d]))"),
}

_TITLE_TAGS = "TITLE|HEADLINE|HEAD|HL|TI|DOCTITLE|TTL"
_METADATA_TAGS = (
    "DOCNO|DOCID|DOCOLDNO|DOCTYPE|URL|FILEID|FIRST|SECOND|PARENT|PROFILE|HT|AN|CO|IN|GV|SO|PUB|PAGE|LENGTH|"
    "DD|DATE|DATE1|DATE_TIME"
)
_CONTENT_TYPE = re.compile(r"^[ \t]*content-type:([^\r\n]*)", re.IGNORECASE | re.MULTILINE)


def is_markup(file: TextFile) -> bool:
    """Return whether the file starts with a tag."""
    return file.head.lstrip().startswith("<")


def read_topics(file: TextFile) -> Iterator[Row]:
    """Yield each `<top>`, `<topic>` or `<query>` element. `--column NAME=TAG` selects a field."""
    topic_count = 0
    file.options.column_names |= dict.fromkeys(_TOPIC_FIELDS)
    was_read: dict[str, bool] = {}
    has_queries = re.search(r"(?i)<query[\s>]", file.head) and not re.search(r"(?i)<top(ic)?[\s>]", file.head)
    for location, element in _split_elements(file, "query" if has_queries else "top|topic"):
        start_tag, _, content = element.partition(">")
        fields = _parse_fields(_remove_comments(content))
        sources = _select_fields(file, fields)
        cells = {column: fields.get(source, "") for column, source in sources.items()}
        was_read |= {name: was_read.get(name) or name in sources.values() for name in fields}
        if attribute := _ID_ATTRIBUTE.search(start_tag):
            cells["query_id"] = cells["query_id"] or attribute[1]
        else:  # the early topics are numbered 051 and so on, and their qrels and runs 51
            cells["query_id"] = re.sub(r"^0+(?=\d+$)", "", cells["query_id"])
        if not cells["query"] and (unread := [name for name in fields if not was_read[name]]):
            raise InputError(
                f"{location}: the topic has no query or title. Found {format_list(unread)}. "
                "Name the field with --column query=SOURCE."
            )
        topic_count += 1
        yield Row(location, join_narrative(cells))
    read, ignored = ([name for name in was_read if was_read[name] == state] for state in (True, False))
    description = f"{file.name} holds {format_count(topic_count, 'TREC topic')} in {file.encoding}."
    file.set_description(f"{description} Read: {format_list(read)}.{describe_ignored(ignored)}")


def join_narrative[Cells: dict[str, str]](cells: Cells) -> Cells:
    """Move a topic's `narrative` to the end of its `description`, in place."""
    if "narrative" in cells:
        cells["description"] = "\n\n".join(filter(None, [cells.get("description"), cells.pop("narrative")]))
    return cells


def _select_fields(file: TextFile, fields: dict[str, str]) -> dict[str, str]:
    """Return the name of the field that supplies each column, or "". No field supplies two."""
    file.options.source_names |= dict.fromkeys(fields)
    overrides = [
        (column, source)
        for column, source in file.options.columns
        if column in _TOPIC_FIELDS and (not source or source.lower() in fields)
    ]
    file.options.applied_columns.update(overrides)
    sources = {column: source.lower() for column, source in overrides}
    for column, names in _TOPIC_FIELDS.items():
        # A language prefix, as in CLEF's <EN-title>, does not matter.
        unused = [name for name in fields if name not in sources.values()]
        matches = (field for name in names for field in unused if _strip_language(field) == name)
        sources.setdefault(column, next(matches, ""))
    return sources


def _strip_language(field_name: str) -> str:
    return re.sub(r"^[a-z]{1,2}-", "", field_name)


def _parse_fields(content: str) -> dict[str, str]:
    """Return a topic's non-empty fields by lowercase tag name. Text outside any field is named `text`.

    A field with no end tag ends where the next field starts.
    """
    tags = [tag for tag in _TAG.finditer(content) if tag["name"].lower() not in _INLINE_TAGS | _UNCLOSED_TAGS]
    last_end_tags = {tag["name"].lower(): tag.start() for tag in tags if tag["end"]}
    segments, name, start, has_end_tag = [], "text", 0, False
    for tag in tags:
        tag_name = tag["name"].lower()
        is_closed = last_end_tags.get(tag_name, -1) >= tag.start()
        if tag["end"] and tag_name == name:
            segments.append((name, content[start : tag.start()]))
            name, start, has_end_tag = "text", tag.end(), False
        elif not (tag["end"] or tag["empty"] or has_end_tag):
            is_known = _strip_language(tag_name) in _KNOWN_FIELDS
            if is_known or not (is_closed and name in ("desc", "narr")):
                segments.append((name, content[start : tag.start()]))
                name, start, has_end_tag = tag_name, tag.end(), is_closed
    fields: dict[str, str] = {}
    for field_name, markup in [*segments, (name, content[start:])]:
        text = _extract_text(markup)
        if (pattern := _FIELD_LABELS.get(field_name)) and (label := pattern.match(text)):
            text = text[label.end() :]
        if words := text.split():
            fields[field_name] = " ".join([*fields.get(field_name, "").split(), *words])
    return fields


def read_web_documents(path: Path, progress: Progress) -> Iterator[Row] | None:
    """Return the documents of a TREC web file, each decoded by its own charset; None for another format."""
    raw_file = TextFile(path, progress)
    raw_file.encoding = "latin-1"  # one character for each byte
    if re.match(r"(?is)(?:\xef\xbb\xbf)?\s*<DOC[\s>](?:(?!</DOC>).)*<DOCHDR>", raw_file.head):
        return read_documents(raw_file, is_undecoded=True)
    raw_file.options.descriptions.pop(path, None)
    return None


def read_documents(file: TextFile, *, is_undecoded: bool = False) -> Iterator[Row]:
    """Yield the `<DOC>` elements of TREC text, or of TREC web, where HTML follows a `<DOCHDR>`."""
    document_count = 0
    metadata_tags: dict[str, None] = {}
    for location, element in _split_elements(file, "DOC"):
        header, *page = re.split("(?i)</DOCHDR>", element, maxsplit=1)
        if page:
            cells = _parse_web_document(header, page[0], is_undecoded)
        else:
            cells = _parse_text_document(_decode_utf8(element) if is_undecoded else element, metadata_tags)
        document_count += 1
        yield Row(location, cells)
    encoding = "their own charsets" if is_undecoded else file.encoding
    description = f"{file.name} holds {format_count(document_count, 'TREC document')} in {encoding}."
    ignored = [name for name in metadata_tags if name not in ("DOCNO", "URL")]
    file.set_description(description + describe_ignored(ignored))


def _parse_web_document(header: str, page: str, is_undecoded: bool) -> dict[str, str]:
    if is_undecoded:
        page = decode_http_body(page.lstrip("\r\n").encode("latin-1"), header)
        header = _decode_utf8(header)
    url = re.search(r"(?i)<DOCHDR>\s*(\S*)", header)
    return {"doc_id": _find_content(header, "DOCNO"), "url": url[1] if url else "", "html": page}


def decode_http_body(body: bytes, headers: str) -> str:
    """Decode an HTML page by the Content-Type among its HTTP `headers`, or by its own declaration."""
    from annotation.formats.html.charsets import decode_page

    content_type = _CONTENT_TYPE.search(headers)
    return decode_page(body, content_type[1] if content_type else "")


def _decode_utf8(latin1_text: str) -> str:
    return latin1_text.encode("latin-1").decode(errors="replace")


def _parse_text_document(element: str, metadata_tags: dict[str, None]) -> dict[str, str]:
    """Return the cells. Metadata outside `<TEXT>` is dropped, and its tags are added to `metadata_tags`."""
    content = _remove_comments(element.partition(">")[2])
    title = _find_content(content, _TITLE_TAGS)
    parts = re.split(r"(?is)(<TEXT[\s>].*?(?:</TEXT>|\Z))", content)
    for index in range(0, len(parts), 2):
        metadata = _compile_element(_METADATA_TAGS)
        metadata_tags |= dict.fromkeys(match[1].upper() for match in metadata.finditer(parts[index]))
        parts[index] = _compile_element(_TITLE_TAGS).sub(
            lambda match: "\n" if match[2] == title else match[0], metadata.sub("\n", parts[index])
        )
    lines = _extract_text("\n\n".join(parts), {"text"}).splitlines()
    return {
        "doc_id": _find_content(content, "DOCNO"),
        "url": _decode_entities(_find_content(content, "URL")),
        "title": " ".join(_extract_text(title).split()),
        "body": re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip(),
    }


def _compile_element(names: str) -> re.Pattern[str]:
    return re.compile(rf"(?is)<({names})(?:\s[^<>]*)?>((?:[^<]++|<(?!/?\1[\s>]))*+)</\1>")


def _find_content(markup: str, names: str) -> str:
    match = _compile_element(names).search(markup)
    return match[2] if match else ""


def _remove_comments(markup: str) -> str:
    """Also replace each CDATA section with its escaped text."""
    return _COMMENT.sub("", _CDATA.sub(lambda match: html.escape(match[1]), markup))


def _extract_text(markup: str, unclosed_tags: set[str] | None = None) -> str:
    """Strip tags and decode entities. An unknown tag that is never closed, as in `List<T>`, is text."""
    closed_tags = {tag["name"].lower() for tag in _TAG.finditer(markup) if tag["end"] or tag["empty"]}
    closed_tags |= _UNCLOSED_TAGS | (unclosed_tags or set())

    def replace_tag(tag: re.Match[str]) -> str:
        if (name := tag["name"].lower()) not in closed_tags:
            return tag[0]
        if name == "p":
            return "\n\n"
        start, end = tag.span()
        is_separated = markup[start - 1 : start].isspace() or markup[end : end + 1].isspace()
        return "" if name in _INLINE_TAGS or is_separated else "\n"

    return _decode_entities(_TAG.sub(replace_tag, markup))


def _decode_entities(text: str) -> str:
    """Unlike `html.unescape`, require the semicolon, so that `?a=1&copy=2` stays as it is."""

    def replace_entity(entity: re.Match[str]) -> str:
        if entity[1].startswith("#"):
            return html.unescape(entity[0])
        return _TREC_ENTITIES.get(entity[1]) or html5.get(f"{entity[1]};", entity[0])

    return _ENTITY.sub(replace_entity, text)


def _split_elements(file: TextFile, names: str) -> Iterator[tuple[str, str]]:
    """Yield the location and markup, without the end tag, of each element whose name matches `names`."""
    tags = re.compile(rf"(<(?:{names})(?=[\s>])|</(?:{names})>)", re.IGNORECASE)
    location, parts, size, has_elements = "", [], 0, False
    for line_number, line in enumerate(file.read_lines(), 1):
        for index, piece in enumerate(tags.split(line)):
            if index % 2 and piece[1] != "/":
                if location:
                    raise InputError(f"{location}: this element has no end tag.")
                location, parts, size, has_elements = f"{file.name}, line {line_number}", [piece], 0, True
            elif index % 2 and location:
                yield location, "".join(parts)
                location = ""
            elif index % 2:
                raise InputError(f"{file.name}, line {line_number}: {piece} has no start tag.")
            elif location:
                parts.append(piece)
                if (size := size + len(piece)) > limits.MAX_ROW_LENGTH:
                    raise InputError(f"{location}: {describe_too_long()}")
    if location:
        raise InputError(f"{location}: this element has no end tag.")
    if not has_elements:
        raise InputError(f"{file.name}: there is no <{names.partition('|')[0]}> in it.")
