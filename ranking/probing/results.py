"""The results of probing. Does not import torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranking.words.measures import IntArray, compute_percentage

LEFT, RIGHT = "left", "right"
DatasetKey = tuple[str, str]  # the task, and the path of the vocabulary's collection or "" for no filter


@dataclass
class ProbeResult:
    dev: NDArray[np.float64]  # the score, by seed and layer
    test: IntArray  # the tallies, by seed, layer, numerator or denominator, and instance
    epochs: IntArray  # by seed and layer
    settled: NDArray[np.bool_]  # whether dev had converged, by seed and layer
    sources: NDArray[np.uint32]  # test instances with equal hashes are not independent
    control_score: float = np.nan  # the score on the control task, in the chosen layer

    @property
    def best_layer(self) -> int:
        """The layer with the highest mean dev score over seeds. Layer 0 is the embeddings."""
        return int(self.dev.mean(0).argmax())

    @property
    def layer_scores(self) -> NDArray[np.float64]:
        """The mean test score of each layer."""
        return np.asarray(compute_percentage(self.test).mean(0))

    @property
    def score(self) -> float:
        return float(self.layer_scores[self.best_layer])


@dataclass
class SuiteResults:
    dataset_stats: dict[DatasetKey, dict[str, Any]]  # sizes and baselines
    probe_results: dict[tuple[str, str, str, str], ProbeResult]  # by task, vocabulary, model name and side
    fingerprints: dict[str, str]  # of the weights and the tokenizer, by the model's name
