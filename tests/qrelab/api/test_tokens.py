"""A token's life: its creation by page or command, and each way in which it ends."""

import re
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.forms import model_to_dict
from django.utils import timezone

from annotation.lifecycle.cloning import clone_study
from annotation.lifecycle.studies import delete_study, rename_study
from annotation.members.erasure import erase_member
from annotation.members.roles import remove_member, set_role
from annotation.models import ApiToken, Member, Role
from qrelab.api.tokens import authenticate_token, create_token
from tests.support.api import create_api_client
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_member, create_client, make_study

PAGE = "/studies/eggs/tokens/"


def run_command(capsys, *arguments):
    call_command("create_token", "eggs", *arguments)
    return authenticate_token(capsys.readouterr().out.removesuffix("\n"))


def test_the_page_shows_a_secret_once_and_stores_only_its_hash(study):
    client = create_client(member := add_member(study, Role.RESEARCHER))
    response = client.post(PAGE, {"name": "<b>CI", "role": Role.RESEARCHER, "days": 7})
    secret = re.search(r"qrelab-[0-9a-f]{64}", response.text)[0]
    token = authenticate_token(secret)
    assert (token.member, token.role, "no-store" in response["Cache-Control"]) == (member, 2, True)
    assert (token.expires_at - token.created_at) / timedelta(days=1) == pytest.approx(7)
    page = client.get(PAGE).text
    assert secret[7:] not in page + str(model_to_dict(token)) and "&lt;b&gt;CI" in page
    assert ApiToken.objects.get().last_used_on == timezone.localdate()


def test_a_researcher_creates_no_admin_token_and_sees_and_revokes_only_their_own(study):
    admin, researcher = add_member(study, Role.ADMIN), add_member(study, Role.RESEARCHER)
    secrets = [
        create_token(study, member, Role.RESEARCHER, name=f"of {member}") for member in (admin, researcher)
    ]
    paths = [f"{PAGE}{authenticate_token(secret).pk}/revoke/" for secret in secrets]
    client = create_client(researcher)
    assert client.post(PAGE, {"name": "CI", "role": Role.ADMIN}).status_code == 400
    assert f"of {admin}" not in client.get(PAGE).text and client.post(paths[0]).status_code == 404
    assert create_client(admin).post(paths[1]).status_code == 302
    assert [bool(authenticate_token(secret)) for secret in secrets] == [True, False]


def test_the_command_chooses_an_owner_who_has_the_role(study, capsys):
    assert run_command(capsys, "--role=admin").member is None
    researcher, admin = add_member(study, Role.RESEARCHER), add_member(study, Role.ADMIN)
    token = run_command(capsys)
    assert (token.member, token.role, token.expires_at) == (admin, Role.RESEARCHER, None)
    assert run_command(capsys, "--user", researcher.name).member == researcher
    for arguments, message in [
        (["--role=admin", "--user", researcher.name], "more rights than its owner"),
        (["--user=nobody"], "no member with the username 'nobody'"),
        (["--days=0"], "days must be from 1"),
    ]:
        with pytest.raises(CommandError, match=message):
            run_command(capsys, *arguments)


ENDINGS = {
    "expiry": lambda member: member.api_tokens.update(expires_at=timezone.now()),
    "demotion": lambda member: [set_role(member, role) for role in (Role.RESEARCHER, Role.ADMIN)],
    "role column": lambda member: Member.objects.filter(pk=member.pk).update(role=Role.ASSESSOR),
    "deactivation": lambda member: type(member.user).objects.update(is_active=False),
    "removal": remove_member,
    "erasure": erase_member,
    "erasure that keeps labels": lambda member: erase_member(member, keep_labels=True),
    "deletion": lambda member: delete_study(member.study, typed_name="eggs"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_token_ends(study, ending):
    add_member(study, Role.ADMIN)
    client = create_api_client(member := add_member(study, Role.ADMIN), Role.RESEARCHER)
    assert client.get("progress").status_code == 200
    ENDINGS[ending](member)
    assert client.get("progress").status_code == 401
    assert ApiToken.objects.exists() == (ending in ("expiry", "role column", "deactivation"))


def test_a_token_survives_a_promotion_and_a_rename_and_is_not_cloned(study):
    client = create_api_client(member := add_member(study, Role.RESEARCHER))
    set_role(member, Role.ADMIN)
    clone_study(study, "copy", with_pairs=True, creator=member.user)
    rename_study(study, "hens")
    assert ApiToken.objects.count() == 1 and client.get("exports/pairs").status_code == 403
    statuses = [client.get(f"/api/v1/studies/{slug}").status_code for slug in ("eggs", "hens", "copy")]
    assert statuses == [200, 200, 404]


@pytest.mark.slow
def test_the_pages_work_in_a_browser_and_load_nothing_from_elsewhere(page, live_server):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    sign_in(page, add_member(make_study(), Role.ADMIN))
    page.goto(PAGE)
    page.get_by_label("Name").fill("CI")
    page.get_by_role("button", name="Create a token").click()
    secret = page.get_by_role("textbox", name="Your new token").input_value()
    assert authenticate_token(secret) and find_accessibility_violations(page) == []
    page.get_by_role("button", name="Revoke").click()
    page.get_by_role("link", name="API reference").click()
    page.locator("#import_runs summary").click()
    assert "list of file" in page.locator("#import_runs").inner_text()
    assert not authenticate_token(secret) and all(url.startswith(live_server.url) for url in urls)
