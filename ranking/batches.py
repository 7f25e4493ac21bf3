"""Batching by token count, with each batch computed while the next inputs are tokenised."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from jobs.errors import InputError
from ranking.inputs import EncodedInput

_Batches = list[tuple[list[int], Callable[[], Tensor]]]  # row indices, and a function that waits for results
_Window = tuple[list[EncodedInput], _Batches]


def get_default_device() -> torch.device:
    """Return the GPU if there is one, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def batch_by_tokens(lengths: Sequence[int], budget: float) -> Iterator[list[int]]:
    """Yield each batch's row indices, longest first: at most `budget` tokens, or else one input."""
    batch: list[int] = []
    tokens = 0
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if batch and tokens + lengths[row] > budget:
            yield batch
            batch, tokens = [], 0
        batch.append(row)
        tokens += lengths[row]
    if batch:
        yield batch


class BatchRunner:
    def __init__(self, device: torch.device, *, unbatched: bool = False) -> None:
        on_gpu = device.type == "cuda"
        # A CPU is fastest on what fits its cache, and a GPU on as much as it can hold.
        self.token_budget = 1 if unbatched else 65536 if on_gpu else 1024
        self.window_size = 2048 if on_gpu else 32 * torch.get_num_threads()
        self._thread_count = 2 if on_gpu else torch.get_num_threads()

    def compute_all(
        self,
        compute: Callable[[list[EncodedInput]], Tensor],
        windows: Iterable[list[EncodedInput]],
        size: Callable[[EncodedInput], int] | None = None,
    ) -> Iterator[tuple[EncodedInput, Tensor]]:
        """Yield each input with its row of `compute`, in order. Two windows are held at a time.

        With `size`, each input has that many rows.
        """
        pending: deque[_Window] = deque()
        with create_thread_pool(self._thread_count) as pool:
            for inputs in windows:
                lengths = [len(encoded.ids) for encoded in inputs]
                batches: _Batches = []
                # A small window gets smaller batches, so that all threads finish together.
                fine_budget = max(256, sum(lengths) // (4 * self._thread_count))
                for rows in batch_by_tokens(lengths, min(self.token_budget, fine_budget)):
                    task = partial(self._compute_with_oom_retry, compute, [inputs[row] for row in rows])
                    batches.append((rows, pool.submit(task).result))
                pending.append((inputs, batches))
                if len(pending) > 1:
                    yield from _restore_order(*pending.popleft(), size)
            if pending:
                yield from _restore_order(*pending.popleft(), size)

    def _compute_with_oom_retry(
        self, compute: Callable[[list[EncodedInput]], Tensor], inputs: list[EncodedInput]
    ) -> Tensor:
        try:
            with torch.inference_mode():
                return compute(inputs).cpu()
        except torch.OutOfMemoryError:
            if len(inputs) == 1:
                raise InputError("The device lacks the memory for even one input to this model.") from None
        # Outside the handler, the exception no longer holds the failed batch's tensors.
        self.token_budget = min(self.token_budget, sum(len(encoded.ids) for encoded in inputs) // 2)
        halves = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
        return torch.cat([self._compute_with_oom_retry(compute, half) for half in halves])


def _restore_order(
    inputs: list[EncodedInput], batches: _Batches, size: Callable[[EncodedInput], int] | None
) -> Iterator[tuple[EncodedInput, Tensor]]:
    results: dict[int, Tensor] = {}
    for rows, wait_for_result in batches:
        result = wait_for_result()
        parts = result.split([size(inputs[row]) for row in rows]) if size else result
        results.update(zip(rows, parts, strict=True))
    return ((encoded, results[row]) for row, encoded in enumerate(inputs))


@contextmanager
def create_thread_pool(thread_count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool of single-core threads, which is faster than all cores sharing each small product."""

    def use_one_core() -> None:
        torch.get_num_threads()  # Otherwise a thread's first call would later undo the next line.
        torch.set_num_threads(1)

    original_thread_count = torch.get_num_threads()
    pool = ThreadPoolExecutor(thread_count, initializer=use_one_core)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(original_thread_count)
