"""Exact search: score every document of an index, one block at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from annotation.formats.trec import Ranking, sort_by_score
from jobs.progress import Progress, ignore_progress
from ranking import kernels
from ranking.experts.config import LEVELS
from ranking.experts.embedder import compute_module_fingerprint
from ranking.experts.index import VectorColumn, VectorIndex
from ranking.experts.retriever import Retriever

_BLOCK_DOCUMENTS, _BLOCK_QUERIES = 4096, 2048  # in a block of scores
_EncodeTexts = Callable[[Iterable[str]], Iterable[Tensor]]


class DenseSearcher:
    """Fills the index on demand. Models that share an encoder or a gate share its column."""

    def __init__(
        self, retriever: Retriever, index: VectorIndex, progress: Progress = ignore_progress
    ) -> None:
        self.retriever, self.index, self._progress = retriever, index, progress

    @cached_property
    def levels(self) -> VectorColumn:
        """The gate's six probabilities for each document."""
        gate = self.retriever.require_gate()
        return self._get_column(
            gate.compute_fingerprint(), len(LEVELS), "Predicting levels", gate.stream_levels
        )

    def get_vectors(self, rows: slice | Sequence[int]) -> Tensor:
        """Return the final document vectors of `rows`."""
        return self.retriever.normalise_vectors(_read_rows(self._mixed_vectors, rows))

    @torch.no_grad()
    def search(self, queries: Mapping[str, str], depth: int) -> Ranking:
        """Return each query's top `depth` documents. Ties are ordered as trec_eval orders them."""
        device = self.retriever.embedder.model.device
        parts = self.retriever.encode(list(queries.values()), "query").to(device).split(_BLOCK_QUERIES)
        best = [(part[:, :0], part[:, :0].long()) for part in parts]
        for start in range(0, self.index.size, _BLOCK_DOCUMENTS):
            block = self.get_vectors(slice(start, start + _BLOCK_DOCUMENTS)).to(device)
            self._progress("Searching", start, self.index.size)
            score = kernels.build_trainable_dense(block, block.new_zeros(len(block)), False)
            best = [
                _merge_top(*kept, score(part), start, depth) for kept, part in zip(best, parts, strict=True)
            ]
        results = (
            sort_by_score(dict(zip(self.index.get_ids(rows.tolist()), scores.tolist(), strict=True)))
            for part in best
            for scores, rows in zip(*part, strict=True)
        )
        return dict(zip(queries, results, strict=True))

    @cached_property
    def _mixed_vectors(self) -> VectorColumn:
        retriever, index, embedder = self.retriever, self.index, self.retriever.embedder
        name = embedder.compute_fingerprint()
        pooled = self._get_column(
            name, embedder.width, "Encoding", partial(embedder.stream_vectors, role="document")
        )
        if retriever.experts is None:
            return pooled
        levels = self.levels if retriever.mixture == "bloom" else None

        @torch.no_grad()
        def compute_mixed_rows(first: int) -> Iterator[Tensor]:
            for start in range(first, index.size, _BLOCK_DOCUMENTS):
                block = slice(start, start + _BLOCK_DOCUMENTS)
                block_levels = None if levels is None else _read_rows(levels, block)
                yield from retriever.apply_experts(_read_rows(pooled, block), block_levels).cpu()

        gate = "" if levels is None else retriever.require_gate().compute_fingerprint()
        key = compute_module_fingerprint(retriever.experts, name, gate)
        return index.get_or_compute_column(key, embedder.width, "Applying the experts", compute_mixed_rows)

    def _get_column(self, key: str, width: int, stage: str, encode: _EncodeTexts) -> VectorColumn:
        index = self.index
        return index.get_or_compute_column(key, width, stage, lambda start: encode(index.read_texts(start)))


def _read_rows(column: VectorColumn, rows: slice | Sequence[int]) -> Tensor:
    return torch.from_numpy(np.array(column[rows]))


def _merge_top(scores: Tensor, rows: Tensor, block: Tensor, start: int, depth: int) -> tuple[Tensor, Tensor]:
    block_scores, block_rows = block.topk(min(depth, block.shape[1]))
    scores, rows = torch.cat([scores, block_scores], 1), torch.cat([rows, block_rows + start], 1)
    scores, top_indices = scores.topk(min(depth, scores.shape[1]))
    return scores, rows.gather(1, top_indices)
