"""Collect input errors so that they are reported together, and format values for messages."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from jobs.errors import InputError

_MAX_ERRORS = 1000
_FINAL_Y = re.compile(r"(?<=[^aeiou])y$")  # after a consonant


class ErrorCollector:
    def __init__(self) -> None:
        self._messages: list[str] = []

    def add(self, location: str, cause: object) -> None:
        """Record an error. Raise InputError once `_MAX_ERRORS` are recorded."""
        self._messages.append(f"{location}: {cause}")
        if len(self._messages) == _MAX_ERRORS:
            self._messages.append(f"Stopped looking after {_MAX_ERRORS:,} problems.")
            self.raise_if_any()

    @contextmanager
    def catch(self, location: str) -> Iterator[None]:
        """Record an InputError that the block raises. It costs about 1 µs, so hot loops use `add`."""
        try:
            yield
        except InputError as error:
            self.add(location, error)

    def iterate[Item](self, items: Iterable[Item], *, check: bool = True) -> Iterator[Item]:
        """Yield `items`, recording any InputError of their reader. With `check`, then raise all errors."""
        try:
            yield from items
        except InputError as error:
            self._messages.append(str(error))
        if check:
            self.raise_if_any()

    def raise_if_any(self) -> None:
        """Raise one InputError with a line for each recorded error, if there are any."""
        messages, self._messages = self._messages, []
        if messages:
            raise InputError("\n".join(messages))


def quote_value(value: str) -> str:
    """Return `value` quoted and truncated to 60 characters."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` with `noun`, as in "1,200 rows" or "2 queries". `plural` replaces the regular plural."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or _FINAL_Y.sub('ie', noun) + 's'}"


def format_list(names: Iterable[str], max_count: int = 10) -> str:
    """Join the first `max_count` names with commas, and append the count of the rest."""
    items = list(names)
    return ", ".join(items[:max_count]) + (
        f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    )


def join_with_and(phrases: Iterable[str], *, max_count: int | None = None) -> str:
    """Return "a, b and c". Two or more `phrases` beyond `max_count` are replaced by their count."""
    items = list(phrases)
    if max_count and len(items) > max_count + 1:
        return format_list(items, max_count)
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else items[0]


def describe_ignored(names: list[str]) -> str:
    """Return a sentence, after a space, that lists the columns or tags that were not read; "" for none."""
    return f" Left out: {format_list(names)}." if names else ""
