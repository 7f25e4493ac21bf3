"""The labeller base class, and the BIO labeller of the factors NER and Keyword."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from itertools import starmap
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ranking import kernels
from ranking.batches import BatchRunner, batch_by_tokens
from ranking.checkpoints import Checkpoint
from ranking.encoder import Encoder, PackedBatch
from ranking.inputs import EncodedInput
from ranking.words import measures
from ranking.words.instances import SPAN_F1, WORD_F1, Instance
from ranking.words.windows import Window, Windower

Words = tuple[str, ...]
Tags = NDArray[np.int64]  # an index into the labeller's tags, for each word
Predictions = dict[Words, NDArray[Any]]

_CACHE_BYTES = 2**28  # bytes, of predictions that are cached for the next epoch, seed or method
_WORD_BYTES = 70


def encode_unsorted(
    encoder: Encoder, inputs: Sequence[EncodedInput], device: torch.device, segments: bool
) -> tuple[Tensor, NDArray[np.int64]]:
    """Return the last layer's token vectors, and the first row of each input. Packs inputs by length."""
    order = np.argsort([len(item.ids) for item in inputs], kind="stable")
    batch = PackedBatch([inputs[row] for row in order.tolist()], device, segments=segments)
    [states] = deque(encoder.states(batch), maxlen=1)
    return states, np.cumsum([0, *batch.lengths[:-1]])[order.argsort()]


class Labeller(nn.Module, ABC):
    """Takes ownership of a bare encoder. Its weights must not change after it has labelled a text."""

    head: nn.Module
    measure: str  # what `compute_score` returns

    def __init__(self, checkpoint: Checkpoint, factor: str, tags: list[str], *, first_piece: bool = False):
        super().__init__()
        self.factor, self.tags, self.first_piece = factor, tags, first_piece
        self.record: dict[str, Any] = {}  # its origin and dev score
        self.base, self.tokenizer = checkpoint.model, checkpoint.tokenizer
        self.width: int = self.base.config.hidden_size
        self._windower = Windower(self.tokenizer, self.base.config)
        self._frozen: Encoder | None = None
        self._cache: Predictions = {}
        self._free_bytes = _CACHE_BYTES

    @staticmethod
    @abstractmethod
    def collect_tags(instances: Sequence[Instance]) -> list[str]:
        """Return the tag set of a labeller trained on `instances`."""

    @staticmethod
    def get_texts(instance: Instance) -> list[Words]:
        """Return the texts of `instance` that are encoded."""
        return [instance.words]

    @abstractmethod
    def compute_loss(self, instance: Instance, vectors: list[Tensor]) -> Tensor:
        """Return the loss on `instance`, given the word vectors of `get_texts(instance)`."""

    @abstractmethod
    def predict_text(self, vectors: Tensor) -> Tensor:
        """Return the cacheable prediction for one text: by default, its tags."""

    @abstractmethod
    def compute_score(self, instances: Sequence[Instance]) -> float:
        """Return the score on `instances`, from 0 to 100."""

    def label_pairs(self, pairs: Sequence[tuple[Words, Words]]) -> list[tuple[Tags, Tags]]:
        """Return the tags of each pair's query and text."""
        tags = self.predict_cached([side for pair in pairs for side in pair])
        return [(tags[query], tags[text]) for query, text in pairs]

    def compute_digest(self) -> str:
        """Hash the tags, vocabulary and weights. Saved rankers store the digest, so it must stay stable."""
        parts = [self.factor, self.tags, self.first_piece, sorted(self.tokenizer.get_vocab().items())]
        digest = hashlib.sha256(json.dumps(parts).encode())
        for _, weights in sorted(self.named_parameters()):
            digest.update(weights.detach().cpu().numpy().tobytes())
        return digest.hexdigest()

    def move_to(self, device: torch.device) -> None:
        """Move the weights to `device`."""
        if self.base.device != device:
            self.to(device)
            self._frozen = None

    def predict_cached(self, texts: Sequence[Words]) -> Predictions:
        """Return each text's prediction. A full cache evicts nothing, which suits repeated passes."""
        with torch.no_grad(), torch.autocast(self.base.device.type, enabled=False):
            self._frozen = self._frozen or Encoder(self.base)
        predictions = self.predict_texts([text for text in texts if text not in self._cache], self._frozen)
        for text, prediction in predictions.items():
            if self._free_bytes > 0:
                self._cache[text] = prediction
                self._free_bytes -= prediction.nbytes + _WORD_BYTES * len(text)
        return predictions | {text: self._cache[text] for text in texts if text not in predictions}

    def predict_texts(self, texts: Sequence[Words], encoder: Encoder | None = None) -> Predictions:
        """Return each text's prediction in full precision, so that training and scoring agree."""
        distinct = [text for text in dict.fromkeys(texts) if text]
        predictions: Predictions = {(): np.zeros(0, dtype=np.int64)}
        with torch.no_grad(), torch.autocast(self.base.device.type, enabled=False):
            encoder = encoder or Encoder(self.base)
            token_budget = BatchRunner(self.base.device).token_budget / 2
            for rows in batch_by_tokens([len(text) + 2 for text in distinct], token_budget):
                batch = [distinct[row] for row in rows]
                for text, vectors in zip(batch, self.encode_words(batch, encoder), strict=True):
                    predictions[text] = self.predict_text(vectors).cpu().numpy()
        return predictions

    def encode_words(self, texts: Sequence[Words], encoder: Encoder | None = None) -> list[Tensor]:
        """Return each text's last-layer word vectors, with gradients unless `encoder` is given."""
        encoder = encoder or Encoder(self.base, kernels.build_trainable_dense)
        windows = [
            (text, window) for text in texts for window in self._windower(text) if len(window.word_indices)
        ]
        inputs = [window.input for _, window in windows]
        states, starts = encode_unsorted(encoder, inputs, self.base.device, self._windower.segments)
        pieces = starmap(self._get_piece_indices, windows)
        positions = np.concatenate([start + indices for start, indices in zip(starts, pieces, strict=True)])
        return list(states[torch.from_numpy(positions)].split([len(text) for text in texts]))

    def _get_piece_indices(self, text: Words, window: Window) -> NDArray[np.int64]:
        if not self.first_piece:
            return window.piece_indices
        pieces, first_word = window.piece_indices, text[window.word_indices[0]]
        word_end, letter_end = (self._windower([word])[-1].piece_indices[0] for word in (first_word, "a"))
        return np.append(max(0, pieces[0] - (word_end - letter_end)), pieces[:-1] + 1)


class SpanLabeller(Labeller):
    def __init__(self, checkpoint: Checkpoint, factor: str, tags: list[str], *, first_piece: bool = False):
        super().__init__(checkpoint, factor, tags, first_piece=first_piece)
        self.head = nn.Linear(self.width, len(tags))
        self.measure = SPAN_F1 if factor == "ner" else WORD_F1

    @staticmethod
    def collect_tags(instances: Sequence[Instance]) -> list[str]:
        return sorted({label for instance in instances for _, label in instance.targets})

    def compute_loss(self, instance: Instance, vectors: list[Tensor]) -> Tensor:
        gold = torch.tensor([self.tags.index(label) for _, label in instance.targets])
        return functional.cross_entropy(self.head(vectors[0]), gold.to(self.base.device), reduction="sum")

    def predict_text(self, vectors: Tensor) -> Tensor:
        return torch.argmax(self.head(vectors), 1)

    def compute_score(self, instances: Sequence[Instance]) -> float:
        predictions = self.predict_texts([instance.words for instance in instances])
        gold = [[label for _, label in instance.targets] for instance in instances]
        predicted = [[self.tags[tag] for tag in predictions[instance.words]] for instance in instances]
        return measures.score_labels(self.measure, gold, predicted)
