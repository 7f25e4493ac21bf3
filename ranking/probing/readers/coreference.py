"""CoNLL-2012: OntoNotes and LitBank. An instance is a whole document."""

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from annotation.formats.errors import quote_value
from annotation.formats.files import TextFile
from ranking.probing.readers.sentences import TokenLine, read_sentences
from ranking.words.instances import NO, YES, Instance, Target

_WORD_COLUMN = 3
_MENTION_BOUNDARY = re.compile(r"\(\d+\)?|\d+\)")


def read_coreference_arcs(path: Path) -> Iterator[Instance]:
    """Yield the documents of a file, or of all files under a directory whose names end in conll."""
    for file in sorted(path.rglob("[!.]*conll")) if path.is_dir() else [path]:
        yield from _read_documents(TextFile(file))


def _read_documents(file: TextFile) -> Iterator[Instance]:
    words: list[str] = []
    mentions: list[tuple[int, str]] = []
    # The line that ends a document is kept, since OntoNotes' parts share a name.
    for lines in read_sentences(file, lambda text: text.startswith("#") and not text.startswith("#end")):
        for line in lines:
            if line.cells[0].startswith("#end"):
                yield _build_instance(words, mentions)
                words, mentions = [], []
            else:
                mentions += [(len(words), cluster) for cluster in _parse_single_word_mentions(line)]
                words.append(line.cells[_WORD_COLUMN])
    if words:
        raise line.to_error('the file ends without "#end document". Is it whole, and in CoNLL-2012 form?')


def _parse_single_word_mentions(line: TokenLine) -> list[str]:
    if len(line.cells) < _WORD_COLUMN + 2:
        raise line.to_error("CoNLL-2012 has the word in column 4 and the coreference in the last.")
    if line.cells[_WORD_COLUMN] == "[WORD]":
        raise line.to_error("this is a skeleton, without words. Use the *_conll files made from it.")
    boundaries = [] if line.cells[-1] in ("", "-", "_") else line.cells[-1].split("|")
    if not all(map(_MENTION_BOUNDARY.fullmatch, boundaries)):
        raise line.to_error(f"the coreference is {quote_value(line.cells[-1])}, not such as (3), (3 or 3).")
    return [boundary for boundary in boundaries if boundary[0] == "(" and boundary[-1] == ")"]


def _build_instance(words: list[str], mentions: list[tuple[int, str]]) -> Instance:
    """Pair each mention with a random earlier one of its cluster, and with one of another cluster."""
    document = Instance(tuple(words), ())
    rng, targets = random.Random(document.compute_digest()), []
    casefolded = [word.casefold() for word in words]
    known = set(mentions)
    for number, (index, cluster) in enumerate(mentions):
        earlier = [other for other, _ in mentions[:number] if casefolded[other] != casefolded[index]]
        same = [other for other in earlier if (other, cluster) in known]
        others = [other for other in earlier if (other, cluster) not in known]
        if same and others:
            targets += [Target((index, rng.choice(same)), YES), Target((index, rng.choice(others)), NO)]
    return replace(document, targets=tuple(targets))
