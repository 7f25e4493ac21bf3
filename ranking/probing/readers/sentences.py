"""Files with a word on each line, and a blank line between sentences."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from annotation.formats.errors import format_count, quote_value
from annotation.formats.files import TextFile
from jobs.errors import InputError

_MAX_SENTENCE_WORDS = 100_000  # words of one sentence


class TokenLine(NamedTuple):
    file: str
    number: int
    cells: list[str]

    def to_error(self, cause: str) -> InputError:
        """Return an error that names the file and line."""
        return InputError(f"{self.file}, line {self.number}: {cause}")

    def require_columns(self, width: int, format_name: str) -> None:
        """Raise `InputError` unless the line has `width` columns."""
        if len(self.cells) != width:
            raise self.to_error(
                f"it has {format_count(len(self.cells), 'column')}, and {format_name} has {width}."
            )

    def parse_integer(self, text: str, name: str, maximum: int) -> int:
        """Return `text` as an integer from 0 to `maximum`, or raise `InputError`."""
        if not (text.isdecimal() and len(text) < 10 and int(text) <= maximum):
            raise self.to_error(f"{name} is {quote_value(text)}, not a number from 0 to {maximum}.")
        return int(text)


def is_comment(text: str) -> bool:
    """Return whether a line starts with #."""
    return text.startswith("#")


def read_sentences(file: TextFile, skip: Callable[[str], object] = is_comment) -> Iterator[list[TokenLine]]:
    """Yield each sentence's lines, split at tabs or, in a line without tabs, at spaces."""
    lines: list[TokenLine] = []
    for number, raw in enumerate(file.read_lines(), 1):
        text = raw.strip(" \r\n")
        if not text.strip(" \t"):
            if lines:
                yield lines
            lines = []
        elif not skip(text):
            cells = text.split("\t") if "\t" in text else list(filter(None, text.split(" ")))
            lines.append(TokenLine(file.name, number, cells))
            if len(lines) > _MAX_SENTENCE_WORDS:
                raise lines[-1].to_error(
                    f"a sentence has over {_MAX_SENTENCE_WORDS:,} words. Put blank lines between them."
                )
    if lines:
        yield lines


def read_first_sentence(file: TextFile) -> list[list[str]]:
    """Return the cells of the first sentence, for format detection."""
    return [line.cells for line in next(read_sentences(file), [])]


def check_numbering(lines: list[TokenLine]) -> None:
    """Require consecutive word numbers, since arcs refer to them and a missing line would shift them."""
    for number, line in enumerate(lines, 1):
        if line.cells[0] != str(number):
            raise line.to_error(f"the word is numbered {quote_value(line.cells[0])}, expected {number}.")
