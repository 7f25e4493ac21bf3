"""A word in each of two texts, and whether they mean the same: WiC, Swords, or a table."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from annotation.formats import records
from annotation.formats.errors import quote_value
from annotation.formats.files import TextFile
from annotation.formats.tables import Row, Table
from jobs.errors import InputError
from ranking.probing.readers.texts import parse_binary_label, parse_words
from ranking.words.instances import NO, WORD_PATTERN, YES, Instance, Target

_SWORDS = re.compile(r'\s*\{\s*"(contexts|targets|substitute)')
_COLUMNS = ["sentence1", "sentence2", "index1", "index2", "label"]


def read_word_pairs(file: TextFile) -> Iterator[Instance]:
    """Yield the word pairs of a Swords file, a WiC file or a table."""
    if _SWORDS.match(file.head):
        return _read_swords(file)
    if ".data." in file.name:
        return map(_parse_pair, _read_wic(file))
    return map(_parse_pair, Table(file.path, dict.fromkeys(_COLUMNS, ()), _COLUMNS))


def _parse_pair(row: Row) -> Instance:
    first, second = parse_words(row, "sentence1"), parse_words(row, "sentence2")
    left, right = _parse_word_index(row, "index1", len(first)), _parse_word_index(row, "index2", len(second))
    return Instance(
        first + second, (Target((left, len(first) + right), parse_binary_label(row)),), len(first)
    )


def _parse_word_index(row: Row, column: str, word_count: int) -> int:
    text = row[column].strip()
    if not (text.isdecimal() and len(text) < 10 and int(text) < word_count):
        raise InputError(
            f"{row.location}: {column} is {quote_value(text)}, and the words go from 0 to {word_count - 1}."
        )
    return int(text)


def _read_wic(file: TextFile) -> Iterator[Row]:
    gold = TextFile(file.path.with_name(file.name.replace(".data.", ".gold.")))
    lines = (row for row in records.read_tab_separated_rows(file) if "".join(row[1]).strip())
    for line, label in zip_longest(lines, filter(str.strip, gold.read_lines())):
        if line is None or label is None:
            raise InputError(f"{file.name} and {gold.name} differ in their number of lines.")
        location, cells = f"{file.name}, line {line[0]}", line[1]
        if len(cells) != 5:
            raise InputError(f"{location}: it has {len(cells)} columns, and WiC has 5.")
        first, _, second = cells[2].partition("-")
        yield Row(location, zip(_COLUMNS, [*cells[3:], first, second, label.strip()], strict=True))


def _read_swords(file: TextFile) -> Iterator[Instance]:
    try:
        yield from _sample_substitutions(json.loads("".join(file.read_blocks())))
    except json.JSONDecodeError as error:
        raise InputError(f"{file.name}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file.name}: this is not laid out as Swords is ({error!r}).") from None


def _sample_substitutions(data: Any) -> Iterator[Instance]:
    """Pair contexts with substituted copies, with equally many positives and negatives for each word."""
    substitutes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for key, entry in data["substitutes"].items():
        votes, word = data["substitute_labels"][key], entry["substitute"]
        label = NO if "TRUE" not in votes else YES if 2 * votes.count("TRUE") >= len(votes) else ""
        original = data["targets"][entry["target_id"]]["target"]
        if WORD_PATTERN.fullmatch(word) and word.casefold() != original.casefold():
            substitutes[entry["target_id"], label].append(word)
    for key, target in data["targets"].items():
        text, start = data["contexts"][target["context_id"]]["context"], target["offset"]
        before = WORD_PATTERN.findall(text[:start])
        after = WORD_PATTERN.findall(text[start + len(target["target"]) :])
        first = (*before, target["target"], *after)
        rng, count = random.Random(key), min(len(substitutes[key, YES]), len(substitutes[key, NO]))
        for label in (YES, NO):
            for word in rng.sample(substitutes[key, label], count):
                pair = Target((len(before), len(first) + len(before)), label)
                yield Instance((*first, *before, word, *after), (pair,), len(first))
