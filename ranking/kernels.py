"""Dense layers, dropout and attention, in the fastest implementation for each device and precision."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ranking import gpu_kernels

Dense = Callable[[Tensor], Tensor]
DenseFactory = Callable[[Tensor, Tensor, bool], Dense]  # of a weight, a bias, and whether GELU follows

# oneDNN and torch each keep the code for 1,024 shapes. Ours differ from batch to batch, and those long-lived
# entries pin freed memory, so a process would grow by gigabytes. Both read their setting on first use.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
os.environ.setdefault("LRU_CACHE_CAPACITY", "32")

_MIN_ONEDNN_TOKENS = 224  # from this length, two oneDNN calls for each head are faster


@cache
def has_onednn() -> bool:
    """Return whether oneDNN is available, on a processor with AVX."""
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


@cache
def is_onednn_faster() -> bool:
    """Return whether oneDNN beats torch's MKL, which leaves AMD's AVX-512 idle but wins on AVX2."""
    available = has_onednn() and _has_operators("mkldnn", "_linear_pointwise", "_reorder_linear_weight")
    return available and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _has_operators(namespace: str, *names: str) -> bool:
    """Return whether this version of torch has these private operators. Each has a public fallback."""
    return all(hasattr(getattr(torch.ops, namespace), name) for name in names)


def get_int8_weight_limit() -> int:
    """Return the largest int8 weight. Without VNNI, sums of two products overflow 16 bits at 127."""
    return 127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63


def _should_use_onednn(weight: Tensor) -> bool:
    exact = weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return weight.is_cpu and exact and is_onednn_faster()


def apply_onednn_linear(
    rows: Tensor, weight: Tensor, bias: Tensor | None = None, *, gelu: bool = False
) -> Tensor:
    """Return `rows @ weight.T + bias`, computed by oneDNN."""
    post_op, variant = ("gelu", "none") if gelu else ("none", "")
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, post_op, [], variant)
    return result


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        context.save_for_backward(rows, weight)
        return apply_onednn_linear(rows, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        rows, weight = context.saved_tensors
        gradient = gradients[0].contiguous()
        # oneDNN copies its first argument to transpose it, so that should be the narrower one.
        if gradient.shape[1] <= rows.shape[1]:
            weight_gradient = apply_onednn_linear(gradient.T, rows.contiguous().T)
        else:
            weight_gradient = apply_onednn_linear(rows.T, gradient.T).T
        bias_gradient = [gradient.sum(0)] if len(context.needs_input_grad) == 3 else []
        return apply_onednn_linear(gradient, weight.T), weight_gradient, *bias_gradient


def build_trainable_dense(weight: Tensor, bias: Tensor, gelu: bool) -> Dense:
    """Return a dense layer that supports autograd."""
    linear: Any = _OneDnnLinear.apply if _should_use_onednn(weight) else functional.linear

    def apply_dense(rows: Tensor) -> Tensor:
        result: Tensor = linear(rows, weight, bias)
        return functional.gelu(result) if gelu else result

    return apply_dense


def build_frozen_dense(weight: Tensor, bias: Tensor, gelu: bool) -> Dense:
    """Return a dense layer for inference, with its weights prepacked where that is faster."""
    if gpu_kernels.supports_split_dense(weight):
        return gpu_kernels.build_split_dense(weight, bias, gelu)
    if not _should_use_onednn(weight):
        return build_trainable_dense(weight, bias, gelu)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 512)
    return partial(apply_onednn_linear, weight=packed, bias=bias.detach(), gelu=gelu)


def build_int8_dense(weight: Tensor, bias: Tensor, gelu: bool) -> Dense:
    """Return an int8 layer with a scale per token and per output, so no score depends on its batch."""
    weight_scales = weight.abs().amax(1).clamp(min=1e-12) / get_int8_weight_limit()
    multiply = _build_int8_product((weight / weight_scales[:, None]).round(), weight_scales)
    zero_point = torch.tensor(128.5)

    def apply_dense(rows: Tensor) -> Tensor:
        row_scales = rows.abs().amax(1, keepdim=True).clamp_(min=1e-12).div_(127)
        result = multiply(torch.addcmul(zero_point, rows, row_scales.reciprocal()).to(torch.uint8))
        torch.addcmul(bias, result, row_scales, out=result)
        return functional.gelu(result) if gelu else result

    return apply_dense


def _build_int8_product(integers: Tensor, scales: Tensor) -> Dense:
    """Return a function from uint8 rows, whose zero is 128, to `(rows - 128) @ integers.T * scales`."""
    if not _has_operators("onednn", "qlinear_prepack", "qlinear_pointwise"):
        return lambda rows: functional.linear(rows.float() - 128, integers) * scales
    packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
    zeros = torch.zeros(len(integers), dtype=torch.long)
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


def apply_dropout(values: Tensor, source: nn.Dropout) -> Tensor:
    """Apply `source`. On a CPU the mask comes from NumPy's raw bits, several times faster than torch's."""
    if not (source.training and source.p):
        return values
    if not values.is_cpu:
        return functional.dropout(values, source.p)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(values.numel() // 4 + 1)
    keep_mask = bits.view(np.uint16)[: values.numel()] >= round(source.p * 2**16)
    scales = torch.from_numpy(keep_mask.view(np.uint8)).to(values.dtype).div_(1 - source.p)
    return values * scales.view(values.shape)


def compute_attention(query: Tensor, key: Tensor, value: Tensor, dropout: nn.Dropout) -> Tensor:
    """Map tensors of (input, head, token, width) to their attention, as (input, token, head, width)."""
    rate, scale = dropout.p if dropout.training else 0.0, query.shape[-1] ** -0.5
    if query.shape[2] >= _MIN_ONEDNN_TOKENS and _should_use_onednn(query):
        multiply: Any = _OneDnnLinear.apply if query.requires_grad else apply_onednn_linear
        parts = [part.contiguous().flatten(0, 1) for part in (query * scale, key, value.mT)]
        heads = [
            multiply(apply_dropout(multiply(q, k).softmax(-1), dropout), v)
            for q, k, v in zip(*parts, strict=True)
        ]
        result = torch.stack(heads).view(query.shape)
    elif rate and query.is_cpu:
        result = apply_dropout((query * scale @ key.mT).softmax(-1), dropout) @ value
    else:
        result = functional.scaled_dot_product_attention(query, key, value, dropout_p=rate)
    return result.transpose(1, 2)
