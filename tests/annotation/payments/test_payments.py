import codecs
import re
from decimal import Decimal

import pytest

from annotation.judging import slots
from annotation.members import roles
from annotation.models import Batch, DeletedJudgment, HitKind, HitStatus, Judgment, Prolific, Rates, Role
from annotation.payments import sheet
from tests.support.factories import add_judgment, add_member, create_client, make_study

PAYMENT_PATH = "/studies/eggs/people/payment/"
MINUTE_MS = 60_000


@pytest.fixture
def pairs(study):
    return list(study.pairs.order_by("pk"))


@pytest.fixture
def ann(study, pairs):
    """Two HITs in 10 active minutes, for a reward of 1.00."""
    member = add_member(study, name="ann")
    Rates.objects.create(study=study, reward=1, hourly=9, per_hit=Decimal("0.05"))
    prolific = Prolific.objects.create(study=study, completed_code="DONE")
    prolific.submissions.create(member=member, participant="ann", session="1", outcome="completed")
    add_judgment(
        member,
        pairs[0],
        1,
        2,
        uts_ms=MINUTE_MS,
        utsb_ms=MINUTE_MS,
        benefit_ms=MINUTE_MS,
        evidence_ms=MINUTE_MS,
    )
    add_judgment(member, pairs[1], 1, 1, kind=HitKind.GOLD, uts_ms=2 * MINUTE_MS)
    add_judgment(member, pairs[2], 1, 1, kind=HitKind.PRACTICE, utsb_ms=3 * MINUTE_MS)
    Judgment.stored.create(
        study=study, member=member, pair=pairs[3], status=HitStatus.SKIPPED, uts_ms=MINUTE_MS
    )
    return member


def test_the_bonus_raises_all_active_time_to_the_hourly_rate(study, ann):
    [row] = sheet.build_payment_sheet(study)
    assert (row.hits, row.minutes, row.rewards, row.hourly_rate) == (2, 10, 1, 9)
    assert sheet.format_bulk_bonuses([row]) == "ann,0.50\n"


def test_higher_pay_per_hit_applies_except_to_excluded_members(study, ann):
    Rates.objects.update(per_hit=Decimal("0.333"))
    assert sheet.format_bulk_bonuses(sheet.build_payment_sheet(study)) == "ann,0.67\n"
    slots.set_excluded(ann, excluded=True)
    assert sheet.format_bulk_bonuses(sheet.build_payment_sheet(study)) == "ann,0.50\n"


def test_a_returned_submission_earns_no_reward_but_its_time_is_paid(study, ann):
    ann.submissions.update(outcome="returned")
    assert sheet.format_bulk_bonuses(sheet.build_payment_sheet(study)) == "ann,1.50\n"


def test_only_human_assessors_are_paid_and_only_participants_in_bulk(study, pairs, ann):
    invited = add_member(study)
    for member in [invited, add_member(study, Role.ADMIN), add_member(study, simulated=True)]:
        add_judgment(member, pairs[4], 1, 1, uts_ms=MINUTE_MS)
    add_judgment(add_member(study), pairs[5], 1, 1, uts_ms=MINUTE_MS, batch=Batch.objects.get())
    rows = sheet.build_payment_sheet(study)
    assert [(row.member, row.due) for row in rows] == [(ann, Decimal("0.50")), (invited, Decimal("0.15"))]
    assert sheet.format_bulk_bonuses(rows) == "ann,0.50\n"


def test_recording_a_payment_twice_pays_once_and_leaves_later_work_due(study, pairs, ann):
    admin = create_client(add_member(study, Role.ADMIN))
    signed_bonuses = admin.get(PAYMENT_PATH).context["shown"]
    add_judgment(ann, pairs[4], 1, 1, uts_ms=2 * MINUTE_MS)
    for _ in range(2):
        admin.post(f"{PAYMENT_PATH}paid/", {"shown": signed_bonuses})
    assert ann.payments.get().amount == Decimal("0.50")
    assert sheet.format_bulk_bonuses(sheet.build_payment_sheet(study)) == "ann,0.30\n"


def test_a_negative_rate_is_refused(study, ann):
    create_client(add_member(study, Role.ADMIN)).post(PAYMENT_PATH, {"reward": -1, "hourly": 9, "per_hit": 0})
    assert Rates.objects.get().reward == 1


def test_a_name_stays_text_in_the_downloaded_sheet(study, ann):
    study.members.update(name="=1+1")
    response = create_client(add_member(study, Role.ADMIN)).get(f"{PAYMENT_PATH}sheet.csv")
    assert response.getvalue().decode("utf-8-sig").splitlines() == [
        "assessor,name,prolific_id,excluded,hits,active_minutes,rewards,bonus,hourly_rate,paid,due",
        f"{ann.pseudonym},'=1+1,ann,false,2,10.00,1.00,0.50,9.00,0.00,0.50",
    ]


def test_the_downloaded_sheet_has_the_byte_order_mark_that_excel_needs(study, ann):
    study.members.update(name="Zoë Müller")
    content = create_client(add_member(study, Role.ADMIN)).get(f"{PAYMENT_PATH}sheet.csv").getvalue()
    assert content.startswith(codecs.BOM_UTF8 + b"assessor,")
    assert "Zoë Müller" in content.decode()


def test_only_work_done_as_an_assessor_is_paid_across_role_changes(study, pairs, ann):
    roles.set_role(ann, Role.RESEARCHER)
    add_judgment(ann, pairs[4], 1, 1, uts_ms=20 * MINUTE_MS)
    assert sheet.format_bulk_bonuses(sheet.build_payment_sheet(study)) == "ann,0.50\n"
    roles.set_role(ann, Role.ASSESSOR)
    add_judgment(ann, pairs[5], 1, 1, uts_ms=2 * MINUTE_MS)
    assert sheet.format_bulk_bonuses(sheet.build_payment_sheet(study)) == "ann,0.80\n"


def test_removing_a_researcher_does_not_put_their_work_on_the_sheet(study, pairs):
    researcher = add_member(study, Role.RESEARCHER)
    add_judgment(researcher, pairs[0], 1, 1, uts_ms=MINUTE_MS)
    roles.remove_member(researcher)
    assert sheet.build_payment_sheet(study) == []


def test_a_deleted_judgment_is_still_paid(study, ann):
    DeletedJudgment.objects.create(
        member=ann, uid="0" * 32, kind=HitKind.STUDY, status=HitStatus.FINISHED, uts_ms=2 * MINUTE_MS
    )
    [row] = sheet.build_payment_sheet(study)
    assert (row.hits, row.due) == (3, Decimal("0.80"))


def test_undo_reverts_one_recorded_payment_of_this_study(study, pairs, ann):
    admin = create_client(add_member(study, Role.ADMIN))
    add_judgment(add_member(study), pairs[4], 1, 1, uts_ms=MINUTE_MS)
    admin.post(f"{PAYMENT_PATH}paid/", {"shown": admin.get(PAYMENT_PATH).context["shown"]})
    add_judgment(ann, pairs[4], 1, 1, uts_ms=2 * MINUTE_MS)
    admin.post(f"{PAYMENT_PATH}paid/", {"shown": admin.get(PAYMENT_PATH).context["shown"]})
    _, first_paid_at = re.findall(r'name="paid_at" value="([^"]+)"', admin.get(PAYMENT_PATH).text)

    outsider = create_client(add_member(make_study("ham", queries=0), Role.ADMIN))
    outsider.post("/studies/ham/people/payment/undo/", {"paid_at": first_paid_at})
    assert [row.due for row in sheet.build_payment_sheet(study)] == [0, 0]
    for expected_message in ["0.65 is no longer recorded as paid", "already been undone"]:
        assert (
            expected_message
            in admin.post(f"{PAYMENT_PATH}undo/", {"paid_at": first_paid_at}, follow=True).text
        )
    assert [row.due for row in sheet.build_payment_sheet(study)] == [Decimal("0.50"), Decimal("0.15")]
    assert admin.post(f"{PAYMENT_PATH}undo/", {"paid_at": "yesterday"}).status_code == 400


def test_a_stale_rates_form_keeps_another_admins_change(study, ann):
    admin = create_client(add_member(study, Role.ADMIN))
    stale_values = {field.name: field.value() for field in admin.get(PAYMENT_PATH).context["form"]}
    Rates.objects.update(hourly=12)
    admin.post(PAYMENT_PATH, stale_values | {"screen_out_reward": "0.14"})
    assert Rates.objects.values_list("hourly", "screen_out_reward").get() == (12, Decimal("0.14"))


def test_a_practice_answer_that_became_a_study_label_earns_no_bonus_per_hit(study, ann):
    ann.judgments.filter(kind=HitKind.PRACTICE).update(kind=HitKind.STUDY, served_as=HitKind.PRACTICE)
    ann.judgments.filter(kind=HitKind.GOLD).update(kind=HitKind.STUDY, served_as=HitKind.GOLD)
    DeletedJudgment.objects.create(
        member=ann, uid="0" * 32, kind=HitKind.STUDY, served_as=HitKind.PRACTICE, status=HitStatus.FINISHED
    )
    assert sheet.build_payment_sheet(study)[0].hits == 2
