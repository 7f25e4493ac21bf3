"""The cap on HITs per query: which pairs it excludes, and its cost in SQLite instructions."""

import random
from collections import Counter

import pytest
from django.db import connection

from annotation.models import Judgment, Pair
from tests.support.assessor import AssessorClient
from tests.support.factories import add_pair, make_study
from tests.support.query_caps import complete_hit, create_assessor

pytestmark = pytest.mark.django_db


def count_instructions(member):
    """Count SQLite's instructions, in tens, for assigning and storing the member's next 10 HITs."""
    ticks = []
    connection.connection.set_progress_handler(lambda: ticks.append(None), 10)
    try:
        for _ in range(10):
            complete_hit(member)
        return len(ticks)
    finally:
        connection.connection.set_progress_handler(None, 0)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="counts SQLite instructions")
@pytest.mark.parametrize(
    ("query_size", "query_cap", "finished_count"), [(1000, 200, 100), (20, 1, 40), (5, 1, 180), (10, 3, 240)]
)
def test_a_cap_costs_at_most_one_and_a_half_times_no_cap(query_size, query_cap, finished_count):
    uncapped, capped = (
        count_instructions(create_assessor(1000, query_size, cap, finished_count))
        for cap in (None, query_cap)
    )
    assert 0 < capped <= 1.5 * uncapped


@pytest.mark.parametrize("seed", range(3))
def test_each_assessor_gets_the_cap_on_every_query_and_no_more(seed):
    rng, study = random.Random(seed), make_study(queries=0, query_cap=2)
    query_sizes = {f"q{index}": rng.choice([1, 2, 3, 9]) for index in range(4)}
    for query_key, query_size in query_sizes.items():
        for index in range(query_size):
            add_pair(study, query_key, f"{query_key}-{index}")
    assessors = [AssessorClient(study) for _ in range(2)]
    for _ in range(6):
        rng.choice(assessors).judge_hit()
    for assessor in assessors:
        assessor.judge_all()
        query_keys = Judgment.stored.filter(member=assessor.member).values_list("pair__query__key", flat=True)
        assert Counter(query_keys) == {key: min(size, 2) for key, size in query_sizes.items()}


def test_a_slot_that_reopens_in_an_earlier_query_is_still_assigned():
    study = make_study(queries=3, results=1, overlap=1, query_cap=1)
    first_pair = Pair.stored.filter(query__key="q1")
    first_pair.update(open_slots=0)
    assessor = AssessorClient(study)
    assessor.judge_hit()
    first_pair.update(open_slots=1)
    assert [judgment.pair.query.key for judgment in assessor.judge_all()] == ["q3", "q1"]


def test_a_skip_after_the_first_grade_counts_towards_the_cap():
    assessor = AssessorClient(make_study(queries=1, query_cap=1))
    assessor.post_step(assessor.lock_hit(), "skip", skip_cause="other")
    assert assessor.lease_hit() is None


def test_a_capped_assessor_does_not_wait_for_leases_on_that_query():
    study = make_study(queries=1, overlap=1, query_cap=1)
    AssessorClient(study).lease_hit()
    assessor = AssessorClient(study)
    assessor.judge_hit()
    assert "That is everything" in assessor.get_page_html()
