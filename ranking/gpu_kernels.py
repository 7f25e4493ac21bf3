"""GPU-only kernels: attention over a whole packed batch, and float32 products on tensor cores."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_AMPERE, _HOPPER = 8, 9


class SequenceBounds(NamedTuple):
    """The offsets of the inputs in a packed batch."""

    edges: Tensor  # each one's start and the last one's end, in int32
    longest: int


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor through pinned memory, since a plain copy waits for the GPU's queued work."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@cache
def _get_generation(device: torch.device) -> int:
    return torch.cuda.get_device_capability(device)[0] if device.type == "cuda" else 0


def supports_flash_attention(device: torch.device) -> bool:
    """Return whether `device` and this version of torch have FlashAttention."""
    return _get_generation(device) >= _AMPERE and hasattr(torch.ops.aten, "_flash_attention_forward")


def select_packed_attention(heads: Tensor, *, inference: bool) -> Callable[..., Tensor] | None:
    """Return a function for attention over a whole packed batch, or None if none supports `heads`.

    Its arguments are the query, key and value by token, head and width, the bounds of the queries and of the
    keys, and the dropout rate. Torch's public `varlen_attn` has neither dropout nor float32.
    """
    if not heads.is_cuda or heads.shape[-1] not in range(8, 129, 8):
        return None
    if heads.element_size() == 2 and supports_flash_attention(heads.device):
        return _attend_with_flash
    if inference and hasattr(torch.ops.aten, "_efficient_attention_forward"):
        return _attend_with_cutlass
    return None


def _attend_with_flash(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_bounds: SequenceBounds,
    key_bounds: SequenceBounds,
    dropout: float,
) -> Tensor:
    bounds = (query_bounds.edges, key_bounds.edges, query_bounds.longest, key_bounds.longest)
    outputs: list[Tensor] = torch.ops.aten._flash_attention_forward(
        query, key, value, *bounds, dropout, False, False
    )
    return outputs[0]


def _attend_with_cutlass(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_bounds: SequenceBounds,
    key_bounds: SequenceBounds,
    dropout: float,
) -> Tensor:
    bounds = (query_bounds.edges, key_bounds.edges, query_bounds.longest, key_bounds.longest)
    outputs: list[Tensor] = torch.ops.aten._efficient_attention_forward(
        query[None], key[None], value[None], None, *bounds, dropout, 0
    )
    return outputs[0][0]


def supports_split_dense(weight: Tensor) -> bool:
    """Return whether `build_split_dense` is faster for `weight`. On most other GPUs it is not."""
    exact = weight.dtype == torch.float32 and not torch.is_autocast_enabled("cuda")
    return exact and _get_generation(weight.device) == _HOPPER


def build_split_dense(weight: Tensor, bias: Tensor, gelu: bool) -> Callable[[Tensor], Tensor]:
    """Return a float32 dense layer that sums three products of high and low float16 parts.

    The fourth, of the two low parts, is below float32's rounding (Ootomo and Yokota, 2022).
    """
    # A power of two rounds nothing, and lifts the low parts clear of float16's smallest numbers.
    scale = 2.0 ** (14 - math.frexp(weight.abs().max().item())[1])
    high = (weight.detach() * scale).half()
    low = (weight.detach() * scale - high).half()
    joined = torch.cat([high, low, high], 1).T

    def apply_dense(rows: Tensor) -> Tensor:
        # The small terms come first, or the running sum would lose their last bits.
        parts = rows.new_empty((len(rows), 3, rows.shape[1]), dtype=torch.float16)
        parts[:, 1:] = rows[:, None]
        torch.sub(rows, parts[:, 1], out=parts[:, 0])
        output = torch.add(bias, torch.mm(parts.flatten(1), joined, torch.float32), alpha=1 / scale)
        return functional.gelu(output) if gelu else output

    return apply_dense
