"""A bi-encoder with optional experts and gate, saved as one directory."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from jobs.errors import InputError
from ranking import checkpoints, kernels
from ranking.batches import get_default_device
from ranking.checkpoints import open_encoder
from ranking.config import get_model_name
from ranking.experts.config import DEFAULT_ENCODER, LEVELS
from ranking.experts.embedder import Embedder
from ranking.experts.embedding_config import TextRole, read_embedding_config
from ranking.experts.gate import GATE_DIRECTORY, Gate, load_weights, save_weights, stack_rows
from ranking.hub import download_model, get_model_directory


class Experts(nn.Module):
    """Six adapters (Houlsby and others, 2019): linear to half the width, ReLU, and linear back."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = len(LEVELS) * (width // 2)
        self.down = nn.Linear(width, hidden)
        # These start at zero, so that an untrained model is exactly its encoder.
        self.up = nn.Parameter(torch.zeros(width, hidden))
        self.up_biases = nn.Parameter(torch.zeros(len(LEVELS), width))

    def forward(self, vectors: Tensor, probabilities: Tensor) -> Tensor:
        """Return `vectors` plus the experts' outputs, weighted by the normalised `probabilities`."""
        floored = probabilities.clamp(min=1e-30)
        weights = floored / floored.sum(1, keepdim=True)
        hidden = kernels.build_trainable_dense(self.down.weight, self.down.bias, False)(vectors).relu()
        weighted = (hidden.unflatten(1, (len(LEVELS), -1)) * weights[:, :, None]).flatten(1)
        up = kernels.build_trainable_dense(self.up, self.up.new_zeros(len(self.up)), False)
        return vectors + up(weighted) + weights @ self.up_biases


_EXPERTS_FILE = "model-experts.safetensors"


class Retriever:
    def __init__(self, embedder: Embedder, gate: Gate | None = None, name: str = "") -> None:
        self.embedder, self.gate, self.name = embedder, gate, name
        self.record: dict[str, Any] = embedder.checkpoint.record
        self.experts: Experts | None = None
        self.mixture = "none"

    @classmethod
    def load(
        cls,
        name: str | Path = DEFAULT_ENCODER,
        *,
        prompts: Mapping[TextRole, str] | None = None,
        gate: Gate | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Load a directory, or else a model on the hub. `prompts` and `gate` replace its own."""
        name = str(name)
        directory = directory or (Path(name) if Path(name).is_dir() else download_model(name, True))
        checkpoint = open_encoder(name, directory)
        if "SequenceClassification" in "".join(checkpoint.model.config.architectures or []):
            raise InputError(
                f"{name} is a classifier or a cross-encoder. Give a bi-encoder, such as {DEFAULT_ENCODER}."
            )
        config = read_embedding_config(name, directory, checkpoint)
        config.prompts.update(prompts or {})
        mixture = checkpoint.record.get("mixture", "none")
        if gate:
            checkpoint.record.pop("gate", None)
        elif mixture == "bloom" or (directory / GATE_DIRECTORY).is_dir():
            gate = Gate.load(name, directory)
        retriever = cls(Embedder(checkpoint, config).to(get_default_device()), gate, name)
        retriever.set_mixture(mixture)
        if retriever.experts:
            load_weights(retriever.experts, directory / _EXPERTS_FILE, name)
        return retriever

    @classmethod
    def load_for_job(
        cls, model: str, gate: str | None = None, prompts: Mapping[TextRole, str] | None = None
    ) -> Self:
        """Load from a job's arguments: absolute paths, or names on the hub."""
        loaded_gate = Gate.load(get_model_name(gate), get_model_directory(gate, parts=True)) if gate else None
        directory = get_model_directory(model, parts=True)
        return cls.load(get_model_name(model), prompts=prompts, gate=loaded_gate, directory=directory)

    def set_mixture(self, mixture: str) -> None:
        """Set how the experts are weighted. Missing experts are created as identity functions."""
        if mixture == "bloom":
            self.require_gate()
        self.mixture = mixture
        if mixture == "none":
            self.experts = None
        elif self.experts is None:
            self.experts = Experts(self.embedder.width).to(self.embedder.model.device)

    def require_gate(self) -> Gate:
        """Return the gate, or raise `InputError` if there is none."""
        if self.gate is None:
            raise InputError(f"{self.name} has no gate to predict levels. Train one with `train_gate`.")
        return self.gate

    def save(self, directory: Path) -> None:
        """Write the model. The record is written first, so weights never lack their training queries."""
        directory.mkdir(parents=True, exist_ok=True)
        (directory / checkpoints.RECORD_FILE).write_text(json.dumps(self.record | {"mixture": self.mixture}))
        if self.gate:
            self.gate.save(directory)
        if self.experts:
            save_weights(self.experts, directory / _EXPERTS_FILE)
        self.embedder.save(directory)

    @torch.no_grad()
    def encode(self, texts: Sequence[str], role: TextRole) -> Tensor:
        """Return a vector for each text. The dot product of a query's and a document's is their score."""
        pooled = stack_rows(self.embedder.stream_vectors(texts, role), self.embedder.width)
        levels = self.require_gate().levels(texts) if self.mixture == "bloom" else None
        return self.normalise_vectors(self.apply_experts(pooled, levels)).cpu()

    def apply_experts(self, pooled: Tensor, levels: Tensor | None) -> Tensor:
        """Return `pooled` after the experts, which have equal weights if `levels` is None."""
        if self.experts is None or not len(pooled):
            return pooled
        weights = torch.ones(len(pooled), len(LEVELS)) if levels is None else levels
        mixed: Tensor = self.experts(pooled.to(self.experts.up.device), weights.to(self.experts.up.device))
        return mixed

    def normalise_vectors(self, vectors: Tensor) -> Tensor:
        """Return `vectors` at unit length, if the model's configuration asks for that."""
        return functional.normalize(vectors) if self.embedder.config.normalise else vectors
