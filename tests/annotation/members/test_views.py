import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.core import serializers
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from annotation.accounts.guests import create_guest
from annotation.importers import tasks
from annotation.members.account_recovery import build_recovery_path
from annotation.members.invitations import create_invitation
from annotation.models import Adjudication, Member, Prolific, Role, Study
from annotation.payments import sheet
from jobs.models import Job
from jobs.progress import ignore_progress
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, create_client, make_study


@pytest.fixture
def admin(study):
    return add_member(study, Role.ADMIN)


@pytest.fixture
def post_action(admin):
    client = create_client(admin)
    return lambda member, **fields: client.post(f"/studies/eggs/people/{member.pk}/", fields, follow=True)


def dump_database():
    return "".join(serializers.serialize("json", model._base_manager.all()) for model in apps.get_models())


def test_the_list_filters_members_and_escapes_their_names(study, admin):
    AssessorClient(study, name="<b>Zoe</b>").judge_hit()
    response = create_client(admin).get("/studies/eggs/people/", {"q": "zoe"})
    assert [count for _, count in response.context["rows"]] == [1]
    assert "&lt;b&gt;Zoe" in response.text


def test_a_new_role_takes_effect_immediately(study, post_action):
    member = add_member(study, allowance=2)
    client = create_client(member)
    post_action(member, role=Role.ADMIN.value)
    assert client.get("/studies/eggs/settings/").status_code == 200
    assert study.members.get(pk=member.pk).allowance is None
    post_action(member, role=Role.RESEARCHER.value)
    assert client.get("/studies/eggs/settings/").status_code == 403


def test_no_one_becomes_staff_without_a_password(study, post_action):
    guest = Member.objects.create(study=study, user=create_guest())
    assert "Staff need a password" in post_action(guest, role=Role.RESEARCHER.value).text
    assert study.members.get(pk=guest.pk).role == Role.ASSESSOR


@pytest.mark.parametrize(
    "action", [{"role": 2}, {"remove": 1}, {"erase": "all"}, {"erase": "identity"}], ids=str
)
def test_the_last_admin_stays_until_there_is_another(study, admin, post_action, action):
    assert "needs an admin" in post_action(admin, confirm=admin.pseudonym, **action).text
    other = add_member(study, Role.ADMIN)
    assert post_action(admin, confirm=admin.pseudonym, **action).status_code == 200
    assert study.members.get(role=Role.ADMIN) == other


def test_a_removed_admin_cannot_rejoin_by_a_known_staff_link(study, post_action):
    other, link = add_member(study, Role.ADMIN), create_invitation(study, Role.ADMIN)
    client = create_client(other)
    post_action(other, remove=1)
    assert client.post(link.path).status_code == 404


def test_removal_revokes_access_releases_the_lease_and_keeps_the_labels(study, post_action):
    assessor = AssessorClient(study)
    finished, leased = assessor.judge_hit(), assessor.lease_hit()
    post_action(assessor.member, remove=1)
    assert assessor.client.get(assessor.url).url.startswith("/sign-in/")
    assert study.pairs.get(pk=leased.pair_id).open_slots == 2
    assert list(study.judgments.counted()) == [finished]


def test_a_member_of_another_study_is_not_found(post_action):
    outsider = add_member(make_study("ham", queries=0))
    assert post_action(outsider, erase="all", confirm=outsider.pseudonym).status_code == 404


@pytest.fixture
def zoe(study):
    zoe = AssessorClient(study, name="Zoe Private")
    prolific = Prolific.objects.create(study=study, completed_code="DONE")
    prolific.submissions.create(member=zoe.member, participant="private-pid", session="private-session")
    zoe.member.payments.create(amount=1)
    finished = zoe.judge_hit(utsb_label=3, reason="other", note="a private note")
    Adjudication.objects.create(pair=finished.pair, member=zoe.member, utsb_label=3, note="a private ruling")
    zoe.post_step(zoe.lease_hit(), "skip", skip_cause="language")
    zoe.lock_hit()
    return zoe.member


def test_erasure_requires_the_pseudonym_as_confirmation(zoe, post_action):
    assert "Nothing was erased" in post_action(zoe, erase="all", confirm="yes").text
    assert zoe.judgments.count() == 3


def test_erasure_deletes_all_their_data_and_reopens_their_pairs(study, zoe, post_action):
    kept = AssessorClient(study).judge_hit()
    revision = Study.objects.get().revision
    post_action(zoe, erase="all", confirm=zoe.pseudonym)
    dump = dump_database()
    assert "private" not in dump.lower()
    assert zoe.pseudonym not in dump
    assert not User.objects.filter(pk=zoe.user_id).exists()
    assert list(study.judgments.all()) == [kept]
    assert sorted(study.pairs.values_list("open_slots", "skips")) == [(1, 0)] + [(2, 0)] * 5
    assert Study.objects.get().revision > revision


def test_erasing_the_identity_keeps_the_labels_under_a_new_pseudonym(study, zoe, post_action):
    post_action(zoe, erase="identity", confirm=zoe.pseudonym)
    dump = dump_database()
    assert "private" not in dump.lower()
    assert zoe.pseudonym not in dump
    assert study.judgments.counted().get().utsb_label == 3
    assert sheet.build_payment_sheet(study) == []


def test_erasure_keeps_the_account_of_a_site_admin_or_another_studys_member(study, post_action):
    shared, site_admin = add_member(study), add_member(study)
    Member.objects.create(study=make_study("ham", queries=0), user=shared.user)
    User.objects.filter(pk=site_admin.user_id).update(is_superuser=True)
    for member in (shared, site_admin):
        post_action(member, erase="all", confirm=member.pseudonym)
    assert study.members.count() == 1
    assert User.objects.filter(pk__in=[shared.user_id, site_admin.user_id]).count() == 2


@pytest.mark.parametrize("first", ["removed", "moved"])
def test_erasure_leaves_no_account_after_a_removal_or_transfer(study, post_action, client, first):
    member = add_member(study)
    post_action(member, remove=1) if first == "removed" else client.post(build_recovery_path(member))
    post_action(member, erase="all", confirm=member.pseudonym)
    assert not User.objects.filter(pk=member.user_id).exists()


def test_erasing_an_imported_assessor_deletes_the_upload_that_names_them(study, post_action):
    upload = ContentFile(b"query_id,doc_id,assessor,label\nq1,d1-1,Zoe Private,4\n", "labels.csv")
    job = tasks.queue_import(
        study, "annotation.importers.labels.import_labels_file", "labels.csv", {"file": upload}, preview=False
    )
    Job.objects.update(state="finished", result=tasks.run_import_job(ignore_progress, **job.arguments))
    key = job.arguments["files"]["file"]["keys"]["."]
    zoe = study.members.get(name="Zoe Private")
    post_action(zoe, erase="identity", confirm=zoe.pseudonym)
    assert "private" not in dump_database().lower()
    assert not default_storage.exists(key)
