"""Build re-ranking cases for users' queries from an index."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from annotation.formats.errors import quote_value
from jobs.errors import InputError
from ranking.experts.expertise import ExpertiseEvidence, Floats, RerankingCase
from ranking.experts.levels import compute_mean_level
from ranking.experts.search import DenseSearcher
from ranking.experts.user_queries import StatedLevels, UserQuery


class Personaliser:
    def __init__(
        self, searcher: DenseSearcher, stated: StatedLevels | None = None, *, rescore: bool = False
    ) -> None:
        """With `rescore`, the retriever's scores replace the first stage's."""
        self._searcher, self._stated, self._rescore = searcher, stated or {}, rescore
        topics = sorted({topic for levels in self._stated.values() for topic in levels})
        self._topics = {topic: row for row, topic in enumerate(topics)}
        self._topic_vectors = searcher.retriever.encode(topics, "query")

    def build_cases(self, queries: Sequence[UserQuery]) -> list[RerankingCase]:
        """Encode `queries` and return the case of each."""
        vectors = self._searcher.retriever.encode([query.text for query in queries], "query")
        return [self.build_case(query, vector) for query, vector in zip(queries, vectors, strict=True)]

    def build_case(self, query: UserQuery, vector: Tensor) -> RerankingCase:
        """Return the case of `query`, whose encoding is `vector`."""
        searcher, ids = self._searcher, sorted(query.candidates, reverse=True)
        rows = searcher.index.get_rows(ids + query.history)
        if missing := [key for key in ids + query.history if key not in rows]:
            query_id, document_id = quote_value(query.id), quote_value(missing[0])
            raise InputError(
                f"Query {query_id} has document {document_id}, which {searcher.index.name} lacks."
            )
        candidate_rows, history_rows = [rows[key] for key in ids], [rows[key] for key in query.history]
        if self._rescore:
            scores = (searcher.get_vectors(candidate_rows) @ vector).double().numpy()
        else:
            scores = np.array([query.candidates[key] for key in ids])
        cosines = _compute_cosines(searcher.get_vectors(history_rows), vector)
        history = ExpertiseEvidence(cosines, compute_mean_level(searcher.levels[history_rows]))
        stated = self._match_stated_topics(query, vector)
        return RerankingCase(ids, scores, np.array(searcher.levels[candidate_rows]), history, stated)

    def _match_stated_topics(self, query: UserQuery, vector: Tensor) -> ExpertiseEvidence:
        levels = self._stated.get(query.user, {})
        if query.topic:  # An explicit topic is matched by name.
            cosines = np.where([topic.casefold() == query.topic.casefold() for topic in levels], 1.0, -1.0)
        else:
            rows = torch.tensor([self._topics[topic] for topic in levels], dtype=torch.long)
            cosines = _compute_cosines(self._topic_vectors[rows], vector)
        return ExpertiseEvidence(cosines, np.array(list(levels.values())))


def _compute_cosines(vectors: Tensor, query: Tensor) -> Floats:
    cosines: Floats = functional.cosine_similarity(vectors, query[None]).double().numpy()
    return cosines
