"""Ranker inputs with a labeller's tag on every token, and the ranker that embeds those tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from torch import nn

from jobs.errors import InputError
from ranking.checkpoints import TAGGED_VARIANT, Checkpoint
from ranking.inputs import EncodedInput, InputSegment, PairTokeniser
from ranking.labellers.base import Labeller, Words
from ranking.labellers.storage import LABELLER_FILE, load_labeller, save_labeller
from ranking.words.instances import WORD_PATTERN

_SUBDIRECTORY = "labeller"


@dataclass(frozen=True, slots=True)
class TaggedInput(EncodedInput):
    word_ends: tuple[NDArray[np.int64], ...] = ()  # the last token of each word, in the query and in the text


class _WordAlignment(NamedTuple):
    words: Words
    tokens: NDArray[np.int64]  # the input positions that belong to a word
    owners: NDArray[np.int64]  # the word index of each such token

    @property
    def ends(self) -> NDArray[np.int64]:
        return self.tokens[np.flatnonzero(np.diff(self.owners, append=-1))]


class TaggingTokeniser(PairTokeniser):
    """Gives each word piece its word's tag. The labeller reads the same truncated text as the ranker."""

    def __init__(self, checkpoint: Checkpoint, labeller: Labeller) -> None:
        super().__init__(checkpoint.tokenizer, checkpoint.model.config)
        self.labeller = labeller
        labeller.move_to(checkpoint.model.device)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[EncodedInput]:
        return list(self.tag_pairs(pairs))

    def tag_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[TaggedInput]:
        """Return the tokens and tags of each pair. Special tokens have tag 0."""
        alignments = [self._align_pair(*pair) for pair in pairs]
        labels = self.labeller.label_pairs([_get_pair_words(sides) for sides in alignments])
        inputs = []
        for plain, sides, pair_tags in zip(super().__call__(pairs), alignments, labels, strict=True):
            tags = np.zeros(len(plain.ids), dtype=np.int64)
            for side, word_tags in zip(sides, pair_tags, strict=True):
                tags[side.tokens] = word_tags[side.owners] + 1
            word_ends = tuple(side.ends for side in sides)
            inputs.append(TaggedInput(plain.ids, plain.text_start, plain.stop, tags, word_ends))
        return inputs

    def count_tags(self, pairs: Sequence[tuple[str, str]]) -> dict[str, int]:
        """Return the number of words with each tag."""
        labels = self.labeller.label_pairs([_get_pair_words(self._align_pair(*pair)) for pair in pairs])
        counts = Counter(self.labeller.tags[tag] for sides in labels for side in sides for tag in side)
        return dict(counts.most_common())

    def _align_pair(self, query: str, text: str) -> list[_WordAlignment]:
        return [_align_words(side) for side in self.locate_segments(query, text)]


def _get_pair_words(sides: list[_WordAlignment]) -> tuple[Words, Words]:
    return sides[0].words, sides[1].words


def _align_words(side: InputSegment) -> _WordAlignment:
    """Assign each token to the word in which it ends, since some tokens start with a space."""
    spans = np.array(side.spans, dtype=np.int64).reshape(-1, 2)
    words = list(WORD_PATTERN.finditer(side.text, side.spans[0][0], side.spans[-1][1])) if len(spans) else []
    word_indices = np.searchsorted([word.start() for word in words], spans[:, 1] - 1, side="right") - 1
    inside = np.flatnonzero(spans[:, 1] <= np.array([*(word.end() for word in words), -1])[word_indices])
    used_words, owners = np.unique(word_indices[inside], return_inverse=True)
    return _WordAlignment(tuple(words[index][0] for index in used_words), side.start + inside, owners)


@dataclass
class FeatureCheckpoint(Checkpoint):
    labeller: Labeller

    def build_tokeniser(self) -> PairTokeniser:
        return TaggingTokeniser(self, self.labeller)

    def save(self, directory: Path) -> None:
        save_labeller(self.labeller, directory / _SUBDIRECTORY)
        self.tokenizer.save_pretrained(directory)
        self.model.save_pretrained(directory, variant=TAGGED_VARIANT)


def attach_labeller(checkpoint: Checkpoint, labeller: Labeller) -> FeatureCheckpoint:
    """Return `checkpoint` with zero tag embeddings, so that it initially scores as the plain ranker."""
    model = checkpoint.model
    words = model.get_input_embeddings().weight
    zeros = words.new_zeros(len(labeller.tags) + 1, words.shape[1])
    model.tag_embeddings = nn.Embedding.from_pretrained(zeros, freeze=False, padding_idx=0)
    # This puts the labeller into the ranker's digest, and so into that of every stored score.
    model.config.labeller = {"factor": labeller.factor, "digest": labeller.compute_digest()}
    return FeatureCheckpoint(model, checkpoint.tokenizer, checkpoint.has_head, checkpoint.record, labeller)


def attach_saved_labeller(checkpoint: Checkpoint, directory: Path, name: str) -> FeatureCheckpoint:
    """Return `checkpoint` with the labeller and tag embeddings saved in `directory`."""
    if not (directory / _SUBDIRECTORY / LABELLER_FILE).is_file():
        raise InputError(
            f"{name} has a feature intervention, and cannot score without its directory {_SUBDIRECTORY}. "
            "Give a complete copy of it, as a local directory."
        )
    expected = checkpoint.model.config.labeller
    labeller = load_labeller(f"{name}/{_SUBDIRECTORY}", directory / _SUBDIRECTORY, expected["factor"])
    tagged = attach_labeller(checkpoint, labeller)
    if tagged.model.config.labeller != expected:
        raise InputError(f"{name} was trained with another labeller than the one in its directory.")
    with safe_open(directory / f"model.{TAGGED_VARIANT}.safetensors", "pt") as file:
        tagged.model.tag_embeddings.load_state_dict({"weight": file.get_tensor("tag_embeddings.weight")})
    return tagged
