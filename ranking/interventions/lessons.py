"""Lessons that learn a factor's tags on the retrieval data, before or jointly with ranking."""

import random
from collections.abc import Sequence
from itertools import batched
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ranking import kernels
from ranking.checkpoints import Checkpoint
from ranking.encoder import Encoder
from ranking.interventions.losses import CrfLoss, LossBalance
from ranking.labellers.base import Labeller, encode_unsorted
from ranking.labellers.features import TaggingTokeniser
from ranking.training.config import TrainingConfig
from ranking.training.lessons import RankingItem, RankingLesson, list_item_pairs

TextPair = tuple[str, str]
TextPairs = list[TextPair]

MAX_DEV_PAIRS = 200  # of dev, on which a parameter intervention's first stage is measured


class TaggedForwardPass:
    """One forward pass of the ranker that gives each pair's logits and each word's vector."""

    def __init__(self, checkpoint: Checkpoint, tagger: TaggingTokeniser, pairs: Sequence[TextPair]) -> None:
        inputs, device = tagger.tag_pairs(pairs), checkpoint.model.device
        encoder = Encoder(checkpoint.model, kernels.build_trainable_dense)
        states, starts = encode_unsorted(encoder, inputs, device, tagger.segments)
        self.logits = encoder.apply_head(states[torch.from_numpy(starts)])
        word_ends = [np.concatenate(item.word_ends) for item in inputs]
        positions = np.concatenate([start + ends for start, ends in zip(starts, word_ends, strict=True)])
        tags = np.concatenate([item.tags[np.concatenate(item.word_ends)] for item in inputs])  # type: ignore[index]
        self.word_vectors, self.tags = (
            states[torch.from_numpy(positions)],
            torch.from_numpy(tags).to(device) - 1,
        )
        # Each pair weighs the same, however many words it has, so a step may be split into parts.
        sides = [(len(side), sum(map(len, item.word_ends))) for item in inputs for side in item.word_ends]
        self._lengths = [length for length, _ in sides if length]
        self._weights = torch.tensor(
            [1 / total / len(pairs) for length, total in sides if length], device=device
        )

    def compute_tag_loss(self, scores: Tensor, crf: CrfLoss | None = None) -> Tensor:
        """Return the mean loss per word, given each word's tag `scores`."""
        if crf and self._lengths:
            return (crf.forward(scores, self.tags, self._lengths) * self._weights).sum()
        weights = self._weights.repeat_interleave(self.tags.new_tensor(self._lengths))
        return (functional.cross_entropy(scores, self.tags, reduction="none") * weights).sum()


class FactorLesson:
    """The first stage of a parameter intervention: the encoder learns the tags, under an MLP."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        labeller: Labeller,
        config: TrainingConfig,
        train: TextPairs,
        dev: TextPairs,
    ) -> None:
        self._checkpoint, self._tagger = checkpoint, TaggingTokeniser(checkpoint, labeller)
        self._train, self._max_samples = train, config.samples
        self._dev = random.Random(0).sample(dev, min(len(dev), MAX_DEV_PAIRS))
        width = checkpoint.model.config.hidden_size
        self._mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, len(labeller.tags)))
        self.model: nn.Module = nn.ModuleList([checkpoint.model, self._mlp]).to(checkpoint.model.device)
        self.head, self.batch = list(self._mlp.parameters()), config.batch

    def items(self, rng: random.Random) -> list[TextPair]:
        return rng.sample(self._train, len(self._train))[: self._max_samples]

    def tokens(self, item: TextPair) -> int:
        return self._tagger.estimate_length(*item)

    def loss(self, items: list[TextPair]) -> Tensor:
        forward_pass = TaggedForwardPass(self._checkpoint, self._tagger, items)
        return forward_pass.compute_tag_loss(self._mlp(forward_pass.word_vectors))

    @torch.no_grad()
    def check(self) -> float:
        return -fmean(float(self.loss(list(pairs))) for pairs in batched(self._dev, 8))


class JointLesson(RankingLesson):
    """The objective intervention. NER's tags go through a CRF, and the others through a linear layer."""

    def __init__(self, checkpoint: Checkpoint, labeller: Labeller, *arguments: Any) -> None:
        super().__init__(checkpoint, *arguments)
        self._tagger, tags = TaggingTokeniser(checkpoint, labeller), len(labeller.tags)
        self._linear, self.balance = nn.Linear(checkpoint.model.config.hidden_size, tags), LossBalance()
        self.crf = CrfLoss(tags) if labeller.factor == "ner" else None
        added = nn.ModuleList(filter(None, [self._linear, self.balance, self.crf]))
        self.model = nn.ModuleList([checkpoint.model, added]).to(checkpoint.model.device)
        self.head += added.parameters()

    def loss(self, items: list[RankingItem]) -> Tensor:
        forward_pass = TaggedForwardPass(self._checkpoint, self._tagger, list_item_pairs(items))
        factor = forward_pass.compute_tag_loss(self._linear(forward_pass.word_vectors), self.crf)
        return self.balance.forward(self.compute_ranking_loss(items, forward_pass.logits), factor)
