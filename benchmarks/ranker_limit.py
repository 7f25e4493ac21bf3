"""The speed limit of scoring: its arithmetic, at the rate of this machine's matrix products."""

import time
from concurrent.futures import ThreadPoolExecutor

import torch

from ranking import kernels


def count_operations(config, lengths):
    """Return the operations in the matrix products of one pass, whose last layer computes one token."""
    width, whole = config.hidden_size, config.num_hidden_layers - 1
    dense = 8 * width * width + 4 * width * config.intermediate_size
    last = 4 * config.num_attention_heads * width
    return sum(whole * n * (dense + 4 * n * width) + dense + n * last for n in lengths)


def measure_product_rate(config):
    """Return operations a second, with each core repeating one of the model's products in its cache."""
    rows, weight = torch.randn(1024, config.hidden_size), torch.randn(1536, config.hidden_size)
    dense, cores = kernels.build_frozen_dense(weight, torch.zeros(1536), False), torch.get_num_threads()

    def run_dense_layer(_):
        torch.get_num_threads()
        torch.set_num_threads(1)
        for _ in range(20):
            dense(rows)

    seconds = []
    with ThreadPoolExecutor(cores) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(run_dense_layer, range(cores)))
            seconds.append(time.perf_counter() - start)
    torch.set_num_threads(cores)
    return cores * 20 * 2 * len(rows) * weight.numel() / min(seconds)
