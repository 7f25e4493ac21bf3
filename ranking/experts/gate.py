"""The gate: a classifier of Bloom's taxonomy levels, with its own encoder and one sigmoid per level."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from jobs.errors import InputError
from ranking.batches import get_default_device
from ranking.checkpoints import Checkpoint, open_encoder
from ranking.experts.config import LEVELS
from ranking.experts.embedder import Embedder, compute_module_fingerprint
from ranking.experts.embedding_config import EmbeddingConfig


def save_weights(module: nn.Module, path: Path) -> None:
    """Write the state of `module` to the safetensors file `path`."""
    save_file({name: value.cpu().contiguous() for name, value in module.state_dict().items()}, path)


def load_weights(module: nn.Module, path: Path, name: str) -> None:
    """Load the safetensors file `path` into `module`. `name` appears in error messages."""
    try:
        module.load_state_dict(load_file(path))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{path.name} of {name} is missing, corrupt or for another encoder.") from error


GATE_DIRECTORY = "gate"  # within a retriever's directory
GATE_MAX_TOKENS = 128
_HEAD_FILE = "model-head.safetensors"


class Gate(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        # One verb can decide a level. The maximum over tokens keeps it, where the mean would dilute it.
        config = EmbeddingConfig(
            ("mean", "max"), max_lengths={"query": GATE_MAX_TOKENS, "document": GATE_MAX_TOKENS}
        )
        self.embedder = Embedder(checkpoint, config)
        self.head = nn.Linear(self.embedder.width, len(LEVELS))

    @classmethod
    def load(cls, name: str, directory: Path) -> Self:
        """Return the gate in a retriever's `directory`."""
        if not (directory / GATE_DIRECTORY).is_dir():
            raise InputError(f"{name} has no gate to predict levels. Train one with `train_gate`.")
        gate = cls(open_encoder(f"{name}/{GATE_DIRECTORY}", directory / GATE_DIRECTORY))
        load_weights(gate.head, directory / GATE_DIRECTORY / _HEAD_FILE, name)
        return gate.to(get_default_device()).eval()

    def save(self, directory: Path) -> None:
        """Write the gate into a retriever's `directory`."""
        self.embedder.save(directory / GATE_DIRECTORY)
        save_weights(self.head, directory / GATE_DIRECTORY / _HEAD_FILE)

    def compute_fingerprint(self) -> str:
        """Return a hash that is equal for gates that give the same probabilities."""
        return compute_module_fingerprint(self.head, self.embedder.compute_fingerprint())

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Return six logits for each text, with gradients."""
        logits: Tensor = self.head(self.embedder(texts, "document"))
        return logits.float()

    def stream_levels(self, texts: Iterable[str]) -> Iterator[Tensor]:
        """Yield each text's six probabilities, in constant memory."""
        weight, bias = self.head.weight.detach().cpu(), self.head.bias.detach().cpu()
        for vectors in batched(self.embedder.stream_vectors(texts, "document"), 32):
            yield from torch.addmm(bias, torch.stack(vectors), weight.T).sigmoid()

    def levels(self, texts: Iterable[str]) -> Tensor:
        """Return the probabilities, with shape (texts, 6)."""
        return stack_rows(self.stream_levels(texts), len(LEVELS))


def stack_rows(rows: Iterable[Tensor], width: int) -> Tensor:
    """Return `rows` as a matrix with `width` columns, even if there are none."""
    return torch.stack(tensors) if (tensors := list(rows)) else torch.empty(0, width)
