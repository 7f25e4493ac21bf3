"""Tokenise single texts, encode them, and pool their token vectors into one vector each."""

import hashlib
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from annotation.text.hashing import hash_content
from jobs.errors import InputError
from ranking import kernels
from ranking.batches import BatchRunner, batch_by_tokens
from ranking.checkpoints import Checkpoint
from ranking.config import MAX_CHARACTERS, MAX_TOKENS
from ranking.encoder import Encoder, PackedBatch
from ranking.experts.embedding_config import EmbeddingConfig, TextRole
from ranking.gpu_kernels import copy_to_device
from ranking.inputs import EncodedInput, PairTokeniser


class TextTokeniser(PairTokeniser):
    def __init__(self, checkpoint: Checkpoint, embedding: EmbeddingConfig, role: TextRole) -> None:
        tokenizer, config, length = checkpoint.tokenizer, checkpoint.model.config, embedding.max_lengths[role]
        super().__init__(tokenizer, config)
        self._prompt, self._lowercase = embedding.prompts[role], embedding.lowercase
        example = self._backend.encode("a")
        first, count = example.sequence_ids.index(0), example.sequence_ids.count(0)
        self._before, self._after = example.ids[:first], example.ids[first + count :]
        positions = getattr(config, "max_position_embeddings", 0)
        if positions > 0 and config.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet"):
            positions -= config.pad_token_id + 1
        max_tokens = min(length or tokenizer.model_max_length, positions if positions > 0 else MAX_TOKENS)
        self._room = max_tokens - len(self._before) - len(self._after)
        self.prompt_tokens = len(self.tokenise_texts([""])[0].ids) - len(self._after) if self._prompt else 0

    @property
    def layout(self) -> tuple[object, ...]:
        return (*super().layout, self._prompt, self._lowercase)

    def tokenise_texts(self, texts: Sequence[str]) -> list[EncodedInput]:
        """Return the input of each text, with its prompt and special tokens."""
        texts = [self._prompt + text[:MAX_CHARACTERS] for text in texts]
        texts = [text.lower() for text in texts] if self._lowercase else texts
        head, tail = np.array(self._before, np.int32), np.array(self._after, np.int32)
        prefixes = self._encode_prefixes(texts, [self._room] * len(texts))
        rows = (np.concatenate([head, prefix.ids, tail]) for prefix in prefixes)
        # Without special tokens, an empty text would have no token to pool.
        return [EncodedInput(ids if len(ids) else np.zeros(1, np.int32), max(1, len(ids)), 0) for ids in rows]


def pool_states(states: Tensor, lengths: list[int], modes: tuple[str, ...], skipped: int) -> Tensor:
    """Return one vector for each text of `states`, ignoring its first `skipped` tokens (the prompt).

    `states` has the texts' tokens end to end. Several modes give their vectors side by side.
    """
    ends = np.cumsum(lengths)
    starts = np.minimum(ends - lengths + skipped, ends - 1)
    # Segments alternate between a text's prompt and the tokens that are pooled.
    offsets = copy_to_device(torch.from_numpy(np.append(0, np.stack([starts, ends], 1))), states.device)
    first_indices, end_indices = offsets[1::2], offsets[2::2]
    states, counts = states.float(), (end_indices - first_indices)[:, None]

    def reduce_segments(values: Tensor, reduction: str) -> Tensor:
        return torch.segment_reduce(values, reduction, offsets=offsets, unsafe=True)[1::2]

    def compute_vectors(mode: str) -> Tensor:
        if mode in ("cls", "lasttoken"):
            return states[first_indices if mode == "cls" else end_indices - 1]
        if mode == "max":
            return reduce_segments(states, "max")
        if mode == "weightedmean":
            positions = np.arange(1, len(states) + 1) - np.repeat(ends - lengths, lengths)
            weights = copy_to_device(torch.from_numpy(positions).float()[:, None], states.device)
            return reduce_segments(states * weights, "sum") / reduce_segments(weights, "sum")
        return reduce_segments(states, "sum") / (counts if mode == "mean" else counts.sqrt())

    return torch.cat([compute_vectors(mode) for mode in modes], 1)


class Embedder(nn.Module):
    """Returns vectors that are pooled and projected, but not normalised."""

    def __init__(self, checkpoint: Checkpoint, config: EmbeddingConfig) -> None:
        super().__init__()
        self.checkpoint, self.config = checkpoint, config
        self.model = checkpoint.model
        self.projection = config.projection.requires_grad_(False)
        self._tokenisers = {role: TextTokeniser(checkpoint, config, role) for role in config.prompts}
        self._frozen: Encoder | None = None
        with torch.no_grad():
            self.width: int = self.eval()(["a"], "query").shape[1]

    def train(self, mode: bool = True) -> Self:
        self._frozen = None  # It holds copies of weights that are about to change, or just have.
        return super().train(mode)

    def compute_fingerprint(self) -> str:
        """Return a hash that is equal for embedders that give every document the same vector."""
        config = self.config
        layout = (self._tokenisers["document"].layout, config.pooling, config.include_prompt, config.width)
        return compute_module_fingerprint(self.projection, self.checkpoint.compute_digest(), layout)

    def forward(self, texts: Sequence[str], role: TextRole) -> Tensor:
        """Return the vectors of `texts`, with gradients."""
        encoder = Encoder(self.model, kernels.build_trainable_dense)
        inputs = self._tokenisers[role].tokenise_texts(texts)
        budget = 1 if not encoder.can_batch else 2048 if self.model.device.type == "cpu" else math.inf
        batches = list(batch_by_tokens([len(item.ids) for item in inputs], budget))
        embed = partial(self._embed_batch, encoder, role)
        vectors = torch.cat([embed([inputs[row] for row in rows]) for rows in batches])
        order = torch.tensor([row for rows in batches for row in rows]).argsort()
        return vectors[copy_to_device(order, vectors.device)]

    def stream_vectors(self, texts: Iterable[str], role: TextRole) -> Iterator[Tensor]:
        """Yield each text's vector on the CPU, in order and in constant memory."""
        if self._frozen is None:
            with torch.no_grad():
                self._frozen = Encoder(self.model)
        runner = BatchRunner(self.model.device, unbatched=not self._frozen.can_batch)
        # The wider the window, the more texts of one length share a call to attention.
        window = 8 * runner.window_size if self.model.device.type == "cpu" else runner.window_size
        windows = map(self._tokenisers[role].tokenise_texts, batched(texts, window))
        outputs = runner.compute_all(partial(self._embed_batch, self._frozen, role), windows)
        return (_require_finite(vector) for _, vector in outputs)

    def save(self, directory: Path) -> None:
        """Write a sentence-transformers model to `directory`."""
        self.checkpoint.tokenizer.save_pretrained(directory)
        self.config.save(directory)
        self.model.save_pretrained(directory)

    def _embed_batch(self, encoder: Encoder, role: TextRole, inputs: list[EncodedInput]) -> Tensor:
        skipped = 0 if self.config.include_prompt else self._tokenisers[role].prompt_tokens
        first_only = self.config.pooling == ("cls",) and not skipped
        batch = PackedBatch(inputs, self.model.device, segments=False)
        [states] = deque(encoder.states(batch, first_only=first_only), maxlen=1)
        modes = self.config.pooling
        pooled = states.float() if first_only else pool_states(states, batch.lengths, modes, skipped)
        vectors: Tensor = self.projection(pooled)[:, : self.config.width]
        return vectors


def _require_finite(vector: Tensor) -> Tensor:
    if not np.isfinite(vector.numpy()).all():
        raise InputError("The model gave a vector that is not finite. Its weights may be damaged.")
    return vector


def compute_module_fingerprint(module: nn.Module, *settings: object) -> str:
    """Return a hash of the structure and weights of `module`, and of `settings`."""
    layers = [type(layer).__name__ for layer in module.modules() if layer.__module__.startswith("torch.")]
    arrays = (weights.cpu().contiguous().numpy() for weights in module.state_dict().values())
    digests = [(array.shape, hashlib.sha256(array.data).hexdigest()) for array in arrays]
    return hash_content(layers, digests, settings)
