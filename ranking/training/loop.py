"""The training loop. A step depends only on the seed and its number, so resuming changes nothing."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import batched
from statistics import fmean
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from jobs.errors import InputError
from ranking.batches import batch_by_tokens
from ranking.training.checkpointing import CheckpointStore, TrainingState
from ranking.training.config import TrainingConfig

WARM_UP_FRACTION = 0.1
SAVE_SECONDS = 300
_LOSS_POINTS = 100


class Lesson[Item](Protocol):
    """A model with its data and loss. The loop knows nothing else about either."""

    model: nn.Module
    head: list[nn.Parameter]  # trained at a fixed rate, without the schedule
    batch: int  # items in a step

    def items(self, rng: random.Random) -> Sequence[Item]:
        """Return one epoch's items in order. Every epoch must have the same number."""

    def tokens(self, item: Item) -> int:
        """Estimate the token count of `item`. A step is split into parts that the device can hold."""

    def loss(self, items: list[Item]) -> Tensor:
        """Return the mean loss over `items`."""

    def check(self) -> float:
        """Return the measure on dev; higher is better."""


@dataclass
class TrainingHistory:
    steps: int
    step: int = 0
    loss: list[tuple[int, float]] = field(default_factory=list)  # means since the point before
    dev: list[tuple[int, float]] = field(default_factory=list)

    @property
    def best(self) -> tuple[int, float]:
        """The best (step, dev value). Ties go to the latest step, which has trained longest."""
        return max(reversed(self.dev), key=lambda check: check[1])

    def to_record(self) -> dict[str, Any]:
        """Return the entries that a saved model's record has for this history."""
        return {"history": asdict(self), "best": self.best}


StepCallback = Callable[[TrainingHistory], None]


def compute_rate_factor(step: int, steps: int) -> float:
    """Return the share of the peak rate at `step` (1 to `steps`): linear warm-up, then linear decay."""
    warm_up_steps = math.ceil(WARM_UP_FRACTION * steps)
    return min(step / warm_up_steps, (steps + 1 - step) / (steps + 1 - warm_up_steps))


class Trainer[Item]:
    def __init__(self, lesson: Lesson[Item], config: TrainingConfig, *, mixed: bool | None = None) -> None:
        """Precision is mixed on a GPU, unless `mixed` says otherwise."""
        self.lesson, self.config = lesson, config
        self._trainable = [weights for weights in lesson.model.parameters() if weights.requires_grad]
        head = set(lesson.head)
        groups = [[weights for weights in self._trainable if weights not in head], lesson.head]
        self._optimiser = torch.optim.Adam([{"params": g} for g in groups], config.head_rate, fused=True)
        device = self._trainable[0].device.type
        needs_float16 = device == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
        mixed = device == "cuda" if mixed is None else mixed
        dtype = torch.float16 if needs_float16 else torch.bfloat16
        self._autocast = torch.autocast(device, dtype, enabled=mixed)
        self._scaler = torch.amp.GradScaler(device, enabled=mixed and needs_float16)
        # A CPU gives no error to recover from when memory runs out, so it starts low.
        self._token_budget = 4096 if device == "cpu" else math.inf
        # A step touches few words. Their gradients are added to a table that is kept, not made anew.
        for weights in self._trainable:
            weights.grad = torch.zeros_like(weights)
        for module in lesson.model.modules():
            if isinstance(module, nn.Embedding):
                module.sparse = device == "cpu"
        self._in_training_mode = False
        self._best_weights: dict[str, Tensor] = {}
        self._losses: list[Tensor] = []
        self._steps_per_epoch = math.ceil(len(self._draw_epoch(0)) / lesson.batch)
        self.history = TrainingHistory(self._steps_per_epoch * config.epochs)

    def run(
        self, store: CheckpointStore | None = None, callback: StepCallback = lambda history: None
    ) -> TrainingHistory:
        """Train, resuming from `store`, and leave the model with the weights that did best on dev."""
        if store and (state := store.load()):
            self._restore_state(state)
        history, last_save_time = self.history, time.monotonic()
        check_count = min(self.config.checks, history.steps)
        check_steps = {history.steps * index // check_count for index in range(1, check_count + 1)}
        while history.step < history.steps:
            epoch, epoch_step = divmod(history.step, self._steps_per_epoch)
            remaining_items = self._draw_epoch(epoch)[epoch_step * self.lesson.batch :]
            for items in batched(remaining_items, self.lesson.batch):
                self.step(list(items))
                is_check_step = history.step in check_steps
                if is_check_step or history.step % math.ceil(history.steps / _LOSS_POINTS) == 0:
                    self._record_loss()
                if is_check_step:
                    self._evaluate_dev()
                is_save_due = is_check_step or time.monotonic() > last_save_time + SAVE_SECONDS
                if store and is_save_due and history.step < history.steps:
                    store.save(self._get_state())
                    last_save_time = time.monotonic()
                callback(history)
        self.lesson.model.load_state_dict(self._best_weights)
        self.lesson.model.eval().zero_grad()
        self._in_training_mode = False
        return history

    def step(self, items: list[Item]) -> None:
        """Take one optimiser step on `items`."""
        step, step_count = self.history.step + 1, self.history.steps
        self._optimiser.param_groups[0]["lr"] = self.config.rate * compute_rate_factor(step, step_count)
        if not self._in_training_mode:  # Setting it visits every module, which a GPU would wait for.
            self.lesson.model.train()
            self._in_training_mode = True
        loss = None
        while loss is None:
            loss = self._accumulate_gradients(items, step)
        self._scaler.unscale_(self._optimiser)
        nn.utils.clip_grad_norm_(self._trainable, 1.0)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._losses.append(loss)
        self.history.step = step

    def _accumulate_gradients(self, items: list[Item], step: int) -> Tensor | None:
        """Sum gradients over parts of the batch. Return the loss, or None after lowering the budget."""
        torch.manual_seed(random.Random(f"{self.config.seed} step {step}").getrandbits(63))
        self._optimiser.zero_grad(set_to_none=False)
        lengths, losses = [self.lesson.tokens(item) for item in items], []
        for rows in batch_by_tokens(lengths, self._token_budget):
            try:
                with self._autocast:
                    loss = self.lesson.loss([items[row] for row in rows]) * len(rows) / len(items)
                self._scaler.scale(loss).backward()
            except torch.OutOfMemoryError:
                if len(rows) == 1:
                    raise InputError("The device lacks the memory to train on a batch of one item.") from None
                self._token_budget = sum(lengths[row] for row in rows) // 2
                return None
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _draw_epoch(self, epoch: int) -> Sequence[Item]:
        return self.lesson.items(random.Random(f"{self.config.seed} epoch {epoch}"))

    def _record_loss(self) -> None:
        loss = fmean(map(float, self._losses))
        if not math.isfinite(loss):
            raise InputError(f"The loss became {loss} by step {self.history.step}. Try a lower rate.")
        self.history.loss.append((self.history.step, loss))
        self._losses = []

    def _evaluate_dev(self) -> None:
        self.lesson.model.eval()
        self._in_training_mode = False
        self.history.dev.append((self.history.step, self.lesson.check()))
        if self.history.best[0] == self.history.step:
            weights = self.lesson.model.state_dict()
            self._best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}

    def _get_state(self) -> TrainingState:
        return {
            "model": self.lesson.model.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
            "history": asdict(self.history),
            "best": self._best_weights,
            "losses": self._losses,
            "budget": self._token_budget,
        }

    def _restore_state(self, state: TrainingState) -> None:
        self.lesson.model.load_state_dict(state["model"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self.history = TrainingHistory(**state["history"])
        self._best_weights, self._losses, self._token_budget = state["best"], state["losses"], state["budget"]
