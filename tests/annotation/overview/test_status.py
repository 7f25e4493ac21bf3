from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.management import call_command
from django.utils import timezone

from annotation.judging import slots
from annotation.models import Prolific, Rates, Role
from annotation.overview.status import format_hours
from tests.support.factories import add_judgment, add_member, create_client, make_study


def add_timed_judgments(study, *, hours_ago=10, **fields):
    """Add six judgments of 30 s each, evenly spaced from `hours_ago` to now."""
    member = add_member(study)
    for index, pair in enumerate(study.pairs.all()):
        finished_at = timezone.now() - timedelta(hours=hours_ago * (1 - index / 5))
        add_judgment(member, pair, 2, 2, uts_ms=10_000, utsb_ms=20_000, finished_at=finished_at, **fields)


def test_the_figures_match_a_calculation_by_hand(study, admin, run_command, capsys):
    Rates.objects.create(study=study, per_hit=Decimal("0.25"))
    study.overlap = 3
    study.save()
    add_timed_judgments(study)
    expected = {
        "judgments_needed": 18,
        "judgments_done": 6,
        "judgments_remaining": 12,
        "judgments_per_hour": 0.5,
        "seconds_per_judgment": 30,
        "hours_to_finish": 24,
        "work_hours_to_finish": 0.1,
        "cost_so_far": 1.5,
        "cost_to_finish": 3,
    }
    status = run_command("status", "eggs")
    assert {name: status[name] for name in expected} == pytest.approx(expected, rel=0.01)
    call_command("status")
    assert " ".join(capsys.readouterr().out.split()).endswith(
        "eggs open 6 6 of 18 0.5 24 hours 6 min 1.50 3.00"
    )
    page = admin.get("/studies/eggs/overview/").text
    assert all(f"<dd>{figure}<" in page for figure in ("0.5", "24 hours", "6 min", "1.50", "3.00"))
    assert "1.50" not in create_client(add_member(study, Role.RESEARCHER)).get("/studies/eggs/overview/").text


def test_deleted_and_reopened_work_is_in_the_cost_but_does_not_raise_the_forecast(study, run_command):
    Rates.objects.create(study=study, per_hit=Decimal("0.25"))
    add_timed_judgments(study)
    run_command("remove", "eggs", "--pair", "q1", "d1-1", "--confirm", "eggs")
    run_command("correct_query", "eggs", "q2", "poach an egg", "--reopen")
    status = run_command("status", "eggs")
    assert [status[name] for name in ("cost_so_far", "judgments_remaining", "cost_to_finish")] == [1.5, 8, 2]


@pytest.mark.parametrize(
    ("hourly", "arrived_hours_ago", "expected"),
    [
        (0, 1, 4),  # 18 judgments take 3 batches of 6, and 2 rewards are on the sheet
        (120, 1, 10),  # 18 judgments of 30 s cost 18.00 at that rate
        (0, 25, 16),  # abandoned submissions add no judgments, so 6 judgments cost 8.00
    ],
)
def test_the_forecast_prorates_the_rewards_of_submissions_in_progress(
    study, run_command, hourly, arrived_hours_ago, expected
):
    Rates.objects.create(study=study, reward=4, hourly=hourly)
    study.overlap = 3
    study.save()
    slots.recount_slots(study)
    prolific = Prolific.objects.create(study=study, batch=6, completed_code="DONE")
    arrived_at = timezone.now() - timedelta(hours=arrived_hours_ago)
    for session in ("s1", "s2"):
        member = add_member(study, allowance=6)
        prolific.submissions.create(member=member, session=session, arrived_at=arrived_at)
        for pair in study.pairs.all()[:3]:
            add_judgment(member, pair, 2, 2, uts_ms=10_000, utsb_ms=20_000)
    status = run_command("status", "eggs")
    assert [status[name] for name in ("judgments_remaining", "cost_so_far", "cost_to_finish")] == [
        12,
        8,
        expected,
    ]


def test_there_is_no_forecast_without_recent_work_on_an_open_study(db, run_command):
    add_timed_judgments(make_study("a-paused", state="paused"))
    add_timed_judgments(make_study("b-stalled"), hours_ago=24 * 100)
    imported = make_study("c-imported")
    add_timed_judgments(imported, batch=imported.batches.get())
    make_study("d-empty", queries=0)
    statuses = run_command("status")["studies"]
    assert [status["judgments_remaining"] for status in statuses] == [6, 6, 6, 0]
    assert {
        (status["hours_to_finish"], status["finishes_at"], status["cost_so_far"]) for status in statuses
    } == {(None, None, None)}


@pytest.mark.parametrize(
    ("hours", "expected"), [(0, "0 min"), (1.5, "90 min"), (47, "47 hours"), (72, "3 days")]
)
def test_durations_are_formatted_in_a_fitting_unit(hours, expected):
    assert format_hours(hours) == expected
