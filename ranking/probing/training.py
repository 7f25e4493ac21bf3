"""Train the probes of all layers together, so that each batch is read once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ranking.batches import create_thread_pool
from ranking.gpu_kernels import copy_to_device
from ranking.probing.cache import Arrays, VectorFile
from ranking.probing.config import ProbeConfig
from ranking.probing.datasets import ProbeDataset
from ranking.probing.probes import Probe, apply_adam_step
from ranking.words.measures import IntArray, compute_percentage

_PREDICTION_BATCH = 1024  # targets


class FeatureReader:
    """Gathers features from a split's vectors, which a GPU keeps in its own memory if they fit."""

    def __init__(self, vectors: VectorFile, device: torch.device) -> None:
        self._vectors, self._device, self._stored = vectors, device, torch.from_numpy(vectors.array)
        if device.type == "cuda" and self._stored.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
            self._stored = self._stored.to(device)
            vectors.release_pages()

    def upload_rows(self, rows: IntArray) -> Tensor:
        """Return the row indices of targets in the form that `read_features` takes."""
        return copy_to_device(torch.from_numpy(rows * self._stored.shape[1]), self._stored.device)

    def read_features(self, rows: Tensor, groups: Sequence["_LayerGroup"]) -> Iterator[Tensor]:
        """Yield each group's features: a target's vector, or its two vectors and their product."""
        table, width = self._stored.flatten(0, 1), self._stored.shape[2]
        for group in groups:
            indices = rows.ravel() + group.layers.to(rows.device)
            vectors = table.index_select(0, indices.ravel()).to(self._device).view(-1, *rows.shape, width)
            if rows.shape[1] == 1:
                yield vectors[:, :, 0].float()
            else:
                joined = torch.empty(len(vectors), len(rows), 3, width, device=self._device)
                joined[:, :, :2] = vectors
                torch.mul(joined[:, :, 0], joined[:, :, 1], out=joined[:, :, 2])
                yield joined.flatten(2)
        if self._stored.is_cpu:
            self._vectors.release_pages()


@dataclass
class _EarlyStopping:
    """The progress on dev of one layer's probe."""

    score: float = -1  # the highest
    loss: float = np.inf  # the lowest
    epochs: int = 0
    stale_epochs: int = 0  # since either improved
    best_epoch: int = 0

    def record_epoch(self, score: float, loss: float) -> bool:
        """Return whether `score` is the highest so far."""
        is_best = score > self.score
        # An F1 can stay at 0 for some epochs while the probe learns, so the loss counts too.
        self.stale_epochs = 0 if is_best or loss < self.loss else self.stale_epochs + 1
        self.epochs += 1
        if is_best:
            self.score, self.best_epoch = score, self.epochs
        self.loss = min(loss, self.loss)
        return is_best


class _LayerGroup:
    """Layers whose probes share each kernel. One that has stopped early is no longer recorded."""

    def __init__(self, layers: Sequence[int], probe: Probe) -> None:
        self.layers = torch.tensor(layers, device=probe.values.device)[:, None]
        self.probe, self.best_values = probe, probe.values.clone()
        self.early_stopping_states = [_EarlyStopping() for _ in layers]


class ProbeTrainer:
    def __init__(
        self, dataset: ProbeDataset, vectors: dict[str, VectorFile], config: ProbeConfig, device: torch.device
    ) -> None:
        self._dataset, self._config, self._device = dataset, config, device
        self._readers = {name: FeatureReader(split, device) for name, split in vectors.items()}
        self._train = dataset.splits["train"]
        self._class_count = int(self._train.gold.max()) + 1
        self._width = vectors["train"].array.shape[2] * (1 if self._train.rows.shape[1] == 1 else 3)

    def train_probes(
        self, seed: int, layers: Sequence[int], on_epoch: Callable[[int], None] = lambda epoch: None
    ) -> Arrays:
        """Return each layer's dev score, test tallies, epoch count, and whether dev had converged."""
        patience, on_cpu = self._config.patience, self._device.type == "cpu"
        widths = [self._width, *filter(None, [self._config.hidden]), self._class_count]
        # One layer's batch fits a CPU core's cache. A GPU is limited by the number of kernel launches.
        groups = active = [
            _LayerGroup(group, Probe(widths, seed, self._device, len(group)))
            for group in ([[layer] for layer in layers] if on_cpu else [layers])
        ]
        rng, thread_count = np.random.default_rng(seed), torch.get_num_threads() if on_cpu else 1
        with create_thread_pool(thread_count) as pool:
            for epoch in range(self._config.epochs):
                on_epoch(epoch)
                order = rng.permutation(len(self._train.sentence_offsets) - 1)
                shares = [active[start::thread_count] for start in range(min(thread_count, len(active)))]
                list(pool.map(partial(self._run_epoch, self._prepare_batches(order)), shares))
                active = [
                    group
                    for group in active
                    if min(s.stale_epochs for s in group.early_stopping_states) < patience
                ]
                if not active:
                    break
        for group in groups:
            group.probe.values.copy_(group.best_values)
        early_stopping_states = [stopping for group in groups for stopping in group.early_stopping_states]
        tallies = [
            self._dataset.compute_tallies("test", labels) for labels, _ in self._predict("test", groups)
        ]
        epochs = np.array([stopping.epochs for stopping in early_stopping_states])
        return {
            "dev": np.array([stopping.score for stopping in early_stopping_states]),
            "test": np.concatenate(tallies),
            "epochs": epochs,
            "settled": epochs - [stopping.best_epoch for stopping in early_stopping_states] >= patience,
        }

    def _prepare_batches(self, order: IntArray) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Return the rows, labels and loss weights of each batch of the sentences in `order`."""
        sentences, batch_size = self._train.sentence_offsets, self._config.batch
        lengths = np.diff(sentences)[order]
        ends = lengths.cumsum()
        shuffled = np.arange(ends[-1]) + np.repeat(sentences[order] - (ends - lengths), lengths)
        batch_targets, weights = [], []
        for start, end in pairwise([*(ends - lengths)[::batch_size].tolist(), len(shuffled)]):
            # oneDNN compiles code for each shape, so sizes are rounded up with rows that have no weight.
            count = end - start
            size = count + -count % (1 << max(0, count.bit_length() - 4))
            batch_targets.append(np.resize(shuffled[start:end], size))
            weights.append((np.arange(size) < count) / np.float32(count))
        targets, sizes = np.concatenate(batch_targets), [len(batch) for batch in batch_targets]
        columns = (
            self._readers["train"].upload_rows(self._train.rows[targets]),
            copy_to_device(torch.from_numpy(self._train.gold[targets]), self._device),
            copy_to_device(torch.from_numpy(np.concatenate(weights)[:, None]), self._device),
        )
        return list(zip(*(column.split(sizes) for column in columns), strict=True))

    @torch.no_grad()
    def _run_epoch(self, batches: list[tuple[Tensor, Tensor, Tensor]], groups: list[_LayerGroup]) -> None:
        one_hot = torch.eye(self._class_count, device=self._device)
        for rows, labels, weights in batches:
            one_hot_labels = one_hot.index_select(0, labels)
            group_features = self._readers["train"].read_features(rows, groups)
            for group, features in zip(groups, group_features, strict=True):
                group.probe.backward(features, one_hot_labels, weights)
            apply_adam_step([group.probe for group in groups], self._config.rate)
        for group, (predicted, losses) in zip(groups, self._predict("dev", groups), strict=True):
            scores = compute_percentage(self._dataset.compute_tallies("dev", predicted)).tolist()
            for index, stopping in enumerate(group.early_stopping_states):
                is_active = stopping.stale_epochs < self._config.patience
                if is_active and stopping.record_epoch(scores[index], losses[index]):
                    group.best_values[index] = group.probe.values[index]

    def _predict(self, name: str, groups: list[_LayerGroup]) -> list[tuple[IntArray, list[float]]]:
        """Return each group's labels for a split, and its losses on the labels that training has."""
        split, reader = self._dataset.splits[name], self._readers[name]
        gold = torch.from_numpy(np.where(split.gold < self._class_count, split.gold, -100)).to(self._device)
        labels = [gold.new_empty((len(group.layers), len(gold))) for group in groups]
        losses = [gold.new_zeros(len(group.layers), dtype=torch.float64) for group in groups]
        rows = reader.upload_rows(split.rows)
        for start in range(0, len(gold), _PREDICTION_BATCH):
            span = slice(start, start + _PREDICTION_BATCH)
            for index, features in enumerate(reader.read_features(rows[span], groups)):
                logits = groups[index].probe.forward(features)[-1]
                labels[index][:, span] = logits.argmax(2)
                expected = gold[span].repeat(len(logits))
                target_losses = functional.cross_entropy(logits.flatten(0, 1), expected, reduction="none")
                losses[index] += target_losses.view(len(logits), -1).sum(1)
        return [(ids.cpu().numpy(), loss.tolist()) for ids, loss in zip(labels, losses, strict=True)]
