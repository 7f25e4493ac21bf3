"""BM25 as Lucene scores it (Robertson and Zaragoza, 2009), over a corpus that is read once."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from annotation.text.tokens import ENGLISH_STOP_WORDS, tokenise_text

K1 = 1.2
B = 0.75


class Bm25Index:
    """An inverted index. If `queries` is given, only their terms are indexed, so a large corpus fits."""

    def __init__(self, texts: Iterable[str], *, queries: Iterable[str] | None = None) -> None:
        from Stemmer import Stemmer  # type: ignore[import-not-found]  # A GPU host may lack it.

        self._stem = lru_cache(maxsize=200_000)(Stemmer("english", 0).stemWord)
        vocabulary = (
            None if queries is None else {term for query in queries for term in self.extract_terms(query)}
        )
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("I"))  # position, count, ...
        lengths = array("I")
        for position, text in enumerate(texts):
            counts = Counter(self.extract_terms(text))
            lengths.append(counts.total())
            for term in counts if vocabulary is None else vocabulary.intersection(counts):
                self._postings[term].extend((position, counts[term]))
        mean_length = sum(lengths) / len(lengths) if any(lengths) else 1
        self._length_norms = K1 * (1 - B + B * np.asarray(lengths) / mean_length)

    def extract_terms(self, text: str) -> list[str]:
        """Return the stems of the tokens of `text`, without English stop words."""
        return [self._stem(token) for token in tokenise_text(text) if token not in ENGLISH_STOP_WORDS]

    def compute_scores(self, query: str) -> NDArray[np.float64]:
        """Return each text's score, which is 0 if it shares no term with `query`."""
        scores = np.zeros(len(self._length_norms))
        for term in self.extract_terms(query):
            if term in self._postings:
                positions, counts = np.asarray(self._postings[term]).reshape(-1, 2).T
                idf = np.log1p((len(scores) - len(positions) + 0.5) / (len(positions) + 0.5))
                scores[positions] += idf * counts / (counts + self._length_norms[positions])
        return scores

    def find_top_documents(self, query: str, depth: int) -> list[tuple[int, float]]:
        """Return the index and score of up to `depth` matching texts, best first; ties keep corpus order."""
        scores = self.compute_scores(query)
        matching = np.flatnonzero(scores)
        best = matching[np.argsort(-scores[matching], kind="stable")[:depth]]
        return list(zip(best.tolist(), scores[best].tolist(), strict=True))


def rank_documents(
    queries: Mapping[str, str], documents: Iterable[tuple[str, str]], depth: int
) -> dict[str, list[tuple[str, float]]]:
    """Return a run: for each query id, the ids and scores of its top `depth` documents."""
    ids: list[str] = []

    def iter_texts() -> Iterable[str]:
        for doc_id, text in documents:
            ids.append(doc_id)
            yield text

    index = Bm25Index(iter_texts(), queries=queries.values())
    return {
        query_id: [(ids[position], score) for position, score in index.find_top_documents(query, depth)]
        for query_id, query in queries.items()
    }
