"""Request templates: JSON into which a query is inserted as a value, escaped for the clause that holds it."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from annotation.formats.errors import format_list
from annotation.formats.files import TextFile
from jobs.errors import InputError

MAX_TEMPLATE_LENGTH = 100_000
_MAX_NESTING = 100
# Qrelab's placeholder, and those of the Search Relevance Workbench and of Quepid.
_PLACEHOLDER = re.compile(r"\{\{\s*query(?:Text)?\s*\}\}|%SearchText%|#\$query##")
_SOLR_KEYS = {"query", "filter", "fields", "sort", "params", "queries", "facet", "limit", "offset"}
# These would send the request, with its credentials, to another handler or host.
_SOLR_ROUTING = re.compile(r"qt|shards|shards\.qt|stream\..*")
_SOLR_LITERAL_PARSERS = {"field", "term", "terms", "raw", "prefix"}

JsonPath = tuple[str, ...]  # the object keys that lead to a value; list indexes are omitted
Escaper = Callable[[str], str]


class RequestTemplate:
    """The constructor raises InputError unless any query can be inserted into `text` as plain text."""

    def __init__(self, engine: str, text: str) -> None:
        self._engine, self._body = engine, _parse_template(text)
        if engine == "solr" and "q" in self._body:  # classic request parameters
            self._body = {"params": self._body}
        values = list(_walk_values(self._body, ()))
        if any(_PLACEHOLDER.search(key) for path, _ in values for key in path):
            raise InputError("The template has {{query}} in a key. It belongs in a string value.")
        if not any(_PLACEHOLDER.search(str(value)) for _, value in values):
            raise InputError('The template has no "{{query}}", so every query would get the same results.')
        if engine == "solr":
            _validate_solr_body(self._body, values)
        for path, value in values:
            if path in [("from",), ("offset",), ("params", "start")] and value not in (0, "0"):
                raise InputError(f"The template sets {path[-1]} to {value!r}, but a run starts at rank 1.")
        self.render("query")

    def render(self, query: str) -> dict[str, Any]:
        """Return the request body for `query`."""
        body: dict[str, Any] = self._render_value(self._body, (), query)
        return body

    def _render_value(self, value: Any, path: JsonPath, query: str) -> Any:
        if isinstance(value, dict):
            return {key: self._render_value(item, (*path, key), query) for key, item in value.items()}
        if isinstance(value, list):
            return [self._render_value(item, path, query) for item in value]
        if not (isinstance(value, str) and _PLACEHOLDER.search(value)):
            return value
        escape = _select_solr_escaper(path, value) if self._engine == "solr" else _select_dsl_escaper(path)
        return _PLACEHOLDER.sub(lambda _: escape(query), value)


def read_template_text(path: Path) -> str:
    """Return the text of a template file, without reading far past `MAX_TEMPLATE_LENGTH`."""
    text = ""
    for block in TextFile(path).read_blocks():
        if len(text := text + block) > MAX_TEMPLATE_LENGTH:
            break
    return text


def _parse_template(text: str) -> dict[str, Any]:
    if len(text) > MAX_TEMPLATE_LENGTH:
        raise InputError(f"The template is longer than {MAX_TEMPLATE_LENGTH:,} characters.")
    try:
        body = json.loads(text)
    except json.JSONDecodeError as error:
        hint = ' Put the placeholder in quotes: "{{query}}".' if _PLACEHOLDER.search(text) else ""
        is_at_placeholder = _PLACEHOLDER.search(text[max(error.pos - 1, 0) : error.pos + 15])
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise InputError(
            f"The template is not valid JSON ({cause}).{hint * bool(is_at_placeholder)}"
        ) from None
    except ValueError, RecursionError:
        body = None
    if not isinstance(body, dict):
        raise InputError("The template must be a JSON object: the body of a search request.")
    return body


def _walk_values(value: Any, path: JsonPath, nesting: int = 0) -> Iterator[tuple[JsonPath, Any]]:
    """Yield the path and value of each scalar."""
    if nesting > _MAX_NESTING:
        raise InputError(f"The template is nested more than {_MAX_NESTING} levels deep.")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _walk_values(item, (*path, key), nesting + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _walk_values(item, path, nesting + 1)
    else:
        yield path, value


def _select_dsl_escaper(path: JsonPath) -> Escaper:
    """Return the escaper for a string at `path` in the Query DSL of OpenSearch and Elasticsearch."""
    if path[-2:] == ("query_string", "query"):
        return lambda query: _escape_lucene(re.sub("[<>]", " ", query))  # range operators have no escape
    if path[-2:] == ("simple_query_string", "query"):
        return lambda query: re.sub(r'[+|\-"*()~\\]', r"\\\g<0>", query)
    clause = path[-3:-2] if path[-1] in ("value", "wildcard") else path[-2:-1]
    if clause == ("wildcard",):
        return lambda query: re.sub(r"[*?\\]", r"\\\g<0>", query)
    if clause == ("regexp",):
        return lambda query: re.sub(r'[.?+*|{}\[\]()"\\#@&<>~]', r"\\\g<0>", query)
    is_script = path[-1].endswith("script") or (path[-1] == "source" and "script" in "".join(path[-2:-1]))
    if is_script or path[-2:] in [("kql", "query"), ("wrapper", "query")]:
        raise InputError(
            f"The template has the query in {'.'.join(path)}, where it would be read as code. "
            "Put it in a match clause, or in a script's params."
        )
    return str


def _select_solr_escaper(path: JsonPath, value: str) -> Escaper:
    prefix = _PLACEHOLDER.split(value)[0]
    if re.search(r"\{![^}]*$", prefix):
        raise InputError(
            "The template has the query inside {!...}, where its spaces and quotes would be syntax. "
            'Write v=$text there, and add "text": "{{query}}" to params.'
        )
    parsers = {*re.findall(r"\{!(?:type=)?(\w+)", prefix), *path[-2:-1]}
    if parsers & _SOLR_LITERAL_PARSERS:
        return lambda query: query.replace("${", "$ {")  # Solr expands macros before any parser runs
    return _escape_lucene


def _escape_lucene(query: str) -> str:
    """Escape Lucene's operators. Escaping `{` also disables Solr's local parameters and macros."""
    return re.sub(r'[+\-=&|!(){}\[\]^"~*?:\\/]|(?<!\S)(?:AND|OR|NOT|TO)(?!\S)', r"\\\g<0>", query)


def _validate_solr_body(body: dict[str, Any], values: list[tuple[JsonPath, Any]]) -> None:
    if unknown := sorted(body.keys() - _SOLR_KEYS):
        raise InputError(f"Solr's JSON Request API has no {format_list(unknown)}. Put parameters in params.")
    for path, value in values:
        if path[0] == "params" and _SOLR_ROUTING.fullmatch(path[-1]):
            raise InputError(f"The template may not set {path[-1]}, which routes the request elsewhere.")
        if "dismax" in path or re.match(r"dismax$|\{!(type=)?dismax\b", str(value)):
            raise InputError("Solr's dismax parser cannot escape quotes, + or - in a query. Use edismax.")
