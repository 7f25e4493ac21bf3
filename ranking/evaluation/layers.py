"""How well each layer of a frozen model can rank (Fan and others, 2021, Figure 1)."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import RidgeCV
from torch import Tensor

from jobs.progress import Progress
from ranking.data.topics import LabelledTopic
from ranking.evaluation.reranking import iter_pairs, measure_queries, sort_candidates
from ranking.inputs import EncodedInput
from ranking.scoring import Ranker


def measure_layers(
    ranker: Ranker, measure: str, splits: Sequence[Sequence[LabelledTopic]], progress: Progress
) -> Iterator[list[dict[str, float]]]:
    """Fit a linear head to each layer's [CLS] on `splits[0]`. Yield each other split's values by layer."""
    heads = _fit_heads(ranker, splits[0], progress)
    for topics in splits[1:]:
        scores = _compute_layer_outputs(ranker, topics, progress, heads).T.tolist()
        yield [measure_queries(measure, topics, sort_candidates(topics, layer)) for layer in scores]


def _fit_heads(ranker: Ranker, topics: Sequence[LabelledTopic], progress: Progress) -> Tensor:
    """Fit ridge regression on differences within each query, since only those decide its order."""
    vectors = _compute_layer_outputs(ranker, topics, progress)
    labels = np.array([candidate.label for topic in topics for candidate in topic.candidates], dtype=float)
    ends = np.cumsum([len(topic.candidates) for topic in topics])
    for column in (vectors, labels):
        for part in np.split(column, ends[:-1]):
            part -= part.sum(0) / max(1, len(part))
    heads = []
    for layer in vectors.transpose(1, 0, 2):
        deviations = layer.std(0, dtype=float) + 1e-9
        heads.append(RidgeCV(np.logspace(0, 5, 11)).fit(layer / deviations, labels).coef_ / deviations)
    return torch.tensor(np.array(heads), dtype=torch.float32, device=ranker.device)


def _compute_layer_outputs(
    ranker: Ranker, topics: Sequence[LabelledTopic], progress: Progress, heads: Tensor | None = None
) -> NDArray[np.float32]:
    """Return each pair's [CLS] vector in each layer or, given `heads`, its score there."""

    def compute_batch(inputs: list[EncodedInput]) -> Tensor:
        batch = ranker.pack_inputs(inputs)
        _, *layers = (states[batch.starts].float() for states in ranker.encoder.states(batch))
        vectors = torch.stack(layers, 1)
        return vectors if heads is None else (vectors * heads).sum(2)

    total, rows = sum(len(topic.candidates) for topic in topics), []
    for _, row in ranker.runner.compute_all(compute_batch, ranker.tokenise_windows(iter_pairs(topics))):
        rows.append(row.numpy())
        progress("Reading the layers", len(rows), total)
    return np.stack(rows)
