"""Match the query ids of a run or of qrels to topic ids."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import quote

from annotation.formats.errors import format_list, quote_value

_WHITESPACE = re.compile(r"\s")
# pandas writes 1.0 for 1 in a column with blanks.
_NUMBERED_ID = re.compile(r"([A-Za-z]+[-_]?)?0*([0-9]+)(?:\.0)?")


def escape_id(value: str) -> str:
    """Percent-encode whitespace, which would split a field of a TREC file."""
    return _WHITESPACE.sub(lambda match: quote(match[0]), value)


def escape_query_id(value: str) -> str:
    """Also percent-encode a leading `#`, which would turn the line into a comment."""
    return escape_id("%23" + value[1:] if value.startswith("#") else value)


def match_query_ids(file_ids: Iterable[str], topic_ids: Iterable[str]) -> dict[str, str]:
    """Return the topic id for each of `file_ids` that has one. The mapping is one-to-one.

    Equal ids match first, then those that differ in `%20` for a space or in leading zeros (`051`, `51`).
    If nothing matches in those ways, a bare number matches the same number with a prefix (`1`, `MB001`).
    An inexact match must be the only candidate on both sides.
    """
    unmatched_ids, unmatched_topics = dict.fromkeys(file_ids), set(topic_ids)
    matches = {key: key for key in unmatched_ids if key in unmatched_topics}
    for normalise_id in (escape_query_id, _strip_zeros):
        unmatched_ids = dict.fromkeys(key for key in unmatched_ids if key not in matches)
        unmatched_topics -= set(matches.values())
        matches |= _match_uniquely(unmatched_ids, unmatched_topics, normalise_id)
    if matches:
        return matches
    by_number = _match_uniquely(unmatched_ids, unmatched_topics, _strip_prefix)
    return {key: topic for key, topic in by_number.items() if key.isdigit() or topic.isdigit()}


def describe_no_match(file_name: str, file_ids: Iterable[str], topic_ids: Iterable[str]) -> str:
    """Return the error message for a file in which no query matches a topic."""
    queries, topics = format_list(file_ids, 3), format_list(topic_ids, 3)
    return f"{file_name}: none of its queries ({queries}) is among the topics ({topics})."


def describe_matches(file_name: str, matches: Mapping[str, str]) -> list[str]:
    """Return a summary note on the inexact matches, or no note if all are exact."""
    inexact = [(key, topic) for key, topic in matches.items() if key != topic]
    if not inexact:
        return []
    key, topic = inexact[0]
    others = f", and {len(inexact) - 1:,} more in the same way" if len(inexact) > 1 else ""
    return [f"{file_name}: query {quote_value(key)} was matched to topic {quote_value(topic)}{others}."]


def _strip_zeros(key: str) -> str:
    match = _NUMBERED_ID.fullmatch(key)
    return (match[1] or "") + match[2] if match else key


def _strip_prefix(key: str) -> str:
    match = _NUMBERED_ID.fullmatch(key)
    return match[2] if match else key


def _match_uniquely(
    file_ids: Iterable[str], topic_ids: Iterable[str], normalise_id: Callable[[str], str]
) -> dict[str, str]:
    groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, keys in enumerate((file_ids, topic_ids)):
        for key in keys:
            groups[normalise_id(key)][side].append(key)
    return {keys[0]: topics[0] for keys, topics in groups.values() if len(keys) == len(topics) == 1}
