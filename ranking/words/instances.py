"""The output of every data set reader: a tokenised text and its labelled targets."""

import hashlib
import re
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

YES, NO = "yes", "no"
ACCURACY, SPAN_F1, WORD_F1 = "accuracy", "span F1", "word F1"  # not in `measures`, which loads numpy
WORD_PATTERN = re.compile(r"\w+|[^\w\s]")


class Target(NamedTuple):
    words: tuple[int, ...]  # indices: none (the whole text), one, or two (an arc's child, then its head)
    label: str


@dataclass(frozen=True, slots=True)
class Instance:
    """A sentence, a document, or a concatenated pair of texts."""

    words: tuple[str, ...]
    targets: tuple[Target, ...]
    second_text_start: int | None = None  # a word index

    @property
    def source_words(self) -> tuple[str, ...]:
        """The words of the first text. Instances that share them are not independent samples."""
        return self.words[: self.second_text_start]

    def compute_digest(self) -> bytes:
        """Hash the words only, so that the digest is the same for every task on a corpus."""
        return hashlib.blake2b(" ".join(self.words).encode(errors="replace"), digest_size=8).digest()


def build_tagged_instance(words: list[str], tags: list[str]) -> Instance:
    """Return an instance with one target for each word."""
    return Instance(tuple(map(sys.intern, words)), tuple(map(_get_tag_target, range(len(tags)), tags)))


@lru_cache(2**14)
def _get_tag_target(index: int, label: str) -> Target:
    """Return a shared target, since a corpus has few distinct ones."""
    return Target((index,), label)
