from decimal import Decimal

import pytest
from django.core.management import CommandError

from annotation import wording
from annotation.gold.questions import pick_questions
from annotation.models import Check, Judgment, Prolific, Rates, Role, Study, Submission
from annotation.payments.sheet import build_payment_sheet
from annotation.study_settings.forms import StudySettingsForm
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, add_pair, create_client, make_study
from tests.support.products import KETTLE, import_rows

__all__ = ["import_rows"]


@pytest.fixture
def study(db):
    """Four products without a URL, snippet or body, at overlap 2."""
    study = make_study(queries=0, protocol="one-step", result_fields=["price", "brand"])
    for number in range(4):
        add_pair(study, "q1", f"d{number}", body="", url="", snippet="", fields={"price": "9", "brand": "A"})
    return study


def post_settings(study, **changes):
    form = StudySettingsForm(instance=study)
    values = {field.name: field.value() for field in form if field.value() not in (None, False)}
    response = create_client(add_member(study, Role.ADMIN)).post("/studies/eggs/settings/", values | changes)
    study.refresh_from_db()
    return response


def test_one_request_stores_the_label_and_returns_the_next_pair(study):
    assessor = AssessorClient(study)
    first = assessor.lease_hit()
    fields = {"utsb_label": 3, "benefit": "revised", "reason": "other"}
    response = assessor.client.post(f"{assessor.url}{first.pk}/finish/", fields, HTTP_X_STAGE_ONLY="1")
    first, second = Judgment.objects.order_by("pk")
    assert f"/{second.pk}/finish/" in response.text
    assert (first.uts_label, first.utsb_label, first.benefit, first.reason) == (None, 3, "", "")
    assert (first.position, first.instructions_version, first.consent_version) == (1, 1, 1)
    assert (first.uts_ms, first.utsb_ms > 0, first.holds_slot) == (None, True, True)


def test_a_repeated_answer_is_stored_once_and_only_a_correction_changes_it(study):
    assessor = AssessorClient(study)
    judgment = assessor.grade_hit(3)
    for step, label, expected in [("finish", 3, 3), ("finish", 1, 3), ("correct", 1, 1)]:
        assessor.post_step(judgment, step, utsb_label=label)
        assert judgment.utsb_label == expected
    assert judgment.corrected


@pytest.mark.parametrize(
    ("step", "fields"),
    [
        ("lock", {"uts_label": 2}),
        ("finish", {}),
        ("finish", {"utsb_label": 5}),
        ("finish", {"utsb_label": 2, "highlights": [[0, 3]]}),
    ],
)
def test_an_invalid_answer_stores_nothing(study, step, fields):
    assessor = AssessorClient(study)
    judgment = assessor.lease_hit()
    assessor.post_step(judgment, step, **fields)
    assert (judgment.status, judgment.uts_label) == ("leased", None)


def test_a_passage_is_shown_once_and_for_each_of_its_queries(db):
    study = make_study(queries=0, protocol="one-step")
    for key in ("q1", "q2"):
        add_pair(study, key, "d1", body="A short passage.", snippet="A short passage.")
    assessor = AssessorClient(study)
    assert assessor.get_page_html().count("A short passage.") == 1
    assert [row.seen_before for row in iter(assessor.grade_hit, None)] == [False, False]


def test_the_preview_stores_nothing(study):
    client = create_client(add_member(study, Role.ADMIN))
    assert "How useful is this result?" in client.get("/studies/eggs/preview/").text
    assert client.post("/studies/eggs/preview/", {"utsb_label": 1}).url == "/studies/eggs/overview/"
    assert not Judgment.stored.exists()


def test_practice_qualification_and_gold_need_only_one_label(study, import_rows):
    kinds = ["practice", "qualification", "gold"]
    rows = [KETTLE | {"doc_id": kind, "kind": kind, "utsb_accepted": "3 4", "price": "77"} for kind in kinds]
    with pytest.raises(CommandError, match="uts_accepted must be empty"):
        import_rows([rows[0] | {"uts_accepted": "3"}], command="import_checks")
    import_rows(rows, command="import_checks")
    Study.objects.update(gold_share=1)
    passing, failing = AssessorClient(study), AssessorClient(study)
    practice = passing.grade_hit(3)
    feedback = passing.client.get(f"{passing.url}{practice.pk}/feedback/").text
    assert "That is how we would grade it" in feedback
    assert (">77</dd>" in feedback, "snippet" in feedback) == (True, False)
    assert [passing.grade_hit(4).kind for _ in range(3)] == ["qualification", "gold", "study"]
    assert [row.kind for row in iter(lambda: failing.grade_hit(0), None)] == kinds[:2]
    assert "You did not pass" in failing.get_page_html()


def test_unanimous_products_become_gold_questions(study):
    for assessor in (AssessorClient(study), AssessorClient(study)):
        list(iter(assessor.grade_hit, None))
    [question] = pick_questions(study, 1, kind="gold", exact=True)
    admin = create_client(add_member(study, Role.ADMIN))
    url = f"/studies/eggs/quality/checks/{question.pair_id}/"
    assert "snippet" not in admin.get(url).text + admin.get("/studies/eggs/quality/checks/").text
    admin.post(url, {"kind": "gold", "utsb_accepted": [1, 2]})
    assert Check.objects.get().utsb_accepted == [1, 2]


def test_a_prolific_batch_ends_with_its_code_and_is_paid_by_hits_and_time(study):
    prolific = Prolific.objects.create(study=study, completed_code="DONE")
    Rates.objects.create(study=study, per_hit=Decimal("0.05"))
    assessor = AssessorClient(study, allowance=2)
    Submission.objects.create(
        prolific=prolific, member=assessor.member, participant="a" * 24, session="1" * 24
    )
    assessor.grade_hit(utsb_ms=1)
    assert "cc=DONE" not in assessor.get_page_html()
    assessor.grade_hit(utsb_ms=1)
    assert "cc=DONE" in assessor.get_page_html()
    [row] = build_payment_sheet(study)
    assert (row.hits, row.active_ms, row.bonus) == (2, 2, Decimal("0.10"))


def test_the_new_study_page_sets_the_protocol_and_its_instructions(study):
    admin = create_client(add_member(study, Role.ADMIN))
    admin.post("/new/", {"title": "Shop", "grades": 4, "overlap": 1, "protocol": "one-step"})
    shop = Study.objects.get(slug="shop")
    assert (shop.is_one_step, shop.instructions) == (True, wording.ONE_STEP_INSTRUCTIONS)


def test_the_protocol_can_change_until_the_first_label(study):
    assessor = AssessorClient(study)
    assessor.lease_hit()
    post_settings(study, protocol="two-step")
    assert (study.instructions, assessor.lease_hit()) == (wording.INSTRUCTIONS, None)
    post_settings(study, protocol="one-step")
    assessor.grade_hit()
    assert "has one-step labels" in post_settings(study, protocol="two-step").text
    assert study.is_one_step


def test_fields_can_be_hidden_until_the_first_label_and_reordered_afterwards(study):
    assert "No result has a field “size”" in post_settings(study, result_fields="size").text
    post_settings(study, result_fields="brand", page_views="original,reader")
    assert (study.result_fields, study.page_views) == (["brand"], ["original", "reader"])
    post_settings(study, result_fields="price, brand")
    AssessorClient(study).grade_hit()
    assert "only the order can change" in post_settings(study, result_fields="brand").text
    post_settings(study, result_fields="Brand, price")
    assert study.result_fields == ["brand", "price"]
