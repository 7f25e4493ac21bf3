"""Scores pairs of a query and a text with a cross-encoder."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from annotation.text.hashing import hash_content
from jobs.errors import InputError
from ranking import kernels
from ranking.batches import BatchRunner, get_default_device
from ranking.checkpoints import Checkpoint, needs_labeller, open_checkpoint
from ranking.config import DEFAULT_MODEL, PRECISIONS
from ranking.encoder import Encoder, PackedBatch, has_bert_architecture
from ranking.hub import download_model
from ranking.inputs import EncodedInput
from ranking.saved_pipelines import build_unsupported_error


class ScoredPair(NamedTuple):
    logit: float
    tokens: int
    stop: int  # the code points of the text that were read


class Ranker:
    """A cross-encoder for inference. It moves the model of `checkpoint` to the device."""

    def __init__(
        self, checkpoint: Checkpoint, *, precision: str = "exact", device: str | torch.device | None = None
    ) -> None:
        self.checkpoint, self.precision = checkpoint, precision
        self.device = torch.device(device or ("cpu" if precision == "int8" else get_default_device()))
        self._half_dtype = torch.bfloat16 if self.device.type == "cpu" else torch.float16
        model = checkpoint.model
        if precision not in PRECISIONS:
            raise InputError(f"The precision is one of {', '.join(PRECISIONS)}, not {precision!r}.")
        if precision != "exact" and not has_bert_architecture(model.config):
            raise InputError(f"A {model.config.model_type} model needs exact precision, not {precision}.")
        if precision == "int8" and not (self.device.type == "cpu" and kernels.has_onednn()):
            raise InputError("Scoring in int8 needs an x86 processor with AVX2.")
        model.eval().to(self.device)
        if precision == "half":
            # The pooler and the classifier stay in full precision, or close scores would tie.
            for name, part in model.base_model.named_children():
                part.to(torch.float32 if name == "pooler" else self._half_dtype)
        self.tokeniser = checkpoint.build_tokeniser()
        build_dense = kernels.build_int8_dense if precision == "int8" else kernels.build_frozen_dense
        with torch.no_grad():
            self.encoder = Encoder(model, build_dense)
        self.runner = BatchRunner(self.device, unbatched=not self.encoder.can_batch)

    @classmethod
    def load(
        cls,
        name: str | Path = DEFAULT_MODEL,
        *,
        precision: str = "exact",
        device: str | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Open `name`, a directory or else a model on the Hugging Face hub."""
        checkpoint = load_ranker_checkpoint(name, directory)
        require_head(checkpoint, name)
        return cls(checkpoint, precision=precision, device=device)

    @property
    def arithmetic(self) -> str:
        """The precision, with whatever this device changes about its rounding."""
        if self.precision == "int8":
            return f"int8, weights up to {kernels.get_int8_weight_limit()}"
        return self.precision if self.precision == "exact" else str(self._half_dtype)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two rankers that give the same score to every input."""
        return hash_content(self.checkpoint.compute_digest(), self.tokeniser.layout, self.arithmetic)

    def score(self, pairs: Iterable[tuple[str, str]]) -> list[float]:
        """Return the logit of each (query, text) pair."""
        return [scored.logit for scored in self.stream(pairs)]

    def stream(self, pairs: Iterable[tuple[str, str]]) -> Iterator[ScoredPair]:
        """Score any number of pairs in constant memory, in their order."""
        for encoded, result in self.runner.compute_all(self._compute_logits, self.tokenise_windows(pairs)):
            if not math.isfinite(logit := result.item()):
                raise InputError(f"The model gave {logit} as a score, in {self.precision} precision.")
            yield ScoredPair(logit, len(encoded.ids), encoded.stop)

    def tokenise_windows(self, pairs: Iterable[tuple[str, str]]) -> Iterator[list[EncodedInput]]:
        """Tokenise `pairs` lazily, in windows of the runner's size."""
        return map(self.tokeniser, batched(pairs, self.runner.window_size))

    def pack_inputs(self, inputs: list[EncodedInput]) -> PackedBatch:
        return PackedBatch(inputs, self.device, segments=self.tokeniser.segments)

    def _compute_logits(self, inputs: list[EncodedInput]) -> Tensor:
        return self.encoder.compute_logits(self.pack_inputs(inputs))


def load_ranker_checkpoint(name: str | Path, directory: Path | None = None) -> Checkpoint:
    """Open a ranker with its labeller, if any. Without `directory`, `name` is a directory or a hub name."""
    directory = directory or (Path(name) if Path(name).is_dir() else download_model(str(name)))
    checkpoint = open_checkpoint(name, directory)
    if not needs_labeller(checkpoint.model.config):
        return checkpoint
    from ranking.labellers.features import attach_saved_labeller  # Imports scikit-learn, which is slow.

    return attach_saved_labeller(checkpoint, directory, str(name))


def require_head(checkpoint: Checkpoint, name: str | Path) -> None:
    """Raise InputError unless `checkpoint` has a trained classification head."""
    if not checkpoint.has_head:
        if checkpoint.unsupported_head:
            raise build_unsupported_error(name, checkpoint.unsupported_head)
        raise InputError(
            f"{name} has no trained head, so its scores would be random. "
            f"Use a cross-encoder such as {DEFAULT_MODEL}, or train this one first."
        )
