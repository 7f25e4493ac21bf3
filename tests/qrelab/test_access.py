"""Walks every route. One that is not listed here must be for a study's admins alone."""

import pytest
from django.test import Client
from django.urls import reverse

from annotation.models import Role
from qrelab.api import dispatch
from tests.support.api import create_api_client
from tests.support.factories import add_member, create_client, make_study
from tests.support.routes import iter_api_operations, iter_routes

# These check a password, a token or a signature of their own, and reveal nothing without one.
PUBLIC = set(
    """health sign-in first-admin one-time-sign-in personal-sign-in
    join way-back prolific prolific-webhook api""".split()
)
SIGNED_IN = set(
    """home account replace-personal-link sign-out new-study
    deleted-studies download-deletion-export discard-deletion-export""".split()
)
ASSESSOR = set(
    """study consent instructions judge lock finish skip last correct renew live feedback
    picture frame frame-asset""".split()
)
RESEARCHER = set(
    """overview preview jobs job job-result cancel-job retry-job rankers trained-rankers trained-ranker
    experiment-result experiment-file probes probing probing-file
    expertise expertise-search bloom-levels llm-judges llm-judge
    systems-history systems-gate api-tokens revoke-token
    results results-question update-report report-settings report-file
    interventions intervention intervention-file
    systems systems-matrix systems-pair systems-query systems-agreement systems-file systems-update
    confusion-matrices uncertain-pairs
    sample pair-frame pair-frame-asset
    quality refresh-quality review next-dispute queries query pair""".split()
)
# The operations behind the route `api`, which take a token and no session.
API_ASSESSOR = {"list_studies"}
API_RESEARCHER = set(
    """get_study get_progress list_queries list_jobs get_job cancel_job retry_job list_runs compare_runs
    get_history list_waves forecast_wave start_report get_report download_report_file""".split()
)


def get_minimum_role(name):
    return Role.ASSESSOR if name in ASSESSOR else Role.RESEARCHER if name in RESEARCHER else Role.ADMIN


def list_study_routes():
    return [(name, path) for name, path in iter_routes() if name not in PUBLIC | SIGNED_IN]


def get_statuses(client, path):
    return {client.get(path).status_code, client.post(path).status_code}


def test_every_listed_route_exists_once():
    names = [name for name, _ in iter_routes()]
    assert len(names) == len(set(names))
    assert set(names) >= PUBLIC | SIGNED_IN | ASSESSOR | RESEARCHER


def test_an_anonymous_user_is_asked_to_sign_in(study):
    for name, path in iter_routes():
        for response in (Client().get(path), Client().post(path)):
            if name in PUBLIC:
                assert name in ("sign-in", "health", "api") or response.status_code in (404, 405), name
            else:
                assert response.url.startswith(reverse("sign-in")), name


def test_to_an_outsider_a_study_does_not_exist(study):
    outsider = add_member(make_study("other"), Role.ADMIN)
    outsider.user.is_superuser = True
    outsider.user.save()
    client = create_client(outsider)
    assert {name: get_statuses(client, path) for name, path in list_study_routes()} == {
        name: {404} for name, _ in list_study_routes()
    }
    assert "eggs" not in client.get("/", follow=True).text.replace("an egg", "")


@pytest.mark.parametrize("role", Role)
def test_a_role_opens_its_own_routes_and_no_others(study, role):
    for name, path in list_study_routes():
        statuses = get_statuses(create_client(add_member(study, role)), path)
        assert statuses == {403} if role < get_minimum_role(name) else 403 not in statuses, name


def test_every_change_needs_the_csrf_token(study):
    client = create_client(add_member(study, Role.ADMIN), enforce_csrf_checks=True)
    unguarded = {name for name, path in iter_routes() if client.post(path).status_code != 403}
    assert unguarded == {"prolific-webhook", "api"}


def test_every_response_forbids_inline_and_foreign_content(study):
    client = create_client(add_member(study, Role.ADMIN))
    for name, path in list_study_routes():
        policy = client.get(path)["Content-Security-Policy"]
        assert "default-src 'none'" in policy, name
        assert "unsafe" not in policy and "http" not in policy, name


def get_api_statuses(client):
    return {name: client.generic(method, path).status_code for name, method, path in iter_api_operations()}


def test_the_schema_lists_every_api_route():
    names = {pattern.name for pattern in dispatch.api.urls[0]} - {"api-root"}
    assert names == {name for name, *_ in iter_api_operations()} >= API_ASSESSOR | API_RESEARCHER


def test_the_api_takes_neither_a_session_nor_an_unknown_token(study):
    unknown = Client(headers={"Authorization": "Bearer qrelab_unknown"})
    for client in (Client(), unknown, create_client(add_member(study, Role.ADMIN))):
        assert set(get_api_statuses(client).values()) == {401}


def test_a_token_opens_no_other_study_and_no_page(study):
    outsider = add_member(make_study("other"), Role.ADMIN)
    outsider.user.is_superuser = True
    outsider.user.save()
    statuses = get_api_statuses(create_api_client(outsider))
    assert statuses == dict.fromkeys(statuses, 404) | {"list_studies": 200}
    client = create_api_client(add_member(study, Role.ADMIN))
    for name, path in list_study_routes():
        assert client.get(path).url.startswith(reverse("sign-in")), name


@pytest.mark.parametrize("role", Role)
def test_an_admins_token_opens_only_the_routes_of_its_own_role(study, role):
    for name, status in get_api_statuses(create_api_client(add_member(study, Role.ADMIN), role)).items():
        minimum = Role.RESEARCHER if name in API_RESEARCHER else Role.ADMIN
        is_allowed = name in API_ASSESSOR or role >= minimum
        assert status not in (401, 403) if is_allowed else status == 403, name
