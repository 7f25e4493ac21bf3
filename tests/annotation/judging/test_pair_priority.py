"""Queued pairs, further assessors, label sets that count as judged, and one-step pairs."""

import pytest
from django.db import connection

from annotation.judging import counts, slots
from annotation.label_sets import storing
from annotation.models import Check, HitKind, Judgment, Pair, Role, Sighting
from annotation.overview import progress, status
from tests.annotation.judging.test_query_cap import count_instructions
from tests.support.assessor import AssessorClient
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study
from tests.support.query_caps import create_assessor

pytestmark = pytest.mark.django_db


def find_pair(study, doc_id):
    return study.pairs.get(document__key=doc_id)


def list_doc_ids(judgments):
    return [judgment.pair.document.key for judgment in judgments]


def mark_judged(study, *doc_ids, view="utsb"):
    label_set = storing.create_label_set(study, f"nist-{view}", source="human", grade_count=4)
    label_set.counts_as_judged = True
    label_set.save()
    storing.add_labels(label_set, {(f"q{doc_id[1]}", doc_id): 1 for doc_id in doc_ids}, view)


def test_queued_pairs_are_assigned_first_even_in_the_middle_of_a_query():
    study = make_study(queries=3)
    ann = AssessorClient(study)
    ann.judge_hit()
    assert slots.queue_pairs(study, [find_pair(study, key).pk for key in ("d3-2", "d2-1")]) == 2
    assert status.get_status(study)["pairs_queued"] == 2
    doc_ids = list_doc_ids(ann.judge_all())
    assert (doc_ids[:2], len(doc_ids)) == (["d2-1", "d3-2"], 8)
    assert list_doc_ids(AssessorClient(study).judge_all())[:2] == ["d2-1", "d3-2"]
    assert status.get_status(study)["pairs_queued"] == 0


def test_queueing_ignores_the_pairs_of_another_study(study):
    other = make_study("other")
    assert slots.queue_pairs(study, other.pairs.values_list("pk", flat=True)) == 0
    assert not Pair.stored.filter(queued=True).exists()


@pytest.mark.parametrize("label_count", [2, 4])
def test_an_extra_judgment_opens_exactly_one_slot(label_count):
    study = make_study(queries=1, results=1, overlap=2)
    pair = study.pairs.get()
    for _ in range(label_count):
        add_judgment(add_member(study), pair, 2, 2)
    assert slots.request_extra_judgment(study, [pair.pk]) == 1
    slots.recount_slots(study)
    before = progress.compute_progress(study)
    assert (before.required, before.remaining, before.complete) == (label_count + 1, 1, 0)
    assert [len(AssessorClient(study).judge_all()) for _ in range(2)] == [1, 0]
    assert progress.compute_progress(study).complete == 1


def test_pairs_of_a_set_that_counts_as_judged_are_closed(study):
    mark_judged(study, "d1-1", "d2-3")
    mark_judged(study, "d1-2", view="uts")
    result = status.get_status(study)
    assert (result["pairs_already_judged"], result["complete_pairs"]) == (2, 2)
    assert (result["judgments_needed"], result["judgments_remaining"]) == (8, 8)
    assert sorted(list_doc_ids(AssessorClient(study).judge_all())) == ["d1-2", "d1-3", "d2-1", "d2-2"]
    page = create_client(add_member(study, Role.ADMIN)).get("/studies/eggs/overview/").text
    assert "2 pairs have labels in a set that counts as judged" in page
    assert slots.request_extra_judgment(study, [find_pair(study, "d1-1").pk]) == 1


def test_a_hit_on_a_pair_that_closes_is_kept_but_not_required():
    study = make_study(queries=1, results=1)
    ann = AssessorClient(study)
    hit = ann.lock_hit()
    mark_judged(study, "d1-1")
    result = progress.compute_progress(study)
    assert (result.required, result.remaining, result.complete) == (0, 0, 1)
    ann.post_step(hit, "finish", utsb_label=2, benefit="not_needed")
    assert Judgment.objects.counted().count() == 1


def test_a_one_step_pair_needs_no_body_and_may_repeat_a_seen_one():
    study = make_study(queries=0, protocol="one-step", overlap=1)
    pairs = [add_pair(study, f"q{index}", f"d{index}", body=body) for index, body in enumerate(["", "Egg"])]
    for index in range(2):
        pair = add_pair(study, "practice", f"p{index}", body="", check_only=True)
        Check.objects.create(study=study, pair=pair, kind=HitKind.PRACTICE, utsb_accepted=[2])
    add_pair(study, "q0", "blank", body="", url="", title="", snippet="")
    add_pair(study, "no-text", "d1", query="")
    ann = AssessorClient(study)
    Sighting.objects.create(member=ann.member, digest=pairs[1].document.digest)
    result = progress.compute_progress(study)
    assert (result.without_body, result.required, result.remaining) == (2, 2, 2)
    assert not progress.select_unfinishable_pairs(study).exists()
    assert counts.count_round_items(study) == {HitKind.PRACTICE: 2}
    doc_ids = []
    while hit := ann.lease_hit():
        ann.post_step(hit, "finish", utsb_label=2)
        assert hit.status == "finished"
        doc_ids.append(hit.pair.document.key)
    assert doc_ids == ["p0", "p1", "d0", "d1"]


def test_the_query_cap_counts_one_step_labels():
    ann = AssessorClient(make_study(protocol="one-step", query_cap=2))
    while hit := ann.lease_hit():
        ann.post_step(hit, "finish", utsb_label=2)
        assert hit.status == "finished"
    assert Judgment.objects.counted().count() == 4


def test_a_slot_that_reopens_at_the_start_of_the_pool_is_assigned_before_a_new_query():
    study = make_study(queries=3, results=1, overlap=1)
    hit = (ann := AssessorClient(study)).lease_hit()
    bob = AssessorClient(study)
    bob.judge_hit()
    ann.post_step(hit, "skip", skip_cause="other")
    assert list_doc_ids(bob.judge_all()) == ["d1-1", "d3-1"]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="counts SQLite instructions")
@pytest.mark.parametrize("queued_count", [0, 5])
def test_the_cost_of_a_hit_does_not_grow_with_the_open_pairs(queued_count):
    costs = []
    for pair_count in (100, 1000):
        member = create_assessor(pair_count, 10, None, 0)
        slots.queue_pairs(
            member.study, member.study.pairs.order_by("-pk").values_list("pk", flat=True)[:queued_count]
        )
        costs.append(count_instructions(member))
    assert 0 < costs[1] <= 1.2 * costs[0]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="counts SQLite instructions")
def test_the_cost_of_a_hit_does_not_grow_with_the_seen_documents_before_it():
    costs = []
    for seen_count in (100, 1800):
        member = create_assessor(2000, 10, None, 0)
        digests = [f"{index:032}" for index in range(2000) if index < seen_count or index % 10]
        Sighting.objects.bulk_create(Sighting(member=member, digest=digest) for digest in digests)
        count_instructions(member)
        costs.append(count_instructions(member))
    assert 0 < costs[1] <= 1.2 * costs[0]
