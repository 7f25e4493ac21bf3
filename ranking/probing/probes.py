"""The probes: linear or MLP classifiers for a group of layers, and cosine thresholds."""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from ranking import kernels
from ranking.probing.cache import Arrays, VectorFile
from ranking.probing.datasets import ProbeDataset
from ranking.words.instances import NO, YES
from ranking.words.measures import compute_percentage


class Probe:
    """The probes of several layers. Features and logits have shape (layers, targets, width).

    Gradients are written out because `torch.autograd.grad` took more CPU time in `ProbeTrainer`:
    17% on POS, 51% on PS-role and 0% on SynArcPred (linear probes, 7 layers of width 384, one EPYC core).
    """

    def __init__(self, widths: list[int], seed: int, device: torch.device, layer_count: int = 1) -> None:
        """`widths` runs from the features to the labels. Each layer's probe starts with the same weights."""
        rng = torch.Generator().manual_seed(seed)
        self._shapes = [shape for left, right in pairwise(widths) for shape in ((right, left), (1, right))]
        scales = [left**-0.5 for left in widths[:-1] for _ in range(2)]
        initial_values = [
            (2 * torch.rand(shape, generator=rng).flatten() - 1) * scale
            for shape, scale in zip(self._shapes, scales, strict=True)
        ]
        # One row for each layer, so that Adam's step is one call.
        self.values = torch.cat(initial_values).to(device).repeat(layer_count, 1)
        self.gradient, self.first_moment, self.second_moment = self.values.new_zeros(3, *self.values.shape)
        self.steps = torch.zeros((), device=device)
        self._layers, self._gradients = map(self._split_parameters, (self.values, self.gradient))

    def _split_parameters(self, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = rows.split([torch.Size(shape).numel() for shape in self._shapes], 1)
        shaped = [part.unflatten(1, shape) for part, shape in zip(parts, self._shapes, strict=True)]
        return list(zip(shaped[::2], shaped[1::2], strict=True))

    def forward(self, features: Tensor) -> list[Tensor]:
        """Return the input of each linear layer, followed by the logits."""
        values = [features]
        for weight, bias in self._layers:
            values.append(_multiply_layers(values[-1].relu_() if values[1:] else features, weight).add_(bias))
        return values

    def backward(self, features: Tensor, labels: Tensor, weights: Tensor) -> None:
        """Set the cross-entropy gradient, given one-hot `labels` and a column of loss `weights`."""
        *inputs, logits = self.forward(features)
        error = logits.softmax(2).sub_(labels).mul_(weights)
        for depth in reversed(range(len(inputs))):
            weight_gradient, bias_gradient = self._gradients[depth]
            weight_gradient.copy_(_multiply_layers(error.mT, inputs[depth].mT))
            torch.sum(error, 1, keepdim=True, out=bias_gradient)
            if depth:
                error = _multiply_layers(error, self._layers[depth][0].mT).mul_(inputs[depth] > 0)


def apply_adam_step(probes: list[Probe], learning_rate: float) -> None:
    """Update `probes` from their gradients in one fused call."""
    adam(
        [probe.values for probe in probes],
        [probe.gradient for probe in probes],
        [probe.first_moment for probe in probes],
        [probe.second_moment for probe in probes],
        [],
        [probe.steps for probe in probes],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=learning_rate,
        weight_decay=0.0,
        eps=1e-8,
        maximize=False,
    )


def _multiply_layers(rows: Tensor, weight: Tensor) -> Tensor:
    """Return `rows @ weight.mT` for each layer."""
    if len(rows) > 1:
        return rows @ weight.mT
    # With few labels, the time goes to reading memory, and the plain product starts sooner.
    use_onednn = rows.is_cpu and kernels.is_onednn_faster() and min(rows.shape[1], weight.shape[1]) > 4
    return (kernels.apply_onednn_linear(rows[0], weight[0]) if use_onednn else rows[0] @ weight[0].T)[None]


Floats = NDArray[np.float32]


def fit_cosine_probes(dataset: ProbeDataset, vectors: dict[str, VectorFile]) -> Arrays:
    """Fit a cosine threshold on dev for each layer, and return what `train_probes` would."""
    yes, no = dataset.labels.index(YES), dataset.labels.index(NO)
    cosines = {name: _compute_cosines(vectors[name], split.rows) for name, split in dataset.splits.items()}
    thresholds = np.array(
        [[find_best_threshold(row, dataset.splits["dev"].gold == yes)] for row in cosines["dev"]]
    )
    predicted = {name: np.where(values > thresholds, yes, no) for name, values in cosines.items()}
    dev = compute_percentage(dataset.compute_tallies("dev", predicted["dev"]))
    test = dataset.compute_tallies("test", predicted["test"])
    return {"dev": dev, "test": test, "epochs": np.zeros(len(dev), int), "settled": np.ones(len(dev), bool)}


def find_best_threshold(values: Floats, same: NDArray[np.bool_]) -> float:
    """Return the most accurate threshold, midway between two adjacent values."""
    distinct_values, indices = np.unique(values.astype(float), return_inverse=True)
    gains = np.cumsum([0, *np.bincount(indices, np.where(same, -1, 1))])
    return float([-np.inf, *(distinct_values[:-1] + distinct_values[1:]) / 2, np.inf][gains.argmax()])


def _compute_cosines(vectors: VectorFile, rows: NDArray[np.int64]) -> Floats:
    cosines = []
    for start in range(0, len(rows), 256):
        pairs = vectors.array[rows[start : start + 256]].astype(np.float32)
        pairs /= np.linalg.norm(pairs, axis=-1, keepdims=True) + 1e-12
        cosines.append((pairs[:, 0] * pairs[:, 1]).sum(-1))
        vectors.release_pages()
    return np.concatenate(cosines).T
