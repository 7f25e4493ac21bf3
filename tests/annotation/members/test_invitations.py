import copy
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from io import StringIO
from urllib.parse import urlsplit

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client
from django.utils import timezone

from annotation.members.account_recovery import build_recovery_path
from annotation.members.invitations import create_invitation
from annotation.models import Member, Prolific, Role, Study
from annotation.study_settings.texts import revise_consent
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, create_client, make_study

AGREE = {"consent_version": 1}
ACCOUNT = {"username": "ada", "password1": "seven minutes exactly", "password2": "seven minutes exactly"}
JUDGE, CONSENT, LINKS = (f"/studies/eggs/{page}/" for page in ("judge", "consent", "people/links"))


def get_printed_path(*arguments):
    stdout = StringIO()
    call_command("invite", *arguments, stdout=stdout)
    return urlsplit(stdout.getvalue().strip()).path


def test_one_click_on_the_printed_link_gives_a_hit_and_the_least_privilege(client, study):
    path = get_printed_path("eggs")
    assert get_printed_path("eggs") == path
    assert "erase your data" in client.get(path).text
    assert not User.objects.exists()
    assert "uts_label" in client.post(path, AGREE | {"role": 3}, follow=True).text
    member = study.members.get()
    assert (member.role, member.consent_version) == (Role.ASSESSOR, 1)
    assert not member.user.has_usable_password()


def test_inviting_to_an_unknown_study_names_the_known_ones(study):
    with pytest.raises(CommandError, match="Studies here: eggs"):
        get_printed_path("egs")


def test_joining_twice_makes_one_member_and_one_account_serves_two_studies(client, study):
    link = create_invitation(study)
    client.post(link.path, AGREE | {"name": "Zoë"})
    client.post(link.path, AGREE | {"name": "Other"})
    client.post(create_invitation(make_study("ham", queries=0)).path, AGREE)
    assert [member.name for member in User.objects.get().memberships.order_by("pk")] == ["Zoë", ""]
    assert study.invitations.get().joined == 1


@pytest.mark.parametrize(("role", "link_role"), [(Role.ADMIN, Role.ASSESSOR), (Role.ASSESSOR, Role.ADMIN)])
def test_a_link_never_changes_an_existing_role(study, role, link_role):
    create_client(add_member(study, role)).post(create_invitation(study, link_role).path, AGREE)
    assert study.members.get().role == role


def test_declining_stores_nothing(client, study):
    assert "declined" in client.post(create_invitation(study).path, AGREE | {"decline": 1}).text
    assert not User.objects.exists()
    assert not study.arrivals.exists()


def test_a_revoked_link_admits_no_one_and_keeps_those_who_joined(client, study):
    link = create_invitation(study)
    client.post(link.path, AGREE)
    create_client(add_member(study, Role.ADMIN)).post(LINKS, {"revoke": link.pk})
    assert Client().post(link.path, AGREE).status_code == 404
    assert client.get(JUDGE).status_code == 200


def test_an_admin_cannot_revoke_another_studys_link(study):
    link = create_invitation(make_study("ham", queries=0))
    create_client(add_member(study, Role.ADMIN)).post(LINKS, {"revoke": link.pk})
    assert Client().get(link.path).status_code == 200


def test_a_closed_study_takes_no_new_assessor(client, db):
    assert client.post(create_invitation(make_study(state="closed")).path, AGREE).status_code == 410
    assert not Member.objects.exists()


def test_a_staff_link_needs_a_password_and_admits_one_person(client, study):
    path = get_printed_path("eggs", "--role", "researcher")
    assert client.post(path, AGREE).status_code == 200
    assert client.post(path, ACCOUNT, follow=True).resolver_match.url_name == "overview"
    assert Client().post(path, ACCOUNT | {"username": "eve"}).status_code == 404
    member = study.members.get()
    assert (member.role, member.user.is_superuser) == (Role.RESEARCHER, False)


def test_a_staff_link_rejects_a_duplicate_username_and_expires(client, study):
    User.objects.create_superuser("Ada")
    link = create_invitation(study, Role.ADMIN)
    assert "already exists" in client.post(link.path, ACCOUNT).text
    study.invitations.update(expires_at=timezone.now())
    assert client.get(link.path).status_code == 404


def test_a_guest_who_takes_a_staff_link_keeps_their_other_study(client, study):
    client.post(create_invitation(study).path, AGREE)
    client.post(create_invitation(make_study("ham", queries=0), Role.ADMIN).path, ACCOUNT)
    assert get_user(client).username == "ada"
    assert get_user(client).memberships.count() == 2


def test_agreeing_to_terms_that_have_since_changed_is_no_consent(client, study):
    revise_consent(study, "New terms.", seen_version=1)
    assert "New terms." in client.post(create_invitation(study).path, AGREE, follow=True).text
    assert client.post(CONSENT, AGREE).url == CONSENT
    assert study.members.get().consent_version is None
    assert client.post(CONSENT, {"consent_version": 2}).url == JUDGE


def test_withdrawing_consent_frees_the_lease_and_stops_the_work(study):
    assessor = AssessorClient(study)
    leased = assessor.lease_hit()
    assessor.client.post(CONSENT, AGREE | {"decline": 1})
    assert study.pairs.get(pk=leased.pair_id).open_slots == 2
    assert assessor.client.get(JUDGE).url == CONSENT


def test_joins_from_one_address_stop_at_the_hourly_limit(study):
    path = create_invitation(study).path

    def post_join(address="203.0.113.7"):
        return Client(REMOTE_ADDR=address).post(path, AGREE).status_code

    assert [post_join() for _ in range(101)] == [302] * 100 + [429]
    assert post_join("203.0.113.8") == 302
    study.arrivals.update(at=timezone.now() - timedelta(minutes=61))
    assert post_join() == 302
    assert "203.0.113" not in study.arrivals.get().address


def test_one_ipv6_network_is_one_address(db):
    path = create_invitation(make_study(join_limit=1, queries=0)).path
    addresses = ["2001:db8::1", "2001:db8::2", "2001:db8:1::1"]
    assert [Client(REMOTE_ADDR=address).post(path, AGREE).status_code for address in addresses] == [
        302,
        429,
        302,
    ]


def test_the_limit_is_exact_for_concurrent_joins(transactional_db):
    path = create_invitation(make_study(join_limit=5, queries=0)).path

    def post_join(_):
        try:
            return Client().post(path, AGREE).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(post_join, range(12))) == [302] * 5 + [429] * 7
    assert Study.objects.get().members.count() == 5


def test_a_recovery_link_transfers_one_membership_and_not_the_account(client, study):
    assessor = AssessorClient(study)
    judgment, account = assessor.judge_hit(), assessor.member.user
    other_membership = Member.objects.create(
        study=make_study("ham", queries=0), user=account, role=Role.ADMIN
    )
    page = (
        create_client(add_member(study, Role.ADMIN)).get(f"/studies/eggs/people/{judgment.member_id}/").text
    )
    path = re.search(r'/rejoin/[^"]+', page)[0]
    client.get(path)
    assert assessor.client.get(JUDGE).status_code == 200
    assert client.post(path).url == JUDGE
    assert get_user(client).memberships.get() == judgment.member
    assert client.get("/studies/ham/settings/").status_code == 404
    assert account.memberships.get() == other_membership
    assert Client().post(path).status_code == 404


def test_a_recovery_link_never_transfers_staff_or_replaces_another_member(client, study):
    member, admin = add_member(study), add_member(study, Role.ADMIN)
    path = build_recovery_path(member)
    assert build_recovery_path(admin) is None
    assert create_client(admin).post(path).status_code == 409
    assert client.post(path.replace(":", ":x")).status_code == 404
    study.members.update(role=Role.ADMIN)
    assert client.post(path).status_code == 404


def load_form(client, url):
    """Return the hidden fields of the page at `url`."""
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', client.get(url).text))


@pytest.mark.parametrize("route", ["invite link", "Prolific"])
@pytest.mark.parametrize("has_first_cookies", [False, True])
def test_a_repeated_join_form_creates_one_assessor(study, route, has_first_cookies):
    prolific = Prolific.objects.create(study=study, completed_code="DONE")
    url = (
        f"{prolific.path}?PROLIFIC_PID=a&STUDY_ID=b&SESSION_ID=c"
        if route == "Prolific"
        else create_invitation(study).path
    )
    first, second = Client(enforce_csrf_checks=True), Client(enforce_csrf_checks=True)
    form = load_form(first, url)
    initial_cookies = copy.deepcopy(first.cookies)
    assert first.post(url, form).url == JUDGE
    second.cookies = copy.deepcopy(first.cookies) if has_first_cookies else initial_cookies
    assert second.post(url, form).url == JUDGE
    assert get_user(first) == get_user(second) == study.members.get().user


def test_an_old_join_form_does_not_sign_in_as_the_earlier_assessor(client, study):
    path = create_invitation(study).path
    form = load_form(client, path)
    client.post(path, form)
    User.objects.update(date_joined=timezone.now() - timedelta(minutes=3))
    other_browser = Client()
    other_browser.post(path, form)
    assert get_user(other_browser) != get_user(client)


def test_another_expired_form_still_fails_the_csrf_check(study):
    client, path = Client(enforce_csrf_checks=True), create_invitation(study).path
    other_tab_form = load_form(client, path)
    client.post(path, load_form(client, path))
    assert client.post(path, other_tab_form | {"decline": 1}).status_code == 403


def test_a_member_who_declines_on_the_invite_link_withdraws_consent(study):
    assessor = AssessorClient(study)
    assert (
        "withdrawn your consent" in assessor.client.post(create_invitation(study).path, {"decline": 1}).text
    )
    assert assessor.client.get(JUDGE).url == CONSENT


def post_removal(study, member, **fields):
    admin = create_client(add_member(study, Role.ADMIN))
    return admin.post(f"/studies/eggs/people/{member.pk}/", {"remove": "on"} | fields, follow=True)


def test_a_removed_assessor_cannot_rejoin_by_the_same_link_in_any_browser(client, study):
    used_link, other_link = create_invitation(study), create_invitation(study)
    old_path = used_link.path
    client.post(old_path, AGREE)
    assert "1 invite link was replaced" in post_removal(study, study.members.get()).text
    assert [browser.post(old_path, AGREE).status_code for browser in (client, Client())] == [404, 404]
    assert client.post(other_link.path, AGREE).status_code == 403
    assert study.members.filter(role=Role.ASSESSOR).count() == 1
    used_link.refresh_from_db()
    assert [Client().post(link.path, AGREE).url for link in (used_link, other_link)] == [JUDGE, JUDGE]


def test_a_link_that_is_kept_admits_others_but_not_the_removed_browser(client, study):
    path = create_invitation(study).path
    client.post(path, AGREE)
    post_removal(study, study.members.get(), keep_links="on")
    prolific = Prolific.objects.create(study=study, completed_code="DONE")
    for url in (path, f"{prolific.path}?PROLIFIC_PID=a&STUDY_ID=b&SESSION_ID=c"):
        assert "An admin removed you" in client.get(url).text
    assert client.post(path, AGREE).status_code == 403
    assert Client().post(path, AGREE).url == JUDGE


def test_removal_replaces_every_link_when_the_one_that_was_used_is_unknown(study):
    paths = [create_invitation(study).path, create_invitation(study).path]
    assert "2 invite links were replaced" in post_removal(study, add_member(study)).text
    assert [Client().get(path).status_code for path in paths] == [404, 404]


def test_a_staff_link_restores_a_removed_membership(study):
    researcher = add_member(study, Role.RESEARCHER)
    Member.objects.create(study=make_study("ham", queries=0), user=researcher.user)
    client = create_client(researcher)
    post_removal(study, researcher)
    client.post(create_invitation(study, Role.RESEARCHER).path)
    assert study.members.get(user=researcher.user, role=Role.RESEARCHER) == researcher
