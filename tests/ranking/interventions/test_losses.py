import math
from itertools import pairwise, product

import pytest
import torch

from ranking.interventions.losses import CrfLoss, LossBalance


def test_the_crf_agrees_with_a_sum_over_every_path():
    torch.manual_seed(0)
    crf, lengths = CrfLoss(3), [4, 1, 3]
    for weights in crf.parameters():
        torch.nn.init.normal_(weights)
    scores, tags = torch.randn(8, 3), torch.randint(3, (8,))

    def score_path(rows, path):
        steps = sum(crf.next[step] for step in pairwise(path))
        return crf.first[path[0]] + rows[range(len(path)), path].sum() + steps + crf.last[path[-1]]

    expected = [
        torch.stack([score_path(rows, path) for path in product(range(3), repeat=len(rows))]).logsumexp(0)
        - score_path(rows, gold_tags.tolist())
        for rows, gold_tags in zip(scores.split(lengths), tags.split(lengths), strict=True)
    ]
    assert torch.allclose(crf(scores, tags, lengths), torch.stack(expected), atol=1e-5)


def test_the_balance_starts_as_the_mean_of_the_two_losses():
    assert LossBalance()(torch.tensor(1.0), torch.tensor(3.0)).item() == pytest.approx(2)


@pytest.mark.parametrize(("ranking", "factor"), [(0.2, 3.0), (0.7, 0.0), (0.3, 0.3), (0.0, 20.0)])
def test_the_weight_settles_short_of_the_collapse_of_a_bare_one(ranking, factor):
    balance, bare = LossBalance(), torch.zeros((), requires_grad=True)
    optimiser = torch.optim.Adam([balance.logit, bare], 0.1)
    for _ in range(250):
        optimiser.zero_grad()
        (balance(ranking, factor) + bare.sigmoid() * ranking + (1 - bare.sigmoid()) * factor).backward()
        optimiser.step()
    gap, weight = abs(ranking - factor), balance.weight.item()
    min_weight = min(weight, 1 - weight)
    assert min_weight == pytest.approx(
        2 / (gap + 2 + math.hypot(gap, 2)), abs=1e-3
    )  # where the slope is zero
    assert min_weight >= 1 / (gap + 2) - 1e-6 and (weight > 0.5) == (ranking < factor)
    assert not gap or abs(bare.sigmoid() - 0.5) > 0.49
