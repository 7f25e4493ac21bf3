"""Runs a transformer on packed (concatenated) inputs, so that no work is done on padding."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from jobs.errors import InputError
from ranking import gpu_kernels, kernels
from ranking.gpu_kernels import SequenceBounds, copy_to_device
from ranking.inputs import EncodedInput

_PADDING_OFFSET_MODELS = {"roberta", "xlm-roberta", "camembert"}  # these count positions from the padding id
_BERT_ARCHITECTURES = {"bert", "electra", *_PADDING_OFFSET_MODELS}


class PackedBatch:
    """A batch as one row of tokens. Neighbours of equal length share a call to attention."""

    def __init__(self, inputs: Sequence[EncodedInput], device: torch.device, *, segments: bool) -> None:
        self.lengths = [len(encoded.ids) for encoded in inputs]
        self.groups = [(len(list(group)), length) for length, group in groupby(self.lengths)]
        edges = np.cumsum([0, *self.lengths])
        columns = np.empty((3, edges[-1]), np.int64)
        np.concatenate([encoded.ids for encoded in inputs], out=columns[0])
        np.subtract(np.arange(edges[-1]), np.repeat(edges[:-1], self.lengths), out=columns[1])
        columns[2] = columns[1] >= np.repeat([encoded.text_start for encoded in inputs], self.lengths)
        self.columns = copy_to_device(torch.from_numpy(columns), device)
        self.ids, self.positions, types = self.columns
        self.types = types if segments else None
        self.bounds = SequenceBounds(copy_to_device(torch.from_numpy(edges).int(), device), max(self.lengths))
        self.starts = self.bounds.edges[:-1]
        tags = [encoded.tags for encoded in inputs if encoded.tags is not None]
        self.tags = copy_to_device(torch.from_numpy(np.concatenate(tags)), device) if tags else None

    def to_padded(self, pad_id: int) -> dict[str, Tensor]:
        """Return the keyword arguments of a Hugging Face model."""
        columns = {"input_ids": (self.ids, pad_id), "attention_mask": (torch.ones_like(self.ids), 0)}
        if self.types is not None:
            columns["token_type_ids"] = (self.types, 0)
        return {
            name: pad_sequence(list(row.split(self.lengths)), batch_first=True, padding_value=pad_value)
            for name, (row, pad_value) in columns.items()
        }


def has_bert_architecture(config: Any) -> bool:
    """Return whether the packed forward pass supports a model with this `config`."""
    return (
        config.model_type in _BERT_ARCHITECTURES
        and config.hidden_act == "gelu"
        and not getattr(config, "is_decoder", False)
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
    )


class _EncoderLayer:
    def __init__(self, source: Any, build_dense: kernels.DenseFactory) -> None:
        self.source, attention = source, source.attention.self
        parts = [attention.query, attention.key, attention.value]
        weight, bias = torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts])
        self.query_key_value = build_dense(weight, bias, False)
        self.attention_output, self.intermediate, self.output = (
            build_dense(module.dense.weight, module.dense.bias, module is source.intermediate)
            for module in (source.attention.output, source.intermediate, source.output)
        )

    def __call__(self, states: Tensor, batch: PackedBatch, *, first_only: bool) -> Tensor:
        inference = not (self.source.training or torch.is_grad_enabled())
        if first_only and inference and states.is_cpu and states.dtype == torch.float32:
            attended = self._attend_from_first(states, batch)
        else:
            attended = self._attend(self.query_key_value(states), batch, first_only, inference)
        if first_only:
            states = states.index_select(0, batch.starts)
        attention_output, layer_output = self.source.attention.output, self.source.output
        update = kernels.apply_dropout(self.attention_output(attended), attention_output.dropout)
        states = attention_output.LayerNorm(states + update)
        update = kernels.apply_dropout(self.output(self.intermediate(states)), layer_output.dropout)
        output: Tensor = layer_output.LayerNorm(states + update)
        return output

    def _attend(self, projected: Tensor, batch: PackedBatch, first_only: bool, inference: bool) -> Tensor:
        attention = self.source.attention.self
        projected = projected.view(len(projected), 3, attention.num_attention_heads, -1)
        if attend := gpu_kernels.select_packed_attention(projected, inference=inference):
            (query, key, value), query_bounds = projected.unbind(1), batch.bounds
            if first_only:
                query = query.index_select(0, batch.starts)
                edges = torch.arange(len(query) + 1, dtype=torch.int32, device=query.device)
                query_bounds = SequenceBounds(edges, 1)
            dropout_rate = attention.dropout.p if attention.dropout.training else 0.0
            return attend(query, key, value, query_bounds, batch.bounds, dropout_rate).flatten(1)
        blocks = projected.split([count * length for count, length in batch.groups])
        results = []
        for (count, length), block in zip(batch.groups, blocks, strict=True):
            query, key, value = block.unflatten(0, (count, length)).permute(2, 0, 3, 1, 4)
            if first_only:
                query = query[:, :, :1]
            attended = kernels.compute_attention(query, key, value, attention.dropout)
            results.append(attended.reshape(-1, attention.all_head_size))
        return torch.cat(results) if len(results) > 1 else results[0]

    def _attend_from_first(self, states: Tensor, batch: PackedBatch) -> Tensor:
        """With one query, no token needs a key or a value: those weights can go to the query and the sum.

        The keys' bias adds the same to every score, so the softmax drops it.
        """
        attention = self.source.attention.self
        shape = (attention.num_attention_heads, attention.attention_head_size, -1)
        query = attention.query(states[batch.starts]).view(-1, *shape[:2]) * shape[1] ** -0.5
        key_queries = torch.einsum("bhd,hdw->bhw", query, attention.key.weight.view(shape))
        blocks = states.split([count * length for count, length in batch.groups])
        group_sizes, sums = [count for count, _ in batch.groups], []
        for key_query, block in zip(key_queries.split(group_sizes), blocks, strict=True):
            tokens = block.view(len(key_query), -1, block.shape[1])
            sums.append((key_query @ tokens.mT).softmax(-1) @ tokens)
        values = torch.einsum("bhw,hdw->bhd", torch.cat(sums), attention.value.weight.view(shape))
        result: Tensor = values.flatten(1) + attention.value.bias
        return result


class Encoder:
    """A forward pass over a Hugging Face model's own weights. Build a new one after they change.

    A model without BERT's architecture runs its own code, on padded batches.
    """

    def __init__(self, model: Any, build_dense: kernels.DenseFactory = kernels.build_frozen_dense) -> None:
        self.model, self.base = model, model.base_model
        self.is_packed = has_bert_architecture(model.config)
        self.can_batch = self.is_packed or model.config.pad_token_id is not None
        layers = self.base.encoder.layer if self.is_packed else []
        self._layers = [_EncoderLayer(layer, build_dense) for layer in layers]

    def states(self, batch: PackedBatch, *, first_only: bool = False) -> Iterator[Tensor]:
        """Yield each layer's token vectors, from the embeddings up.

        With `first_only`, the last layer has just the first token of each input.
        """
        if not self.is_packed:
            padded = self._pad_batch(batch)
            *lower, last = self.base(**padded, output_hidden_states=True).hidden_states
            is_token = padded["attention_mask"].bool()
            yield from (layer[is_token] for layer in lower)
            yield last[:, 0] if first_only else last[is_token]
            return
        states = self._embed_tokens(batch)
        yield states
        for layer in self._layers:
            states = layer(states, batch, first_only=first_only and layer is self._layers[-1])
            yield states

    def compute_logits(self, batch: PackedBatch) -> Tensor:
        """Return one logit for each input. With two classes, it is the log odds of the second."""
        if not self.is_packed:
            return _compute_log_odds(self.model(**self._pad_batch(batch)).logits.float())
        for states in self.states(batch, first_only=True):
            cls_vectors = states
        return self.apply_head(cls_vectors)

    def apply_head(self, cls_vectors: Tensor) -> Tensor:
        """Return the logits of a BERT-like model, given each input's last-layer [CLS] vector."""
        with torch.autocast(cls_vectors.device.type, enabled=False):
            return _compute_log_odds(self._classify(cls_vectors.float()[:, None]))

    def _pad_batch(self, batch: PackedBatch) -> dict[str, Tensor]:
        return batch.to_padded(self.model.config.pad_token_id or 0)

    def _embed_tokens(self, batch: PackedBatch) -> Tensor:
        config, positions = self.model.config, batch.positions
        if config.model_type in _PADDING_OFFSET_MODELS:
            is_token = (batch.ids != config.pad_token_id).long()
            token_counts = is_token.cumsum(0)
            input_starts = torch.arange(len(is_token), device=is_token.device) - positions
            input_offsets = (token_counts - is_token)[input_starts]
            positions = (token_counts - input_offsets) * is_token + config.pad_token_id
        types = torch.zeros_like(batch.ids) if batch.types is None else batch.types
        ids = {"token_type_ids": types[None], "position_ids": positions[None]}
        states: Tensor = self.base.embeddings(inputs_embeds=self._embed_words(batch)[None], **ids)[0]
        return self.base.embeddings_project(states) if hasattr(self.base, "embeddings_project") else states

    def _embed_words(self, batch: PackedBatch) -> Tensor:
        words: Tensor = self.base.embeddings.word_embeddings(batch.ids)
        if not hasattr(self.model, "tag_embeddings"):
            return words
        if batch.tags is None:
            raise InputError("A ranker with a feature intervention reads only pairs that its labeller tags.")
        tags: Tensor = self.model.tag_embeddings(batch.tags)
        return words + tags.to(words.dtype)

    def _classify(self, cls_vectors: Tensor) -> Tensor:
        if self.model.config.model_type == "bert":
            cls_vectors = self.model.dropout(self.base.pooler(cls_vectors))
        logits: Tensor = self.model.classifier(cls_vectors)
        return logits


def _compute_log_odds(logits: Tensor) -> Tensor:
    return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]
