"""The lesson for rankers: pointwise cross-entropy, a pairwise hinge loss, or a softmax over a group."""

import random
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn import functional

from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking import kernels
from ranking.checkpoints import Checkpoint
from ranking.config import RankingTask
from ranking.data.splits import sample_topics
from ranking.data.topics import Candidate, LabelledTopic
from ranking.encoder import Encoder, PackedBatch
from ranking.evaluation.reranking import measure_queries, rerank_topics
from ranking.gpu_kernels import copy_to_device
from ranking.scoring import Ranker
from ranking.training.config import TrainingConfig

RankingItem = tuple[str, tuple[Candidate, ...]]  # a query with one candidate, then any worse ones

_WORSE_COUNTS = {"cross-entropy": 0, "hinge": 1, "softmax": 7}  # the worse candidates in an item


def list_item_pairs(items: list[RankingItem]) -> list[tuple[str, str]]:
    """Return the (query, text) pairs of `items`, in order."""
    return [(query, candidate.text) for query, candidates in items for candidate in candidates]


class RankingLesson:
    def __init__(
        self,
        checkpoint: Checkpoint,
        task: RankingTask,
        config: TrainingConfig,
        train: Sequence[LabelledTopic],
        dev: Sequence[LabelledTopic],
        progress: Progress = ignore_progress,
    ) -> None:
        self._checkpoint, self._task, self._progress = checkpoint, task, progress
        self._tokeniser = checkpoint.build_tokeniser()
        self._loss = config.loss or task.loss
        self._worse_count = _WORSE_COUNTS[self._loss]
        self._train, self._dev = train, sample_topics(dev, config.dev_samples)
        topic_labels = [{candidate.label for candidate in topic.judged} for topic in train]
        labels: set[float] = set().union(*topic_labels)
        if len(labels) < 2:
            raise InputError("Every training pair has the same label, so there is nothing to learn.")
        if self._worse_count and max(map(len, topic_labels)) < 2:
            raise InputError(
                f"The {self._loss} loss needs a query whose texts differ in label. Use cross-entropy."
            )
        if not self._dev:
            raise InputError("No dev query has texts that differ in label, so no checkpoint can be chosen.")
        self._max_label = max(labels)

        pairs_per_item = 1 + self._worse_count
        self._max_items = config.samples and max(1, config.samples // pairs_per_item)
        self.batch = max(1, config.batch // pairs_per_item)
        self.model: nn.Module = checkpoint.model
        encoder = set(checkpoint.model.base_model.parameters())
        self.head = [weights for weights in self.model.parameters() if weights not in encoder]

    def items(self, rng: random.Random) -> list[RankingItem]:
        items: list[RankingItem] = []
        for topic in self._train:
            judged = sorted(topic.judged, key=lambda candidate: candidate.label)
            for candidate in judged:
                if not self._worse_count:
                    items.append((topic.query, (candidate,)))
                elif end := bisect_left(judged, candidate.label, key=lambda other: other.label):
                    worse = [judged[rng.randrange(end)] for _ in range(self._worse_count)]
                    items.append((topic.query, (candidate, *worse)))
        rng.shuffle(items)
        return items[: self._max_items]

    def tokens(self, item: RankingItem) -> int:
        query, candidates = item
        return sum(self._tokeniser.estimate_length(query, candidate.text) for candidate in candidates)

    def loss(self, items: list[RankingItem]) -> Tensor:
        return self.compute_ranking_loss(items, self._compute_logits(list_item_pairs(items)))

    def compute_ranking_loss(self, items: list[RankingItem], logits: Tensor) -> Tensor:
        """Return the mean loss, given the `logits` of `list_item_pairs(items)`."""
        if self._loss == "softmax":
            return -logits.view(len(items), -1).log_softmax(1)[:, 0].mean()
        if self._loss == "hinge":
            better, worse = logits.view(-1, 2).T
            return functional.relu(1 - better + worse).mean()
        # A grade counts as that share of a relevant text.
        targets = torch.tensor([candidate.label / self._max_label for _, (candidate,) in items])
        return functional.binary_cross_entropy_with_logits(logits, copy_to_device(targets, logits.device))

    def check(self) -> float:
        ranker = Ranker(self._checkpoint, device=self._checkpoint.model.device)
        ranked = rerank_topics(ranker, self._dev, self._progress, "Checking on dev")
        return fmean(measure_queries(self._task.measure, self._dev, ranked).values())

    def _compute_logits(self, pairs: list[tuple[str, str]]) -> Tensor:
        inputs, model = self._tokeniser(pairs), self._checkpoint.model
        encoder = Encoder(model, kernels.build_trainable_dense)
        order = sorted(range(len(inputs)), key=lambda row: len(inputs[row].ids))
        batches = [order] if encoder.can_batch else [[row] for row in order]
        pack = partial(PackedBatch, device=model.device, segments=self._tokeniser.segments)
        logits = [encoder.compute_logits(pack([inputs[row] for row in rows])) for rows in batches]
        return torch.cat(logits)[copy_to_device(torch.tensor(order).argsort(), model.device)]
