import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import groupby

import pytest
from django.db import connection
from django.utils import timezone

from annotation.judging import slots
from annotation.models import Batch, Judgment, Pair, Role, Study
from annotation.overview import progress
from tests.support.assessor import NOT_NEEDED, AssessorClient
from tests.support.factories import add_pair, make_study

pytestmark = pytest.mark.django_db


def expire_leases():
    Judgment.stored.exclude(lease_until=None).update(lease_until=timezone.now() - timedelta(seconds=1))


def count_overlaps():
    return Counter(Judgment.objects.counted().values_list("pair", flat=True))


@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_64_concurrent_assessors_who_exhaust_the_pool_give_exact_overlap():
    study = make_study(queries=5, results=12, overlap=3)

    def judge_all_pairs(assessor):
        try:
            return len(assessor.judge_all())
        finally:
            connection.close()

    with ThreadPoolExecutor(64) as threads:
        assert sum(threads.map(judge_all_pairs, [AssessorClient(study) for _ in range(64)])) == 180
    assert Counter(count_overlaps().values()) == {3: 60}


def test_an_assessor_stays_on_a_query_in_shuffled_order():
    pairs = [hit.pair for hit in AssessorClient(make_study(results=12)).judge_all()]
    assert [query for query, _ in groupby(pair.query.key for pair in pairs)] == ["q1", "q2"]
    assert (
        sorted(pair.rank for pair in pairs[:12]) == list(range(1, 13)) != [pair.rank for pair in pairs[:12]]
    )


def test_open_queries_are_finished_before_new_ones(study):
    ann = AssessorClient(study)
    for _ in range(4):
        ann.judge_hit()
    assert AssessorClient(study).lease_hit().pair.query.key == "q1"


def test_pairs_without_a_body_or_not_yet_published_are_not_assigned():
    study = make_study(queries=0)
    add_pair(study, "q", "empty", body="")
    draft = add_pair(study, "q", "draft")
    Pair.stored.filter(pk=draft.pk).update(batch=Batch.objects.create(study=study))
    assert "That is everything" in AssessorClient(study).get_page_html()


def test_pairs_leased_to_others_are_not_reported_as_done():
    study = make_study(queries=1, results=1, overlap=1)
    ann, bob = AssessorClient(study), AssessorClient(study)
    ann.lease_hit()
    assert "Others hold" in bob.get_page_html()
    ann.judge_hit()
    assert "That is everything" in bob.get_page_html()


def test_an_answer_after_its_slot_was_reassigned_is_kept_as_late():
    study = make_study(queries=1, results=1, overlap=1)
    ann, bob = AssessorClient(study), AssessorClient(study)
    expired = ann.lease_hit()
    expire_leases()
    on_time = bob.judge_hit()
    ann.post_step(expired, "lock", uts_label=2)
    ann.post_step(expired, "finish", **NOT_NEEDED)
    assert (expired.status, expired.late) == ("finished", True)
    assert list(Judgment.objects.counted()) == [on_time]


def test_an_expired_lease_whose_slot_is_still_free_is_not_late():
    study = make_study(queries=1, results=1, overlap=2)
    ann = AssessorClient(study)
    hit = ann.lock_hit()
    expire_leases()
    AssessorClient(study).judge_hit()
    ann.post_step(hit, "finish", **NOT_NEEDED)
    assert (hit.late, hit.pair.open_slots) == (False, 0)


def test_renewing_keeps_a_slot():
    study = make_study(queries=1, results=1, overlap=1)
    ann = AssessorClient(study)
    hit = ann.lock_hit()
    expire_leases()
    ann.post_step(hit, "renew")
    assert AssessorClient(study).lease_hit() is None


def test_an_abandoned_label_is_kept_and_never_asked_for_again():
    study = make_study(queries=1, results=1, overlap=1)
    ann = AssessorClient(study)
    hit = ann.lock_hit(4)
    expire_leases()
    AssessorClient(study).judge_hit()
    assert 'name="uts_label"' not in ann.get_page_html()
    assert (Judgment.stored.get(pk=hit.pk).uts_label, progress.compute_progress(study).unfinished) == (4, 1)


def test_three_skips_set_a_pair_aside_until_an_admin_restores_it():
    study = make_study(queries=1, results=1)
    for skipper in [AssessorClient(study) for _ in range(3)]:
        skipper.post_step(skipper.lease_hit(), "skip", skip_cause="language")
        assert skipper.lease_hit() is None
    admin = AssessorClient(study, role=Role.ADMIN)
    assert admin.lease_hit() is None
    assert "read the language" in admin.client.get("/studies/eggs/overview/set-aside/").text
    admin.client.post(f"/studies/eggs/overview/set-aside/{study.pairs.get().pk}/restore/")
    assert admin.lease_hit()


def test_a_body_seen_under_another_id_is_not_offered_unless_the_admin_allows_it():
    study = make_study(queries=0, overlap=1)
    add_pair(study, "q1", "original", body="The same page.")
    duplicate = add_pair(study, "q2", "mirror", body="The same page.")
    ann, admin = AssessorClient(study), AssessorClient(study, role=Role.ADMIN).client
    assert [hit.seen_before for hit in ann.judge_all()] == [False]
    assert list(progress.select_unfinishable_pairs(study)) == [duplicate]
    assert "cannot be finished" in admin.get("/studies/eggs/overview/").text
    assert "Title of mirror" in admin.get("/studies/eggs/overview/unfinishable/").text
    admin.post("/studies/eggs/overview/unfinishable/")
    assert [hit.seen_before for hit in ann.judge_all()] == [True]


def test_a_pair_is_finishable_while_enough_people_have_not_seen_it():
    study = make_study(queries=0, overlap=1)
    for key in "ab":
        add_pair(study, key, key, body="The same page.")
    AssessorClient(study).judge_all()
    AssessorClient(study)
    assert not progress.select_unfinishable_pairs(study)


@pytest.mark.parametrize(
    ("settings", "fields", "count"),
    [({"assessor_cap": 4}, {}, 4), ({"query_cap": 1}, {}, 2), ({"assessor_cap": 4}, {"allowance": 3}, 3)],
)
def test_caps_hold(settings, fields, count):
    assert len(AssessorClient(make_study(**settings), **fields).judge_all()) == count


def test_only_the_sample_gets_the_overlap():
    study = make_study(results=6, overlap=3, overlap_share=0.5)
    for _ in range(4):
        AssessorClient(study).judge_all()
    assert count_overlaps() == {pair.pk: 3 if pair.draw < 0.5 else 1 for pair in study.pairs.all()}


@pytest.mark.parametrize(("state", "late"), [("paused", False), ("closed", True)])
def test_a_stopped_study_keeps_answers_in_progress_and_assigns_no_more(study, state, late):
    ann = AssessorClient(study)
    hit = ann.lock_hit()
    Study.objects.update(state=state)
    ann.post_step(hit, "finish", **NOT_NEEDED)
    assert (hit.status, hit.late) == ("finished", late)
    assert f"This study is {state}" in ann.get_page_html()


def test_exclusion_reopens_pairs_and_can_be_undone():
    study = make_study(overlap=1)
    ann = AssessorClient(study)
    ann.judge_all()
    slots.set_excluded(ann.member, excluded=True)
    assert (progress.compute_progress(study).remaining, len(count_overlaps()), ann.lease_hit()) == (
        6,
        0,
        None,
    )
    slots.set_excluded(ann.member, excluded=False)
    assert (progress.compute_progress(study).remaining, len(count_overlaps())) == (0, 6)


def test_progress_counts_each_kind_of_pair(study):
    add_pair(study, "q3", "empty", body="")
    add_pair(study, "q4", "check", check_only=True)
    ann, bob = AssessorClient(study), AssessorClient(study)
    ann.judge_all()
    bob.judge_hit()
    bob.lock_hit()
    assert progress.compute_progress(study) == progress.JudgingProgress(
        queries=3, pairs=7, without_body=1, set_aside=0, complete=1, required=12, remaining=5,
        in_progress=1, assessors=2, finished=7, unfinished=1, skipped=0,
    )  # fmt: skip


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_events_keeps_open_slots_consistent(seed):
    rng, study = random.Random(seed), make_study(results=4)
    assessors = [AssessorClient(study) for _ in range(5)]
    tabs = [(assessors[0], assessors[0].lease_hit())]
    answer = {"uts_label": 2, "skip_cause": "other", **NOT_NEEDED}
    for _ in range(120):
        event = rng.choice(["take"] * 4 + ["lock", "finish"] * 4 + ["skip", "renew", "expire"])
        if event == "expire":
            expire_leases()
        elif event == "take":
            assessor = rng.choice(assessors)
            tabs += [(assessor, hit) for hit in [assessor.lease_hit()] if hit]
        else:
            assessor, hit = rng.choice(tabs[-8:])
            assessor.post_step(hit, event, **answer)
        held = Counter(Judgment.stored.filter(holds_slot=True).values_list("pair", flat=True))
        assert all(pair.open_slots == 2 - held[pair.pk] for pair in study.pairs.filter(skips__lt=3))
    assert max(count_overlaps().values()) <= 2


def test_an_excluded_assessors_skips_set_no_pair_aside():
    study = make_study(queries=1, results=1)
    assessors = [AssessorClient(study) for _ in range(3)]
    for assessor in assessors:
        assessor.post_step(assessor.lease_hit(), "skip", skip_cause="other")
    for excluded, expected in [(True, (2, 2)), (True, (2, 2)), (False, (3, 0))]:
        slots.set_excluded(assessors[0].member, excluded=excluded)
        assert study.pairs.values_list("skips", "open_slots").get() == expected
