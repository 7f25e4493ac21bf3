"""Words and their tags in columns: CoNLL-2000, CoNLL-2003, WNUT, Universal NER and FCE."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from annotation.formats.errors import quote_value
from annotation.formats.files import TextFile
from jobs.errors import InputError
from ranking.probing.readers.sentences import TokenLine, read_sentences
from ranking.words.instances import Instance, build_tagged_instance

_TAG = re.compile(r"O|[BIESLU](-.+)?")
# Matches document markers and CoNLL-U comments. Other lines that start with "#" are kept: "#" is a token.
_NOT_A_WORD = re.compile(r"-DOCSTART-|# [^\t=]+ = |# new(doc|par)\b")
_SAMPLE_SENTENCES = 50  # used to detect the column layout


def read_chunks(file: TextFile) -> Iterator[Instance]:
    """Yield chunk tags, from the first span column. CoNLL-2003 has chunks, then entities."""
    return _read_spans(file, 0)


def read_entities(file: TextFile) -> Iterator[Instance]:
    """Yield entity tags, from the last span column."""
    return _read_spans(file, -1)


def read_grammar_errors(file: TextFile) -> Iterator[Instance]:
    """Yield FCE's labels: c (correct) or i (incorrect)."""
    for lines in _read_uniform_sentences(file):
        for line in lines:
            if line.cells[-1] not in ("c", "i"):
                raise line.to_error(f"the label is {quote_value(line.cells[-1])}, expected c or i.")
        yield build_tagged_instance([line.cells[0] for line in lines], [line.cells[-1] for line in lines])


def read_second_column_tags(file: TextFile) -> Iterator[Instance]:
    """Yield the tags in the second column."""
    for lines in _read_uniform_sentences(file):
        yield build_tagged_instance([line.cells[0] for line in lines], [line.cells[1] for line in lines])


def _read_spans(file: TextFile, span_column: int) -> Iterator[Instance]:
    sentences = _read_uniform_sentences(file)
    if not (sample := list(islice(sentences, _SAMPLE_SENTENCES))):
        return
    columns = list(zip(*(line.cells for lines in sample for line in lines), strict=True))
    numbered = len(columns) > 2 and all(cell.isdecimal() for cell in columns[0])
    word_column = int(numbered)
    span_columns = [
        index
        for index in range(word_column + 1, len(columns))
        if 2 * sum(bool(_TAG.fullmatch(cell)) for cell in columns[index]) > len(columns[index])
    ]
    if not span_columns:
        raise InputError(f"{file.name}: no column holds tags such as B-NP, I-PER and O.")
    for lines in chain(sample, sentences):
        words = [line.cells[word_column] for line in lines]
        yield build_tagged_instance(words, _convert_to_bio(lines, span_columns[span_column]))


def _convert_to_bio(lines: list[TokenLine], column: int) -> list[str]:
    """Convert IOB1, BIOES or BILOU tags to BIO, in which every span starts with B."""
    tags, open_type = [], None
    for line in lines:
        if not _TAG.fullmatch(tag := line.cells[column]):
            raise line.to_error(f"the tag is {quote_value(tag)}, not O or one such as B-NP or I-PER.")
        prefix, span_type = tag[0], tag[1:]
        is_continuation = prefix in "IEL" and span_type == open_type
        tags.append("O" if prefix == "O" else ("I" if is_continuation else "B") + span_type)
        open_type = span_type if prefix in "BI" else None
    return tags


def _read_uniform_sentences(file: TextFile) -> Iterator[list[TokenLine]]:
    """Yield sentences, requiring each line to have the most common column count."""
    sentences = read_sentences(file, _NOT_A_WORD.match)
    sample = list(islice(sentences, _SAMPLE_SENTENCES))
    widths = Counter(len(line.cells) for lines in sample for line in lines)
    width = max(2, max(widths, key=widths.__getitem__, default=2))
    for lines in chain(sample, sentences):
        for line in lines:
            line.require_columns(width, "a word with its tags here")
        yield lines
