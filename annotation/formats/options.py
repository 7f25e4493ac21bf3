"""`--encoding` and `--column`: read options that apply to every file opened during one import.

They are held in a context variable, so `TextFile` and `Table` receive them without each importer and
format reader passing them along.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from annotation.formats.errors import format_list, quote_value
from jobs.errors import InputError


@dataclass
class ReadOptions:
    """The user's options, and a record of the files and columns that were read under them."""

    encoding: str = ""
    columns: Sequence[tuple[str, str]] = ()  # (NAME, SOURCE); either one alone leaves that column out
    applied_columns: set[tuple[str, str]] = field(default_factory=set)
    column_names: dict[str, None] = field(default_factory=dict)  # every NAME that the tables accept
    source_names: dict[str, None] = field(default_factory=dict)  # every SOURCE that the tables contain
    descriptions: dict[Path, Callable[[], str]] = field(default_factory=dict)

    def check_columns_applied(self) -> None:
        """Raise InputError for a `--column` that matched no table. Call it before anything is stored."""
        for name, source in self.columns:
            if (name, source) in self.applied_columns:
                continue
            if not self.column_names:
                cause = "this import reads no table with a header"
            elif name and name not in self.column_names:
                cause = f"NAME must be one of {', '.join(self.column_names)}"
            else:
                cause = (
                    f"no table has a column {quote_value(source)}. Found {format_list(self.source_names, 30)}"
                )
            raise InputError(f"--column {name}={source}: {cause}.")

    def describe_files(self, max_count: int = 10) -> list[str]:
        """Return one note for each file that was read, up to `max_count`."""
        notes = [describe() for describe in list(self.descriptions.values())[:max_count]]
        if remaining_count := len(self.descriptions) - len(notes):
            notes.append(f"Further files read: {remaining_count:,}.")
        return notes


_current_options: ContextVar[ReadOptions | None] = ContextVar("read_options", default=None)


def get_read_options() -> ReadOptions:
    """Return the active options, or defaults outside `use_read_options`."""
    return _current_options.get() or ReadOptions()


@contextmanager
def use_read_options(encoding: str = "", columns: Sequence[str] = ()) -> Iterator[ReadOptions]:
    """Apply `encoding` and `columns` (strings of the form NAME=SOURCE) to the files opened in the block."""
    options = ReadOptions(check_encoding(encoding), list(map(parse_column_mapping, columns)))
    token = _current_options.set(options)
    try:
        yield options
    finally:
        _current_options.reset(token)


def check_encoding(encoding: str) -> str:
    """Return `encoding` if it is empty or names a text codec."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except (LookupError, ValueError):
        examples = "utf-8, cp1252, cp1251, shift_jis or gbk"
        raise InputError(
            f"--encoding must be a name such as {examples}; got {quote_value(encoding)}."
        ) from None
    return encoding


def parse_column_mapping(mapping: str) -> tuple[str, str]:
    """Split a `--column` value into NAME and SOURCE."""
    name, separator, source = mapping.partition("=")
    if not (separator and (name + source).strip()):
        raise InputError(f"--column must be NAME=SOURCE, such as doc_id=pid; got {quote_value(mapping)}.")
    return name.strip(), source.strip()
