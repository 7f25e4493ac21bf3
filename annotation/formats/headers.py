"""Match the titles in a table's header to column names."""

from collections.abc import Iterable, Mapping, Sequence

from annotation.formats.errors import format_list, quote_value
from annotation.formats.values import normalise_name, parse_number
from jobs.errors import InputError


class HeaderMatcher:
    """A `--column` override takes precedence over a column's own name, and that over its aliases.

    `substitutes` maps a column to the one that it stands in for: it is read only if that one is absent.
    """

    def __init__(
        self,
        columns: Mapping[str, Sequence[str]],
        overrides: Sequence[tuple[str, str]],
        substitutes: Mapping[str, str],
    ) -> None:
        self._columns, self._substitutes = columns, substitutes
        self._overrides = [(name, source) for name, source in overrides if name in columns or not name]
        self._names = {normalise_name(alias): name for name, aliases in columns.items() for alias in aliases}
        self._names |= {normalise_name(name): name for name in columns}
        self._question_is_text = True
        self._overridden_names: set[str] = set()  # which a JSON object that lacks SOURCE leaves empty

    def inspect_rows(self, rows: Iterable[Iterable[tuple[str, str]]]) -> None:
        """Decide from sample rows of (title, cell) whether `question` holds queries or the yes/no feature."""
        cells = [
            cell
            for row in rows
            for title, cell in row
            if normalise_name(title) == "question" and cell.strip()
        ]
        self._question_is_text = sum(map(_is_number, cells)) < len(cells) / 2

    def find_candidates(self, titles: Sequence[str]) -> dict[str, list[int]]:
        """Return, for each column in `titles`, the indexes that it could have."""
        overridden: dict[str, list[int]] = {}
        for name, source in self._overrides:
            if (indexes := _find_source(source, titles)) or not source or name in self._overridden_names:
                overridden[name] = list(dict.fromkeys(overridden.get(name, []) + indexes))
        reassigned = {index: name for name, indexes in overridden.items() for index in indexes}
        matches: dict[str, list[int]] = {}
        for index, title in enumerate(titles):
            matched_name = self._names.get(normalise_name(title))
            # A URL or a query that serves as an id keeps its own meaning too.
            is_id = matched_name in ("url", "query", "title") and reassigned.get(index, "").endswith("_id")
            if matched_name and (index not in reassigned or is_id):
                matches.setdefault(matched_name, []).append(index)
        candidates = {
            name: [index for index in indexes if normalise_name(titles[index]) == normalise_name(name)]
            or indexes
            for name, indexes in matches.items()
        }
        if self._question_is_text and "query" in self._columns:
            question_indexes = candidates.get("question", [])
            if question_indexes and normalise_name(titles[question_indexes[0]]) == "question":
                candidates.setdefault("query", candidates.pop("question"))
        for substitute, name in self._substitutes.items():
            if overridden.get(name, candidates.get(name)):
                candidates.pop(substitute, None)
        candidates |= overridden
        return {name: candidates[name] for name in self._columns if candidates.get(name)}

    def match_titles(self, titles: Sequence[str], location: str) -> dict[str, int]:
        """Return each column's index. Raise InputError if a column has several candidates."""
        candidates = self.find_candidates(titles)
        for name, indexes in candidates.items():
            if len(indexes) > 1:
                listed = " and ".join(quote_value(titles[index]) for index in indexes)
                advice = f"Choose one with --column {name}=SOURCE."
                if len({titles[index].strip() for index in indexes}) == 1:
                    advice = "Rename or delete all but one."
                raise InputError(f"{location}: the columns {listed} could each be {name}. {advice}")
        return {name: indexes[0] for name, indexes in candidates.items()}

    def apply_overrides(self, titles: Sequence[str]) -> set[tuple[str, str]]:
        """Return the overrides that `titles` satisfy, and hold later calls to them."""
        applied = {pair for pair in self._overrides if not pair[1] or _find_source(pair[1], titles)}
        self._overridden_names |= {name for name, _ in applied}
        return applied


def describe_missing_columns(location: str, missing: Sequence[str], titles: Sequence[str]) -> str:
    """Return the error message for a header of `titles` that lacks the `missing` columns."""
    listed = format_list(quote_value(title.strip()) for title in titles if title.strip()) or "nothing"
    advice = f"Name it with --column {missing[0].split()[0]}=SOURCE."
    return f"{location}: there is no column for {', nor for '.join(missing)}. Found {listed}. {advice}"


def _find_source(source: str, titles: Sequence[str]) -> list[int]:
    """Return the indexes of the titles that equal `source`, or else equal it but for case and punctuation."""
    exact = [index for index, title in enumerate(titles) if source and title.strip() == source]
    key = normalise_name(source)
    return exact or [index for index, title in enumerate(titles) if key and normalise_name(title) == key]


def _is_number(cell: str) -> bool:
    try:
        parse_number({"question": cell}, "question", yes_no=True)
    except InputError:
        return False
    return True
