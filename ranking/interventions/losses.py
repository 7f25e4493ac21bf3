"""The losses of the objective intervention: a learned weight between two losses, and a CRF."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence


class LossBalance(nn.Module):
    """The paper's `w ranking + (1 - w) factor`, plus the barrier `-log 4w(1 - w)`.

    Without the barrier, the minimum puts all weight on the smaller loss. With it, where the losses
    differ by d, the optimal w gives each a weight of at least 1 / (d + 2).
    """

    def __init__(self) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(()))

    @property
    def weight(self) -> Tensor:
        return self.logit.sigmoid()

    def forward(self, ranking: Tensor, factor: Tensor) -> Tensor:
        barrier = 2 * functional.softplus(self.logit) - self.logit - torch.tensor(4.0).log()
        return self.weight * ranking + (1 - self.weight) * factor + barrier


class CrfLoss(nn.Module):
    """A linear-chain conditional random field (Lafferty and others, 2001)."""

    def __init__(self, tag_count: int) -> None:
        super().__init__()
        self.first, self.last = nn.Parameter(torch.zeros(tag_count)), nn.Parameter(torch.zeros(tag_count))
        self.next = nn.Parameter(torch.zeros(tag_count, tag_count))  # from the row's tag to the column's

    def forward(self, scores: Tensor, tags: Tensor, lengths: Sequence[int]) -> Tensor:
        """Return the negative log likelihood of each of the concatenated, non-empty sequences."""
        scores = pad_sequence(list(scores.float().split(list(lengths))))
        tags = pad_sequence(list(tags.split(list(lengths))))
        sizes = torch.tensor(lengths, device=scores.device)
        mask = torch.arange(len(scores), device=scores.device)[:, None] < sizes

        gold_scores = self.first[tags[0]] + self.last[tags.gather(0, sizes[None] - 1)[0]]
        gold_scores = gold_scores + (scores.gather(2, tags[..., None])[..., 0] * mask).sum(0)
        gold_scores = gold_scores + (self.next[tags[:-1], tags[1:]] * mask[1:]).sum(0)

        path_scores = self.first + scores[0]
        for step_scores, step_mask in zip(scores[1:], mask[1:], strict=True):
            extended = (path_scores[:, :, None] + self.next).logsumexp(1) + step_scores
            path_scores = torch.where(step_mask[:, None], extended, path_scores)
        return (path_scores + self.last).logsumexp(1) - gold_scores
