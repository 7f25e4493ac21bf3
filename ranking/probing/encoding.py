"""A frozen encoder that returns the vectors of all its layers in one pass."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from jobs.errors import InputError
from ranking.checkpoints import Checkpoint
from ranking.encoder import PackedBatch
from ranking.gpu_kernels import copy_to_device
from ranking.inputs import EncodedInput
from ranking.probing.cache import Vectors, compute_cache_key
from ranking.probing.datasets import ProbeText
from ranking.scoring import Ranker
from ranking.words.windows import Windower

_MAX_BATCH_BYTES = 2**27  # bytes of vectors that are computed before any is written


@dataclass(frozen=True, slots=True, kw_only=True)
class _ProbeInput(EncodedInput):
    pieces: NDArray[np.int64]  # the positions whose vectors are returned


def randomise_weights(checkpoint: Checkpoint) -> Checkpoint:
    """Return `checkpoint` with newly initialised weights, and the same architecture and tokenizer."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = type(checkpoint.model)(checkpoint.model.config)
    return replace(checkpoint, model=model)


class FrozenEncoder:
    def __init__(self, checkpoint: Checkpoint, precision: str = "exact") -> None:
        """Take ownership of `checkpoint`, a bare encoder."""
        config = checkpoint.model.config
        self.windower = Windower(checkpoint.tokenizer, config)
        digest = checkpoint.compute_digest()
        self._ranker = Ranker(checkpoint, precision=precision)
        self.fingerprint = compute_cache_key(digest, self.windower.layout, self._ranker.arithmetic)
        self.device = self._ranker.device
        self.shape: tuple[int, int] = (config.num_hidden_layers + 1, config.hidden_size)

    def encode_texts(self, texts: Sequence[ProbeText], *, right: bool = False) -> Iterator[Vectors]:
        """Yield a (rows, layers, width) array for each text. `right` encodes it as the right input."""
        pending: deque[tuple[int, NDArray[np.int64]]] = deque()

        def generate_batches() -> Iterator[list[EncodedInput]]:
            batch: list[EncodedInput] = []
            remaining = batch_tokens = _MAX_BATCH_BYTES // (2 * self.shape[0] * self.shape[1])
            for text in texts:
                probe_inputs, words = self._build_inputs(text, right)
                pending.append((len(probe_inputs), words))
                batch += probe_inputs
                if (remaining := remaining - sum(len(item.ids) for item in probe_inputs)) <= 0:
                    yield batch
                    batch, remaining = [], batch_tokens
            if batch:
                yield batch

        outputs = self._ranker.runner.compute_all(self._encode_batch, generate_batches(), _count_rows)
        results = (rows for _, rows in outputs)
        for first in results:
            count, words = pending.popleft()
            rows = (torch.cat([first, *islice(results, count - 1)]) if count > 1 else first).numpy()
            if not len(words):
                yield rows.mean(0, keepdims=True)
            else:  # Only the windows of a pair give words out of order, and reordering copies them.
                yield rows[words.argsort()] if count > 1 else rows

    def _build_inputs(self, text: ProbeText, right: bool) -> tuple[list[_ProbeInput], NDArray[np.int64]]:
        """Return the model inputs of `text`, and the word index of each output row."""
        probe_inputs, words = [], []
        for window in self.windower(text.words, 0 if right else text.second_text_start):
            selected = np.isin(window.word_indices, text.word_indices)
            summary_piece = np.array([self.windower.summary_index % len(window.input.ids)])
            if len(pieces := window.piece_indices[selected] if text.word_indices else summary_piece):
                probe_inputs.append(_ProbeInput(window.input.ids, window.input.text_start, 0, pieces=pieces))
                words.append(window.word_indices[selected])
        return probe_inputs, np.concatenate(words)

    def _encode_batch(self, inputs: list[Any]) -> Tensor:
        batch = PackedBatch(inputs, self.device, segments=self.windower.segments)
        starts = np.cumsum([0, *batch.lengths[:-1]])
        pieces = np.concatenate([item.pieces + start for item, start in zip(inputs, starts, strict=True)])
        positions = copy_to_device(torch.from_numpy(pieces), self.device)
        vectors = torch.stack([states[positions].half() for states in self._ranker.encoder.states(batch)], 1)
        if not torch.stack(vectors.aminmax()).isfinite().all():
            raise InputError("This model's vectors are not finite in half precision.")
        return vectors


def _count_rows(probe_input: Any) -> int:
    return len(probe_input.pieces)
