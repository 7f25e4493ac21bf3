import random
import re
from itertools import pairwise

import pytest

from annotation.models import Check, Judgment, Role
from annotation.payments import sheet
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, add_pair, create_client, make_study

pytestmark = pytest.mark.django_db


def add_check(study, kind, key, query_id="checks", accepted=(2,), **fields):
    pair = add_pair(study, query_id, key, check_only=True)
    return Check.objects.create(study=study, pair=pair, kind=kind, utsb_accepted=list(accepted), **fields)


def test_practice_comes_first_with_feedback_and_counts_for_nothing(study):
    add_check(study, "qualification", "test")
    add_check(study, "practice", "drill", accepted=[3, 4], feedback="It gives the times.")
    ann = AssessorClient(study)
    hit = ann.lock_hit(2)
    assert ann.client.get(f"{ann.url}{hit.pk}/feedback/").status_code == 404
    response = ann.post_step(hit, "finish", utsb_label=2, benefit="not_needed")
    feedback = ann.client.get(response.url).text
    assert all(part in feedback for part in ("differently", "Excellent, Perfect", "It gives the times."))
    ann.post_step(hit, "correct", utsb_label=4, reason="other")
    assert hit.utsb_label == 2
    assert [hit.kind for hit in ann.judge_all()] == ["qualification"] + ["study"] * 6
    assert Judgment.objects.counted().count() == 6


@pytest.mark.parametrize(("correct_count", "passes"), [(3, True), (2, False)])
def test_qualification_applies_the_pass_mark(study, correct_count, passes):
    for index in range(4):
        add_check(study, "qualification", f"test{index}", accepted=[2 if index < correct_count else 0])
    ann = AssessorClient(study)
    assert len(ann.judge_all()) == (10 if passes else 4)
    assert ("did not pass" in ann.get_page_html()) != passes


def test_skipping_does_not_pass_qualification(study):
    add_check(study, "qualification", "test")
    ann = AssessorClient(study)
    ann.post_step(ann.lease_hit(), "skip", skip_cause="other")
    assert "did not pass" in ann.get_page_html()


def test_gold_is_mixed_in_at_its_share_and_never_inside_another_query():
    random.seed(0)
    study = make_study(queries=8, results=4, gold_share=0.2)
    for n in range(20):
        add_check(study, "gold", f"gold{n}", query_id=f"g{n}")
    hits = AssessorClient(study).judge_all()
    assert 6 <= sum(hit.kind == "gold" for hit in hits) <= 8
    assert all(b.position == 1 for a, b in pairwise(hits) if a.kind == "gold")
    assert Judgment.objects.counted().count() == 32


def test_gold_looks_like_any_other_hit():
    def render_pages(slug, gold):
        study = make_study(slug, queries=0, gold_share=1)
        add_check(study, "gold", "page", "q") if gold else add_pair(study, "q", "page")
        add_pair(study, "later", "other")
        ann = AssessorClient(study)
        states = [ann.get_page_html(), ann.lock_hit(), ann.get_page_html()]
        assert states[1].kind == ("gold" if gold else "study")
        return [re.sub(rf'{slug}|value="\w{{64}}"|/\d+/|data-draft="[^:]+', "", page) for page in states[::2]]

    assert render_pages("study-a", gold=True) == render_pages("study-b", gold=False)


def test_the_qualification_warns_about_skips_and_shows_no_constant_count(study):
    add_check(study, "qualification", "test")
    page = AssessorClient(study).get_page_html()
    assert "A skip counts as wrong" in page
    assert "0 done" not in page


@pytest.fixture
def failed(study):
    for key in ("one", "two"):
        add_check(study, "qualification", key, accepted=[4])
    ann = AssessorClient(study)
    assert len(ann.judge_all()) == 2
    return ann


def decide_qualification(assessor, choice):
    admin = create_client(add_member(assessor.member.study, Role.ADMIN))
    url = f"/studies/eggs/people/{assessor.member.pk}/"
    assert "0 of their 2 answers are correct" in admin.get(url).text
    assert admin.post(url, {"qualification": choice}).status_code == 302


def test_an_admin_can_admit_someone_who_failed(failed):
    decide_qualification(failed, "admit")
    assert [hit.kind for hit in failed.judge_all()] == ["study"] * 6


def test_a_retake_is_scored_again_and_the_earlier_attempts_are_still_paid(study, failed):
    for attempt in (1, 2):
        Judgment.stored.update(uts_ms=1000, utsb_ms=2000)
        decide_qualification(failed, "retake")
        assert sheet.build_payment_sheet(study)[0].active_ms == attempt * 6000
        if attempt == 1:
            assert [hit.kind for hit in failed.judge_all()] == ["qualification"] * 2
    retaken = [failed.judge_hit(4, utsb_label=4, benefit="not_needed") for _ in range(3)]
    assert [(hit.kind, hit.seen_before) for hit in retaken] == [("qualification", True)] * 2 + [
        ("study", False)
    ]
