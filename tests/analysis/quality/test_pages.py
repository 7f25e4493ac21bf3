import re
from datetime import timedelta

import pytest
from django.utils import timezone

from analysis.models import Audit
from annotation.models import Adjudication, Check, Judgment, Role
from jobs.models import Job
from tests.support.assessor import AssessorClient
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study
from tests.support.workers import run_queued_jobs

pytestmark = pytest.mark.django_db
URL = "/studies/eggs/quality/"


@pytest.fixture
def admin(study):
    return create_client(add_member(study, Role.ADMIN))


def get_audited_page(client, path=""):
    Job.objects.update(ended_at=timezone.now() - timedelta(minutes=5))
    client.get(URL + path)
    assert [job.error for job in run_queued_jobs() if job.state != "finished"] == []
    return client.get(URL + path)


def add_assessors_with_judgments(study):
    """Add two assessors who agree and one who labels every pair Perfect, and return the three."""
    members = [add_member(study, name=name) for name in ("Ann Lee", "Bob Ray", "Spam <b>")]
    for n in range(12):
        pair = add_pair(study, "many", f"m{n}")
        for member, label in zip(members, [n % 4, n % 4, 4], strict=True):
            add_judgment(member, pair, label, label, uts_ms=4000, utsb_ms=8000)
    return members


def test_a_study_with_no_work_starts_no_job(admin):
    assert "once people have judged" in admin.get(URL).text
    assert "No pair is waiting" in admin.get(URL + "review/").text
    assert not Job.objects.exists()


def test_the_page_computes_automatically_and_shows_names_only_to_admins(study, admin):
    spam = add_assessors_with_judgments(study)[2]
    page = get_audited_page(admin).text
    assert "1 of 3 assessors has a flag" in page
    assert "100% of page labels are Perfect, against 0% for the others" in page
    assert "Spam &lt;b&gt;" in page and "12 s" in page
    researcher = create_client(add_member(study, Role.RESEARCHER))
    page = researcher.get(URL).text
    assert spam.pseudonym in page and "Spam" not in page and "Exclude<" not in page
    assert researcher.post(f"{URL}people/{spam.pk}/exclusion/").status_code == 403


def test_stale_figures_say_so_and_refresh_after_a_rest(study, admin):
    ann = add_assessors_with_judgments(study)[0]
    assert "has changed" not in get_audited_page(admin).text
    add_judgment(ann, study.pairs.get(document__key="d1-1"), 1, 1)
    assert "has changed" in admin.get(URL).text
    assert Job.objects.count() == 1
    page = get_audited_page(admin)
    assert "has changed" not in page.text
    assert [row["judgments"] for row in page.context["page"]] == [12, 13, 12]


def test_excluding_keeps_labels_reopens_pairs_and_can_be_undone(study, admin):
    ann, pair = add_member(study), study.pairs.first()
    for person in (ann, add_member(study)):
        add_judgment(person, pair, 1, 1)

    def get_state():
        pair.refresh_from_db()
        return Judgment.objects.count(), Judgment.objects.counted().count(), pair.open_slots

    assert "Undo" in admin.post(f"{URL}people/{ann.pk}/exclusion/", follow=True).text
    assert get_state() == (2, 1, 1)
    admin.post(f"{URL}people/{ann.pk}/exclusion/", {"undo": ""})
    assert get_state() == (2, 2, 0)
    stranger = add_member(make_study("other"))
    assert admin.post(f"{URL}people/{stranger.pk}/exclusion/").status_code == 404


def test_gold_answers_are_marked_by_the_checks_as_they_now_stand(study, admin):
    study.gold_share = 1
    study.save(update_fields=["gold_share"])
    for n, accepted in enumerate([[2], [2, 3], [0]]):
        pair = add_pair(study, f"gold{n}", f"g{n}", check_only=True)
        check = Check.objects.create(study=study, pair=pair, utsb_accepted=accepted)
    AssessorClient(study).judge_all()

    def get_stats():
        [row] = get_audited_page(admin).context["page"]
        return row["judgments"], row["gold"], round(row["gold_accuracy"], 2), row["missed"]

    assert get_stats() == (6, 3, 0.67, 1)
    admin.post(f"{URL}checks/{check.pair_id}/remove/")
    assert get_stats() == (6, 2, 1, 0)


def test_the_queue_leads_from_the_worst_dispute_through_rulings_to_its_end(study, admin):
    ann, bob, gone = add_member(study), add_member(study), add_member(study, excluded=True)
    mild, worst, calm = study.pairs.order_by("pk")[:3]
    for pair, labels in [(mild, [1, 2, 1]), (worst, [0, 4, 0]), (calm, [3, 3, 0])]:
        for person, label in zip([ann, bob, gone], labels, strict=True):
            add_judgment(person, pair, label, label)
    rows = get_audited_page(admin, "review/").context["rows"]
    assert [(row["pk"], row["labels"]) for row in rows] == [
        (worst.pk, ["Bad", "Perfect"]),
        (mild.pk, ["Fair", "Good"]),
    ]

    response = admin.post(
        f"{URL}review/{worst.pk}/", {"utsb_label": 0, "note": "Spam", "review": ""}, follow=True
    )
    assert response.context["pair"] == mild
    assert admin.get(f"{URL}review/{mild.pk}/next/").url == URL + "review/"
    assert [row["pk"] for row in admin.get(URL + "review/").context["rows"]] == [mild.pk]
    assert [row["ruling"] for row in admin.get(URL + "review/?decided").context["rows"]] == ["Bad"]
    study.refresh_from_db()
    assert study.revision > Audit.objects.get().revision

    admin.post(f"{URL}review/{worst.pk}/", {"withdraw": ""})
    assert not Adjudication.objects.exists()


@pytest.mark.parametrize("label", ["5", "-1", "", "Good"])
def test_a_ruling_off_the_scale_is_refused(study, admin, label):
    response = admin.post(f"{URL}review/{study.pairs.first().pk}/", {"utsb_label": label}, follow=True)
    assert "Choose one of" in response.text
    assert not Adjudication.objects.exists()


def test_unfinished_work_and_labels_without_a_snippet_stage_give_no_false_figures(study, admin):
    AssessorClient(study).lock_hit()
    assert "once people have judged" in get_audited_page(admin).text
    add_judgment(
        add_member(study), study.pairs.first(), None, 3, benefit="", reason="", batch=study.batches.get()
    )
    page = get_audited_page(admin).text
    assert page.count('<td class="number">–') == 7


def test_someone_who_only_skips_is_listed_and_can_be_excluded(study):
    ann = AssessorClient(study)
    for _ in range(2):
        ann.post_step(ann.lease_hit(), "skip", skip_cause="other")
    page = create_client(add_member(study, Role.ADMIN)).get("/studies/eggs/quality/").text
    assert "2 skipped" in page
    assert f"/quality/people/{ann.member.pk}/exclusion/" in page


@pytest.mark.parametrize("fields", [{"utsb_label": 1}, {"withdraw": ""}])
def test_a_stale_page_cannot_replace_or_withdraw_a_newer_ruling(study, admin, fields):
    pair = study.pairs.first()

    def read_version():
        return re.search(
            'name="version" value="(.*?)"', admin.get(f"/studies/eggs/queries/pairs/{pair.pk}/").text
        )[1]

    stale_version, url = read_version(), f"{URL}review/{pair.pk}/"
    admin.post(url, {"utsb_label": 4, "version": stale_version})
    assert "The ruling changed" in admin.post(url, fields | {"version": stale_version}, follow=True).text
    assert Adjudication.objects.get().utsb_label == 4
    admin.post(url, fields | {"version": read_version()})
    assert not Adjudication.objects.filter(utsb_label=4).exists()


def test_a_practice_answer_that_became_a_label_is_disputed_but_does_not_penalise_its_assessor(study, admin):
    learner, other = add_member(study), add_member(study)
    first, second = study.pairs.order_by("pk")[:2]
    add_judgment(learner, first, 0, 0, served_as="practice")
    add_judgment(other, first, 4, 4)
    for member in (learner, other):
        add_judgment(member, second, 2, 2)
    get_audited_page(admin)
    audit = Audit.objects.get()
    assert [(row["shared"], row["bias"]) for row in audit.assessors] == [(1, 0), (1, 0)]
    assert audit.disputes == [[first.pk, 4]]
