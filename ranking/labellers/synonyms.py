"""Synonym: whether the other input holds a different word that means the same."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor, nn
from torch.nn import functional

from ranking.checkpoints import Checkpoint
from ranking.labellers.base import Labeller, Tags, Words
from ranking.words.instances import NO, YES, Instance

_LOGIT_SCALE = 10  # turns a cosine's distance from the threshold into a logit


class SynonymLabeller(Labeller):
    """Two words are synonyms if the cosine of their vectors passes a learned threshold.

    Each word is read alone. The training data show both in one sentence, and a query and a text never do,
    so a threshold that was learnt in context would not carry over.
    """

    head: nn.ParameterDict
    measure = "accuracy"

    def __init__(self, checkpoint: Checkpoint, factor: str, tags: list[str], *, first_piece: bool = False):
        super().__init__(checkpoint, factor, tags, first_piece=first_piece)
        self.head = nn.ParameterDict({"threshold": nn.Parameter(torch.tensor(0.5))})

    @staticmethod
    def collect_tags(instances: Sequence[Instance]) -> list[str]:
        return sorted({label for instance in instances for _, label in instance.targets}, key=[NO, YES].index)

    @staticmethod
    def get_texts(instance: Instance) -> list[Words]:
        [(word_indices, _)] = instance.targets
        return [(instance.words[index].lower(),) for index in word_indices]

    def compute_loss(self, instance: Instance, vectors: list[Tensor]) -> Tensor:
        logit = _LOGIT_SCALE * (torch.dot(*map(self.predict_text, vectors)) - self.head["threshold"])
        return -functional.logsigmoid(logit if instance.targets[0].label == YES else -logit)

    def predict_text(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors[0].float(), dim=0)

    def compute_score(self, instances: Sequence[Instance]) -> float:
        pairs = [self.get_texts(instance) for instance in instances]
        vectors = self.predict_texts([word for pair in pairs for word in pair])
        return 100 * fmean(
            bool(self._are_synonyms(vectors[first], vectors[second])) == (instance.targets[0].label == YES)
            for (first, second), instance in zip(pairs, instances, strict=True)
        )

    def label_pairs(self, pairs: Sequence[tuple[Words, Words]]) -> list[tuple[Tags, Tags]]:
        """Tag only content words, since the training data have no others."""
        lowered = [[[word.lower() for word in side] for side in pair] for pair in pairs]
        words = {word for pair in lowered for side in pair for word in side} - ENGLISH_STOP_WORDS
        vectors = self.predict_cached([(word,) for word in sorted(words) if word.isalpha()])
        labels = []
        for query, text in lowered:
            is_synonym = np.zeros((len(query), len(text)), dtype=bool)
            rows, columns = (
                [index for index, word in enumerate(side) if (word,) in vectors] for side in (query, text)
            )
            if rows and columns:
                left = np.stack([vectors[query[index],] for index in rows])
                right = np.stack([vectors[text[index],] for index in columns])
                is_synonym[np.ix_(rows, columns)] = self._are_synonyms(left, right)
                is_synonym &= np.array(query)[:, None] != np.array(text)
            labels.append((np.asarray(is_synonym.any(1), np.int64), np.asarray(is_synonym.any(0), np.int64)))
        return labels

    def _are_synonyms(self, left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(left @ right.T > self.head["threshold"].item())
