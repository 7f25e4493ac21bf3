"""Labelled queries, on which rankers are trained and evaluated."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple


class Candidate(NamedTuple):
    id: str
    text: str
    label: float  # 0 for not relevant


@dataclass
class LabelledTopic:
    id: str
    query: str
    candidates: list[Candidate] = field(default_factory=list)
    missed: list[Candidate] = field(default_factory=list)  # judged, but not found by the first stage
    # The text of the query's own document, which was dropped from `candidates`.
    own_text: str = ""

    @property
    def judged(self) -> list[Candidate]:
        return self.candidates + self.missed

    @property
    def has_distinct_labels(self) -> bool:
        """False if all labels are equal, so that every order has the same measure."""
        return bool(self.missed) or len({candidate.label for candidate in self.candidates}) > 1


def hash_query(query: str) -> str:
    """Return a digest of `query` that ignores case, spacing and punctuation. Saved models store it."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", query).casefold())
    return hashlib.sha256((" ".join(words) or query).encode()).hexdigest()[:16]
