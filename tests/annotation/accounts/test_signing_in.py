from io import StringIO
from urllib.parse import urlsplit

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import Client

from annotation.accounts.first_admin import get_setup_path
from annotation.accounts.guests import create_guest
from annotation.accounts.links import build_personal_path, build_sign_in_path
from annotation.models import Member, Role
from tests.support.factories import add_member, create_client, make_study

pytestmark = pytest.mark.django_db
PASSWORD = "seven minutes exactly"
NEW_ACCOUNT = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD}
NEW_PASSWORD = {"new_password1": "another good phrase", "new_password2": "another good phrase"}


def sign_in(client, password, **options):
    return client.post("/sign-in/", {"username": "ada", "password": password}, **options)


@pytest.fixture
def ada():
    return User.objects.create_user("ada", password=PASSWORD)


@pytest.fixture
def guest(study):
    return Member.objects.create(study=study, user=create_guest())


def test_the_first_admin_claims_orphaned_studies_and_the_link_expires(client, study):
    path = get_setup_path()
    client.post(path, NEW_ACCOUNT)
    assert get_user(client).is_superuser
    assert study.members.get().role == Role.ADMIN
    assert get_setup_path() is None
    assert Client().post(path, NEW_ACCOUNT | {"username": "eve"}).status_code == 404
    assert User.objects.count() == 1


def test_a_guessed_setup_link_or_a_weak_password_creates_no_one(client):
    assert client.post(f"/setup/{'0' * 32}/", NEW_ACCOUNT).status_code == 404
    weak = {"username": "ada", "password1": "password123", "password2": "password123"}
    assert "too common" in client.post(get_setup_path(), weak).text
    assert not User.objects.exists()


def test_a_site_admin_claims_only_studies_without_an_admin(client, study):
    theirs = make_study("theirs", queries=0)
    add_member(theirs, Role.ADMIN)
    user = User.objects.create_superuser("ada", password=PASSWORD)
    sign_in(client, PASSWORD)
    assert [member.study for member in user.memberships.all()] == [study]


def test_home_lists_only_ones_own_studies(study):
    make_study("secret-plan", queries=0)
    page = create_client(add_member(study)).get("/").text
    assert "eggs" in page
    assert "secret-plan" not in page
    assert "New study" not in page


def test_five_wrong_passwords_lock_out_the_right_one_but_not_other_people(client, ada):
    for _ in range(5):
        sign_in(client, "a guess")
    response = sign_in(client, PASSWORD)
    assert response.status_code == 429
    assert "Too many attempts" in response.text
    assert not get_user(client).is_authenticated
    User.objects.create_user("bob", password=PASSWORD)
    assert client.post("/sign-in/", {"username": "bob", "password": PASSWORD}).status_code == 302


def test_other_spellings_of_a_name_and_forged_addresses_give_no_more_guesses(client, ada):
    for n, name in enumerate(["ada", " ada", "ada ", "ａda", "adａ"]):
        headers = {"X-Forwarded-For": f"203.0.113.{n}"}
        client.post("/sign-in/", {"username": name, "password": "a guess"}, headers=headers)
    assert sign_in(client, PASSWORD).status_code == 429


def test_signing_in_never_leads_to_another_site(client, ada):
    assert sign_in(client, PASSWORD, query_params={"next": "https://example.org/"}).url == "/"


def test_a_one_time_link_survives_a_preview_ends_a_lockout_and_works_once(client, ada):
    for _ in range(5):
        sign_in(client, "a guess")
    out = StringIO()
    call_command("sign_in_link", "ada", stdout=out)
    path = urlsplit(out.getvalue().strip()).path
    assert client.get(path).status_code == 200
    assert not get_user(client).is_authenticated
    client.post(path)
    assert get_user(client) == ada
    assert Client().post(path).status_code == 404
    client.post("/account/", NEW_PASSWORD)
    assert sign_in(Client(), NEW_PASSWORD["new_password1"]).status_code == 302


def test_a_one_time_link_opens_no_other_account(client, ada):
    bob = User.objects.create_user("bob")
    assert client.post(build_sign_in_path(bob).replace(f"/{bob.pk}/", f"/{ada.pk}/")).status_code == 404


def test_a_link_for_an_unknown_account_names_the_known_ones(ada):
    with pytest.raises(CommandError, match="Accounts here: ada"):
        call_command("sign_in_link", "adda")


def test_changing_a_password_needs_the_old_one_and_signs_out_other_browsers(client, ada):
    other = Client()
    sign_in(client, PASSWORD)
    sign_in(other, PASSWORD)
    assert "not your current" in client.post("/account/", NEW_PASSWORD | {"old_password": "a guess"}).text
    client.post("/account/", NEW_PASSWORD | {"old_password": PASSWORD})
    assert get_user(client) == ada
    assert not get_user(other).is_authenticated


def test_guessing_the_old_password_is_locked_out_too(client, ada):
    sign_in(client, PASSWORD)
    for _ in range(5):
        client.post("/account/", NEW_PASSWORD | {"old_password": "a guess"})
    assert client.post("/account/", NEW_PASSWORD | {"old_password": PASSWORD}).status_code == 429
    assert User.objects.get().check_password(PASSWORD)


def test_a_personal_link_brings_a_guest_back_until_they_replace_it(guest):
    first, second, path = create_client(guest), Client(), build_personal_path(guest.user)
    assert path in first.get("/account/").text
    second.post(path)
    assert get_user(second) == guest.user
    first.post("/account/link/")
    assert get_user(first) == guest.user
    assert not get_user(second).is_authenticated
    assert second.post(path).status_code == 404


def test_a_guest_who_chooses_a_password_keeps_their_study_and_loses_the_link(client, guest):
    path = build_personal_path(guest.user)
    create_client(guest).post("/account/", NEW_ACCOUNT)
    assert client.post(path).status_code == 404
    sign_in(client, PASSWORD)
    assert get_user(client).memberships.get() == guest


def test_a_personal_link_never_opens_a_staff_account(client, guest):
    path = build_personal_path(guest.user)
    Member.objects.update(role=Role.RESEARCHER)
    assert client.post(path).status_code == 404


def test_signing_out_takes_a_post(guest):
    client = create_client(guest)
    assert client.get("/sign-out/").status_code == 405
    client.post("/sign-out/")
    assert not get_user(client).is_authenticated
