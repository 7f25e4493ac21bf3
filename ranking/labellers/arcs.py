"""SemArcCls: a word's label is the relation of its best-scoring incoming arc, or none."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn import functional

from jobs.errors import InputError
from ranking.checkpoints import Checkpoint
from ranking.labellers.base import Labeller
from ranking.words.instances import Instance

NO_ARC = "(none)"
MAX_WORDS = 2000  # of a sentence, since every pair of its words gets a score
_WIDTH = 128


class ArcLabeller(Labeller):
    head: nn.ModuleDict
    measure = "word accuracy"

    def __init__(self, checkpoint: Checkpoint, factor: str, tags: list[str], *, first_piece: bool = False):
        super().__init__(checkpoint, factor, tags, first_piece=first_piece)
        shapes = {"child": (1, _WIDTH), "head": (1, _WIDTH), "none": (1, 1), "relation": (3, len(tags) - 1)}
        self.head = nn.ModuleDict(
            {name: nn.Linear(vectors * self.width, outputs) for name, (vectors, outputs) in shapes.items()}
        )

    @staticmethod
    def collect_tags(instances: Sequence[Instance]) -> list[str]:
        if any(len(instance.words) > MAX_WORDS for instance in instances):
            raise InputError(f"A sentence of the data for SemArcCls has over {MAX_WORDS:,} words.")
        return [NO_ARC, *sorted({label for instance in instances for _, label in instance.targets})]

    def compute_loss(self, instance: Instance, vectors: list[Tensor]) -> Tensor:
        """Return the summed loss. Any of a word's gold heads counts as correct."""
        [words] = vectors
        rows = [(*arc, self.tags.index(label) - 1) for arc, label in instance.targets]
        children, heads, relations = torch.tensor(rows, dtype=torch.long, device=words.device).view(-1, 3).T
        gold_arcs = torch.zeros(len(words), len(words), dtype=torch.bool, device=words.device)
        gold_arcs[children, heads] = True
        gold_arcs |= torch.diag(~gold_arcs.any(1))
        log_probabilities = self._score_arcs(words).log_softmax(1)
        log_likelihoods = log_probabilities.masked_fill(~gold_arcs, -torch.inf).logsumexp(1)
        scores = self._score_relations(words[children], words[heads])
        return functional.cross_entropy(scores, relations, reduction="sum") - log_likelihoods.sum()

    def predict_text(self, vectors: Tensor) -> Tensor:
        heads = self._score_arcs(vectors).argmax(1)
        relations = self._score_relations(vectors, vectors[heads]).argmax(1)
        return (relations + 1) * (heads != torch.arange(len(heads), device=heads.device))

    def compute_score(self, instances: Sequence[Instance]) -> float:
        """Return the accuracy. A tag is correct if an incoming arc has it, or if none exists for `NO_ARC`."""
        predictions, correct = self.predict_texts([instance.words for instance in instances]), []
        for instance in instances:
            gold = {(child, label) for (child, _), label in instance.targets}
            children, tags = {child for child, _ in gold}, predictions[instance.words]
            gold |= {(index, NO_ARC) for index in range(len(tags)) if index not in children}
            correct += [(index, self.tags[tag]) in gold for index, tag in enumerate(tags)]
        return 100 * fmean(correct)

    def _score_arcs(self, words: Tensor) -> Tensor:
        """Return scores by child (row) and head (column). The diagonal scores having no head."""
        scores = (self.head["child"](words) @ self.head["head"](words).T).float() * _WIDTH**-0.5
        positions = torch.arange(len(words), device=words.device)
        distance_bias = -(positions[:, None] - positions).abs().log1p()  # Most arcs are short.
        return torch.diagonal_scatter(scores + distance_bias, self.head["none"](words)[:, 0].float())

    def _score_relations(self, children: Tensor, heads: Tensor) -> Tensor:
        scores: Tensor = self.head["relation"](torch.cat([children, heads, children * heads], 1))
        return scores
