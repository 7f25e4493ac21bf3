"""CoNLL-U, and STREUSLE's CoNLL-U-Lex, which has nine more columns."""

import re
from collections.abc import Iterator

from annotation.formats.files import TextFile
from ranking.probing.readers import columns
from ranking.probing.readers.sentences import TokenLine, check_numbering, read_first_sentence, read_sentences
from ranking.words.instances import Instance, Target, build_tagged_instance

_FORM, _UPOS, _XPOS, _HEAD, _RELATION, _ENHANCED, _EXPRESSION, _ROLE, _FUNCTION = 1, 3, 4, 6, 7, 8, 10, 13, 14
_FORMAT_NAMES = {10: "CoNLL-U", 19: "CoNLL-U-Lex"}
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a token of several words, or an empty node


def read_pos_tags(file: TextFile) -> Iterator[Instance]:
    """Yield XPOS tags (Penn's, in English), or UPOS tags if the treebank has no XPOS."""
    first = read_first_sentence(file)
    if first and len(first[0]) < min(_FORMAT_NAMES):
        yield from columns.read_second_column_tags(file)
        return
    has_xpos = any(line.cells[_XPOS] != "_" for lines in _read_trees(file) for line in lines)
    column = _XPOS if has_xpos else _UPOS
    for lines in _read_trees(file):
        yield build_tagged_instance(list(_get_words(lines)), [line.cells[column] for line in lines])


def read_basic_arcs(file: TextFile) -> Iterator[Instance]:
    """Yield the basic dependency arcs, except those from the root."""
    for lines in _read_trees(file):
        heads = [line.parse_integer(line.cells[_HEAD], "the head", len(lines)) for line in lines]
        arcs = (Target((i, head - 1), lines[i].cells[_RELATION]) for i, head in enumerate(heads) if head)
        yield Instance(_get_words(lines), tuple(arcs))


def read_enhanced_arcs(file: TextFile) -> Iterator[Instance]:
    """Yield the enhanced arcs without relation subtypes, most of which repeat a preposition."""
    for lines in _read_trees(file):
        arcs: dict[tuple[int, int], str] = {}
        for index, line in enumerate(lines):
            for arc in line.cells[_ENHANCED].split("|"):
                head, _, relation = arc.partition(":")
                has_head = arc != "_" and "." not in head
                if has_head and line.parse_integer(head, "an enhanced head", len(lines)):
                    arcs.setdefault((index, int(head) - 1), relation.partition(":")[0])
        yield Instance(_get_words(lines), tuple(Target(*arc) for arc in arcs.items()))


def read_preposition_roles(file: TextFile) -> Iterator[Instance]:
    """Yield the role supersense of each single-word preposition."""
    return _read_supersenses(file, _ROLE)


def read_preposition_functions(file: TextFile) -> Iterator[Instance]:
    """Yield the function supersense of each single-word preposition."""
    return _read_supersenses(file, _FUNCTION)


def _read_supersenses(file: TextFile, column: int) -> Iterator[Instance]:
    for lines in _read_trees(file, 19):
        targets = (
            Target((index,), line.cells[column])
            for index, line in enumerate(lines)
            if line.cells[_EXPRESSION] == "_" and line.cells[column].startswith("p.")
        )
        yield Instance(_get_words(lines), tuple(targets))


def _read_trees(file: TextFile, width: int = 0) -> Iterator[list[TokenLine]]:
    for lines in read_sentences(file):
        width = width or (19 if len(lines[0].cells) == 19 else 10)
        for line in lines:
            line.require_columns(width, _FORMAT_NAMES[width])
        words = [line for line in lines if not _NOT_A_WORD.fullmatch(line.cells[0])]
        check_numbering(words)
        yield words


def _get_words(lines: list[TokenLine]) -> tuple[str, ...]:
    return tuple(line.cells[_FORM] for line in lines)
