"""The lessons of the gate (a cross-entropy for each level) and the retriever (in-batch negatives)."""

import random
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from analysis.stats.measures import MEASURES
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.data.splits import sample_topics
from ranking.data.topics import LabelledTopic, hash_query
from ranking.experts.config import LEVELS, ExpertsConfig
from ranking.experts.embedding_config import TextRole
from ranking.experts.gate import GATE_MAX_TOKENS, Gate
from ranking.experts.levels import LabelledText
from ranking.experts.retriever import Retriever
from ranking.training.config import TrainingConfig

GATE_MEASURE, RETRIEVER_MEASURE = "macro F1", "nDCG@10"
COSINE_SCALE = 20  # multiplies cosines before the softmax
_DEV_NEGATIVES = 10  # that each dev query adds to the pool

ContrastiveBatch = tuple[list[str], list[str]]  # queries; their texts in order, then any hard negatives


class GateLesson:
    def __init__(
        self, gate: Gate, config: TrainingConfig, train: Sequence[LabelledText], dev: Sequence[LabelledText]
    ) -> None:
        self._gate, self._train, self._max_samples = gate, train, config.samples
        self._dev = random.Random(0).sample(dev, min(len(dev), config.dev_samples))
        self.model: nn.Module = gate
        self.head = list(gate.head.parameters())
        self.batch = config.batch

    def items(self, rng: random.Random) -> list[LabelledText]:
        return rng.sample(self._train, len(self._train))[: self._max_samples]

    def tokens(self, item: LabelledText) -> int:
        return min(len(item.text) // 4 + 2, GATE_MAX_TOKENS)

    def loss(self, items: list[LabelledText]) -> Tensor:
        logits = self._gate([row.text for row in items])
        targets = logits.new_tensor([row.levels for row in items])
        return functional.binary_cross_entropy_with_logits(logits, targets)

    def check(self) -> float:
        return compute_f1_scores(self._gate.levels(row.text for row in self._dev), self._dev)[GATE_MEASURE]


def compute_f1_scores(probabilities: Tensor, labelled: Sequence[LabelledText]) -> dict[str, float]:
    """Return each level's F1 at a threshold of 0.5, and their mean.

    A level that is neither labelled nor predicted has no F1, and is excluded from the mean.
    """
    predicted, gold = probabilities.numpy() > 0.5, np.array([row.levels for row in labelled])
    correct, totals = (predicted & gold).sum(0), predicted.sum(0) + gold.sum(0)
    scores = {name: float(2 * correct[i] / totals[i]) for i, name in enumerate(LEVELS) if totals[i]}
    return {GATE_MEASURE: sum(scores.values()) / len(scores), **scores}


def evaluate_gate(
    gate: Gate, test: Sequence[LabelledText], seen: Collection[str], allow_seen: bool = False
) -> dict[str, Any]:
    """Measure `gate` on `test`. Texts whose digests are in `seen` count only with `allow_seen`."""
    probabilities = gate.levels(example.text for example in test)
    top_levels = probabilities.argmax(1).tolist()
    unseen_rows = [row for row, example in enumerate(test) if hash_query(example.text) not in seen]
    rows = list(range(len(test))) if allow_seen else unseen_rows

    def compute_f1(indices: list[int]) -> dict[str, float]:
        return compute_f1_scores(probabilities[indices], [test[index] for index in indices])

    return compute_f1(rows) | {
        "texts": len(rows),
        "top_level_right": fmean(test[row].levels[top_levels[row]] for row in rows),
        "texts_seen": len(test) - len(unseen_rows),
        f"{GATE_MEASURE} unseen": compute_f1(unseen_rows)[GATE_MEASURE] if unseen_rows else None,
    }


class EmbeddingCache:
    """Caches a frozen model's output for each text."""

    def __init__(
        self, compute: Callable[[list[str]], Iterable[Tensor]], stage: str, progress: Progress
    ) -> None:
        self._compute, self._report = compute, partial(progress, stage)
        self._cache: dict[str, Tensor] = {}

    def __call__(self, texts: Sequence[str]) -> Tensor:
        if missing := [text for text in dict.fromkeys(texts) if text not in self._cache]:
            for done, (text, row) in enumerate(zip(missing, self._compute(missing), strict=True), 1):
                self._cache[text] = row
                self._report(done, len(missing))
        return torch.stack([self._cache[text] for text in texts])


class RetrieverCaches:
    def __init__(self, retriever: Retriever, progress: Progress = ignore_progress) -> None:
        stream = retriever.embedder.stream_vectors
        self.levels = EmbeddingCache(
            lambda texts: retriever.require_gate().stream_levels(texts), "Predicting levels", progress
        )
        self.pooled = {
            role: EmbeddingCache(partial(stream, role=role), "Encoding", progress)
            for role in retriever.embedder.config.prompts
        }


class ContrastiveLesson:
    """An item is a whole batch, since splitting a step would separate texts from their negatives."""

    batch = 1

    def __init__(
        self,
        retriever: Retriever,
        design: ExpertsConfig,
        config: TrainingConfig,
        train: Sequence[LabelledTopic],
        dev: Sequence[LabelledTopic],
        caches: RetrieverCaches,
    ) -> None:
        self._retriever, self._design, self._config, self._caches = retriever, design, config, caches
        self.pairs = [(topic, doc.text) for topic in train for doc in topic.judged if doc.label and doc.text]
        self._masked_pairs = {(topic.query, text) for topic, text in self.pairs}
        self._masked_pairs |= {(topic.query, topic.own_text) for topic in train if topic.own_text}
        if min(len(self.pairs), config.batch, config.samples or 2) < 2:
            raise InputError(
                "In-batch negatives need `batch`, `samples` (if set) and the count of relevant query-text "
                f"pairs outside dev to be at least 2. Got batch={config.batch}, samples={config.samples} "
                f"and a pair count of {len(self.pairs)}."
            )
        self._dev = sample_topics([_limit_negatives(topic) for topic in dev], config.dev_samples)
        if not self._dev:
            raise InputError("No dev query has texts that differ in label, so no checkpoint can be chosen.")
        parts = [retriever.experts, retriever.embedder if design.tune_encoder else None]
        self.model: nn.Module = nn.ModuleList(part for part in parts if part is not None)
        self.head = list(retriever.experts.parameters()) if retriever.experts else []
        self._caches_filled = False

    def items(self, rng: random.Random) -> list[ContrastiveBatch]:
        batches = []
        shuffled = rng.sample(self.pairs, len(self.pairs))[: self._config.samples]
        for pairs in batched(shuffled, self._config.batch):
            texts = [text for _, text in pairs]
            for topic, _ in pairs if self._design.hard_negatives else []:
                negatives = [doc.text for doc in topic.candidates if not doc.label]
                texts += rng.sample(negatives, min(1, len(negatives)))
            batches.append(([topic.query for topic, _ in pairs], texts))
        return batches

    def tokens(self, item: ContrastiveBatch) -> int:
        return 1

    def loss(self, items: list[ContrastiveBatch]) -> Tensor:
        [(queries, texts)] = items
        self._fill_caches()
        scores = self._encode_texts(queries, "query") @ self._encode_texts(texts, "document").T
        scores = scores.float() * (COSINE_SCALE if self._retriever.embedder.config.normalise else 1)
        # Another pair's text is no negative if it is relevant to this query too, or is its own document.
        mask = torch.tensor([[(query, text) in self._masked_pairs for text in texts] for query in queries])
        scores = scores.masked_fill(mask.fill_diagonal_(False).to(scores.device), -torch.inf)
        return functional.cross_entropy(scores, torch.arange(len(queries), device=scores.device))

    @torch.no_grad()
    def check(self) -> float:
        """Return the mean nDCG@10 when each dev query searches all dev texts except its own document."""
        pool = sorted({doc.text for topic in self._dev for doc in topic.judged if doc.text})
        queries = [topic.query for topic in self._dev]
        scores = self._encode_texts(queries, "query") @ self._encode_texts(pool, "document").T
        columns = {text: column for column, text in enumerate(pool)}
        for row, topic in enumerate(self._dev):
            if topic.own_text in columns and all(doc.text != topic.own_text for doc in topic.judged):
                scores[row, columns[topic.own_text]] = -torch.inf
        values = []
        for topic, best in zip(self._dev, scores.topk(min(10, len(pool))).indices.tolist(), strict=True):
            labels = {doc.text: doc.label for doc in topic.judged}
            ranked = [labels.get(pool[row], 0) for row in best]
            values.append(MEASURES[RETRIEVER_MEASURE](ranked, [doc.label for doc in topic.judged]))
        return fmean(values)

    def _fill_caches(self) -> None:
        """Encode all texts at once, which is faster and gives a resumed run the same values."""
        if not self._caches_filled:
            texts_by_role: dict[TextRole, list[str]] = {
                "query": [topic.query for topic, _ in self.pairs],
                "document": [text for _, text in self.pairs],
            }
            for role, texts in texts_by_role.items():
                if self._design.mixture == "bloom":
                    self._caches.levels(texts)
                if not self._design.tune_encoder:
                    self._caches.pooled[role](texts)
        self._caches_filled = True

    def _encode_texts(self, texts: list[str], role: TextRole) -> Tensor:
        retriever, embedder = self._retriever, self._retriever.embedder
        if not self._design.tune_encoder:
            pooled = self._caches.pooled[role](texts)
        elif embedder.training:
            pooled = embedder(texts, role)
        else:
            pooled = torch.stack(list(embedder.stream_vectors(texts, role)))
        levels = self._caches.levels(texts) if self._design.mixture == "bloom" else None
        return retriever.normalise_vectors(retriever.apply_experts(pooled, levels))


def _limit_negatives(topic: LabelledTopic) -> LabelledTopic:
    negatives = [doc for doc in topic.candidates if not doc.label][:_DEV_NEGATIVES]
    return replace(topic, candidates=[doc for doc in topic.judged if doc.label] + negatives, missed=[])
