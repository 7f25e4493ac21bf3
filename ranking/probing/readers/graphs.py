"""Semantic graphs in SemEval's SDP format, and negative sampling for arc prediction."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from annotation.formats.files import TextFile
from ranking.probing.readers import conllu
from ranking.probing.readers.sentences import TokenLine, check_numbering, read_first_sentence, read_sentences
from ranking.words.instances import NO, YES, Instance, Target

_SIGNS = {"+", "-"}


def read_semantic_arcs(file: TextFile) -> Iterator[Instance]:
    """Yield arcs from SDP (2014, 2015, or with syntactic heads), or else from enhanced CoNLL-U."""
    first = read_first_sentence(file)
    for flag_column in (5, 7):
        if first and len(first[0]) > flag_column and {*first[0][flag_column - 1 : flag_column + 1]} <= _SIGNS:
            fixed_count = len(first[0]) - sum(
                cells[flag_column : flag_column + 1] == ["+"] for cells in first
            )
            return (_parse_graph(lines, flag_column, fixed_count) for lines in read_sentences(file))
    return conllu.read_enhanced_arcs(file)


def _parse_graph(lines: list[TokenLine], flag_column: int, fixed_count: int) -> Instance:
    """Parse a sentence, which has `fixed_count` columns, and then one column for each predicate."""
    check_numbering(lines)
    for line in lines:
        if len(line.cells) <= flag_column or line.cells[flag_column] not in _SIGNS:
            raise line.to_error(f"column {flag_column + 1} should be + or - (the predicate flag).")
    predicates = [index for index, line in enumerate(lines) if line.cells[flag_column] == "+"]
    arcs = []
    for index, line in enumerate(lines):
        line.require_columns(
            fixed_count + len(predicates), f"an SDP sentence with {len(predicates)} predicates"
        )
        labels = zip(predicates, line.cells[fixed_count:], strict=True)
        arcs += [Target((index, head), label) for head, label in labels if label != "_"]
    return Instance(tuple(line.cells[1] for line in lines), tuple(arcs))


def add_negative_arcs(instance: Instance) -> Instance:
    """Pair each arc with a random non-arc from the same child. Drop arcs that can have none."""
    rng, size = random.Random(instance.compute_digest()), len(instance.words)
    excluded_heads: defaultdict[int, set[int]] = defaultdict(set)
    for (child, head), _ in instance.targets:
        excluded_heads[child] |= {child, head}
    targets = []
    for (child, head), _ in instance.targets:
        if len(excluded_heads[child]) < size:
            while (other := rng.randrange(size)) in excluded_heads[child]:
                pass
            targets += [Target((child, head), YES), Target((child, other), NO)]
    return replace(instance, targets=tuple(targets))
