import random

import pytest

from annotation.judging.counts import count_round_items, get_hit_counts
from annotation.models import Check
from tests.support.assessor import AssessorClient
from tests.support.factories import add_pair, make_study

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("seed", range(5))
def test_the_total_is_the_number_of_hits_that_are_then_served(seed):
    rng, study = random.Random(seed), make_study(gold_share=0.5)
    for index in range(9):
        body = rng.choice(["", "A duplicate body.", f"Body {index}.", f"Body {index}."])
        pair = add_pair(study, "checks", f"check{index}", body=body, check_only=rng.random() < 0.5)
        kind = rng.choice(["practice", "qualification", "gold"])
        Check.objects.create(study=study, pair=pair, kind=kind, utsb_accepted=[2])
    expected_total = 3 + count_round_items(study).total()
    assessor = AssessorClient(study, allowance=3)
    for expected_done in range(expected_total + 1):
        judgment = assessor.lease_hit()
        assessor.member.refresh_from_db()
        counts = get_hit_counts(assessor.member)
        assert (counts.done, counts.total) == (expected_done, expected_total)
        assert (judgment is None) == (expected_done == expected_total)
        assessor.judge_hit()


def test_there_is_no_total_without_a_cap(study):
    assessor = AssessorClient(study)
    assessor.judge_hit()
    counts = get_hit_counts(assessor.member)
    assert (counts.done, counts.total) == (1, None)
