import base64
import hashlib
import hmac
import json
import random
import re
import threading
import time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import permutations

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client

from annotation.judging import slots
from annotation.models import Check, HitKind, Member, Prolific, Rates, Role, Study, Submission
from annotation.payments.sheet import build_payment_sheet
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, create_client, make_study

ANN, BOB, FIRST, SECOND, LISTING = (digit * 24 for digit in "ab12c")
COMPLETION_URL = "https://app.prolific.com/submissions/complete?cc="
RETURN_URL = "https://app.prolific.com/submissions"
CODES = {
    "completed_code": "DONE",
    "no_consent_code": "NO",
    "screened_out_code": "OUT",
    "no_work_code": "NOWORK",
}


class Participant(AssessorClient):
    def __init__(self, prolific, pid=ANN, session=FIRST, *, client=None, agree=True, **parameters):
        self.client, self.url = client or Client(), "/studies/eggs/judge/"
        ids = {"PROLIFIC_PID": pid, "STUDY_ID": LISTING, "SESSION_ID": session}
        self.response = self.client.get(prolific.path, ids | parameters)
        if ticket := re.search(r'name="ticket" value="([^"]+)"', self.response.text):
            answer = {"consent_version": 1} if agree else {"decline": 1}
            self.response = self.client.post(prolific.path, {"ticket": ticket[1]} | answer)

    @property
    def is_admitted(self):
        return self.client.get(self.url).status_code == 200

    def get_exit_url(self, page=None):
        match = re.search(r'href="(https://app\.prolific[^"]+)"', page or self.get_page_html())
        return match and match[1]


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@pytest.fixture(scope="module")
def key_server(key):
    public = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "k1", "use": "sig"}

    class KeyHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/jwks.json" else 500)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [public]}).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), KeyHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def prolific(study, settings, key_server):
    settings.PROLIFIC_KEYS_URL = f"{key_server}/jwks.json"
    return Prolific.objects.create(study=study, batch=2, webhook_secret="shared", **CODES)


@pytest.fixture
def token(prolific, key):
    def sign(pid=ANN, session=FIRST, *, key=key, algorithm="RS256", kid="k1", **changes):
        claims = {
            "iss": "https://www.prolific.com",
            "aud": f"http://testserver{prolific.path}",
            "exp": time.time() + 120,
            "prolific": {"PROLIFIC_PID": pid, "STUDY_ID": LISTING, "SESSION_ID": session},
        }
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        if algorithm == "RS256":
            key = jwt.PyJWK(jwt.algorithms.RSAAlgorithm.to_jwk(key, as_dict=True))
        return jwt.encode(claims, key, algorithm, headers={"kid": kid})

    return sign


def post_webhook(prolific, status, session=FIRST, secret="shared", timestamp=None):
    event = {"resource_id": session, "event_type": "submission.status.change", "status": status}
    body, now = json.dumps(event), str(int(time.time()))
    signature = base64.b64encode(hmac.new(secret.encode(), (now + body).encode(), hashlib.sha256).digest())
    headers = {"X-Prolific-Request-Timestamp": now, "X-Prolific-Request-Signature": signature.decode()}
    if timestamp is not None:
        headers["X-Timestamp"] = str(timestamp)
    client = Client(enforce_csrf_checks=True, headers=headers)
    return client.post(f"{prolific.path}events/", body, content_type="application/json").status_code


def test_a_participant_does_one_batch_and_only_then_sees_the_code(prolific):
    ann = Participant(prolific)
    assert "DONE" not in ann.get_page_html()
    assert len(ann.judge_all()) == 2
    assert ann.get_exit_url() == COMPLETION_URL + "DONE"
    assert Submission.objects.get().outcome == "completed"


def test_reopening_the_link_gives_no_more_work_but_a_new_submission_does(prolific):
    ann = Participant(prolific)
    ann.judge_all()
    assert Participant(prolific, client=ann.client).judge_all() == []
    assert len(Participant(prolific, session=SECOND, client=ann.client).judge_all()) == 2
    assert Member.objects.get().judgments.values("pair").distinct().count() == 4


@pytest.mark.parametrize(("hit_count", "code"), [(0, "NOWORK"), (1, "DONE")])
@pytest.mark.parametrize("cause", ["no work", "paused", "closed"])
def test_without_work_one_finished_hit_earns_the_completed_code(prolific, study, cause, hit_count, code):
    ann = Participant(prolific)
    for _ in range(hit_count):
        ann.judge_hit()
    study.pairs.update(open_slots=0) if cause == "no work" else Study.objects.update(state=cause)
    assert ann.get_exit_url() == COMPLETION_URL + code


def test_empty_codes_fall_back_but_declining_never_completes(prolific, study):
    Prolific.objects.update(no_work_code="", no_consent_code="")
    study.pairs.update(open_slots=0)
    assert Participant(prolific).get_exit_url() == COMPLETION_URL + "DONE"
    bob = Participant(prolific, BOB, SECOND, agree=False)
    assert bob.get_exit_url(bob.response.text) == RETURN_URL


def test_declining_leads_to_the_no_consent_code_and_stores_nothing(prolific):
    ann = Participant(prolific, agree=False)
    assert ann.get_exit_url(ann.response.text) == COMPLETION_URL + "NO"
    assert not Member.objects.exists()


def test_withdrawing_later_leads_to_the_no_consent_code(prolific):
    ann = Participant(prolific)
    assert (
        ann.get_exit_url(ann.client.post("/studies/eggs/consent/", {"decline": 1}).text)
        == COMPLETION_URL + "NO"
    )


def test_failing_the_qualification_screens_out(prolific, study):
    Check.objects.create(study=study, pair=study.pairs.first(), kind=HitKind.QUALIFICATION, utsb_accepted=[4])
    ann = Participant(prolific)
    assert len(ann.judge_all()) == 1
    assert ann.get_exit_url() == COMPLETION_URL + "OUT"


@pytest.mark.parametrize(("hit_count", "code"), [(1, "OUT"), (2, "DONE")])
def test_exclusion_screens_out_unless_the_batch_was_already_done(prolific, hit_count, code):
    ann = Participant(prolific)
    for _ in range(hit_count):
        ann.judge_hit()
    slots.set_excluded(Member.objects.get(), excluded=True)
    assert ann.get_exit_url() == COMPLETION_URL + code


def test_a_disabled_link_still_admits_submissions_in_progress(prolific):
    Participant(prolific)
    Prolific.objects.update(accepting=False)
    bob = Participant(prolific, BOB, SECOND)
    assert (bob.response.status_code, bob.get_exit_url(bob.response.text)) == (410, COMPLETION_URL + "NOWORK")
    assert Participant(prolific).is_admitted


@pytest.mark.parametrize("pid", ["", "{{%PROLIFIC_PID%}}", "=1+1", "a,9.99\nb", "a" * 65])
def test_a_malformed_id_is_refused(prolific, pid):
    assert Participant(prolific, pid).response.status_code == 403
    assert not User.objects.exists()


def test_an_id_alone_neither_signs_in_nor_creates_a_second_assessor(prolific):
    ann = Participant(prolific)
    for pid, session in [(ANN, SECOND), (ANN.upper(), SECOND), (BOB, FIRST)]:
        other = Participant(prolific, pid, session)
        assert other.response.status_code == 403
        assert not get_user(other.client).is_authenticated
    assert Member.objects.count() == 1
    assert ann.is_admitted


def test_an_id_equal_to_a_staff_username_does_not_sign_in_as_staff(prolific, study):
    admin = add_member(study, Role.ADMIN)
    user = get_user(Participant(prolific, admin.user.username).client)
    assert user != admin.user
    assert user.memberships.get().role == Role.ASSESSOR


def test_a_token_does_not_sign_in_a_participant_who_became_staff(prolific, token):
    Participant(prolific)
    Member.objects.update(role=Role.RESEARCHER)
    assert Participant(prolific, prolific_token=token()).response.status_code == 403


def test_a_submission_continues_in_another_browser_without_other_memberships(prolific):
    first = Participant(prolific)
    Member.objects.create(study=make_study("ham", queries=0), user=get_user(first.client))
    first.judge_hit()
    second = Participant(prolific)
    assert len(second.judge_all()) == 1
    assert [member.study.slug for member in get_user(second.client).memberships.all()] == ["eggs"]


def test_a_browser_signed_in_as_someone_else_is_asked_to_sign_out(prolific, study):
    admin = create_client(add_member(study, Role.ADMIN))
    assert Participant(prolific, client=admin).response.status_code == 409
    assert not Submission.objects.exists()


def test_guessing_a_session_id_is_rate_limited(prolific):
    Participant(prolific)
    Study.objects.update(join_limit=3)
    responses = [Participant(prolific, session=guess).response for guess in ["x", "y", "z", FIRST]]
    assert [response.status_code for response in responses] == [403, 403, 429, 429]


def test_a_signed_arrival_opens_a_second_batch_in_a_new_browser(prolific, token):
    Prolific.objects.update(signed=True)
    assert Participant(prolific).response.status_code == 403
    assert Participant(prolific, prolific_token=token()).judge_all()
    with_parameters = f"http://testserver{prolific.path}?PROLIFIC_PID={ANN}"
    assert Participant(
        prolific, session=SECOND, prolific_token=token(ANN, SECOND, aud=with_parameters)
    ).is_admitted
    assert Member.objects.get().allowance == 4


@pytest.mark.parametrize(
    "overrides",
    [
        {"exp": 1},
        {"exp": None},
        {"iss": "https://example.org"},
        {"aud": "http://testserver/prolific/another/"},
        {"pid": BOB},
        {"prolific": "text"},
        {"kid": "unknown"},
        {"key": None, "algorithm": "none"},
        {"key": jwt.PyJWK({"kty": "oct", "k": "A" * 44}), "algorithm": "HS256"},
    ],
    ids=" ".join,
)
def test_an_invalid_token_is_refused_even_if_none_is_required(prolific, token, overrides):
    assert Participant(prolific, prolific_token=token(**overrides)).response.status_code == 403


def test_a_participant_who_joined_with_a_token_needs_one_again(prolific, token):
    assert Participant(prolific, prolific_token=token()).is_admitted
    assert Participant(prolific).response.status_code == 403


def test_a_forged_token_or_ticket_is_refused(client, prolific, token):
    forged = token(key=rsa.generate_private_key(public_exponent=65537, key_size=2048))
    assert Participant(prolific, prolific_token=forged).response.status_code == 403
    assert Participant(prolific, prolific_token="é.b.c").response.status_code == 403
    assert client.post(prolific.path, {"ticket": "made:up", "consent_version": 1}).status_code == 403


def test_a_token_is_refused_while_the_keys_are_unavailable(prolific, token, settings, key_server):
    settings.PROLIFIC_KEYS_URL = f"{key_server}/broken"
    assert Participant(prolific, prolific_token=token()).response.status_code == 503


@pytest.mark.parametrize("status", ["RETURNED", "TIMED-OUT"])
def test_a_returned_submission_frees_its_lease_keeps_its_labels_and_gets_no_code(prolific, study, status):
    ann = Participant(prolific)
    finished, leased = ann.judge_hit(), ann.lease_hit()
    assert [post_webhook(prolific, status), post_webhook(prolific, status)] == [204, 204]
    assert study.pairs.get(pk=leased.pair_id).open_slots == 2
    assert list(study.judgments.counted()) == [finished]
    assert ann.get_exit_url() == RETURN_URL


def test_an_admin_can_mark_a_submission_returned(prolific, study):
    leased = Participant(prolific).lease_hit()
    admin = create_client(add_member(study, Role.ADMIN))
    admin.post(f"/studies/eggs/people/{leased.member_id}/", {"returned": Submission.objects.get().pk})
    assert study.pairs.get(pk=leased.pair_id).open_slots == 2


def test_an_event_for_an_earlier_submission_does_not_affect_the_current_one(prolific):
    ann = Participant(prolific, session=SECOND, client=Participant(prolific).client)
    post_webhook(prolific, "RETURNED", FIRST)
    assert len(ann.judge_all()) == 2
    assert ann.get_exit_url() == COMPLETION_URL + "DONE"


def test_only_a_signed_event_about_our_own_submission_changes_anything(prolific):
    Participant(prolific)
    assert post_webhook(prolific, "RETURNED", secret="a guess") == 403
    assert post_webhook(prolific, "RETURNED", SECOND) == 204
    Prolific.objects.update(webhook_secret="")
    assert post_webhook(prolific, "RETURNED", secret="") == 403
    assert Submission.objects.get().outcome == ""


def test_an_admin_pastes_completion_urls_and_gets_the_study_url(study):
    admin = create_client(add_member(study, Role.ADMIN))
    form = {
        "batch": 5,
        "completed_code": f" {COMPLETION_URL}C1A2 ",
        "no_work_code": "NOWORK",
        "accepting": "on",
    }
    page = admin.post("/studies/eggs/people/prolific/", form, follow=True).text
    stored = Prolific.objects.get()
    assert (stored.completed_code, stored.no_work_code, stored.screened_out_code) == ("C1A2", "NOWORK", "")
    assert f"{stored.path}?PROLIFIC_PID={{{{%PROLIFIC_PID%}}}}&amp;STUDY_ID=" in page


def test_a_completed_submission_keeps_its_reward_whatever_happens_afterwards(prolific):
    ann = Participant(prolific)
    ann.judge_hit()
    Study.objects.update(state="paused")
    assert ann.get_exit_url() == COMPLETION_URL + "DONE"
    slots.set_excluded(Member.objects.get(), excluded=True)
    ann.get_page_html()
    ann.client.post("/studies/eggs/consent/", {"decline": 1})
    assert Submission.objects.get().earns_reward


def add_rates(study):
    Rates.objects.create(study=study, reward=1, screen_out_reward=Decimal("0.14"), hourly=9)


def get_rewards(study):
    return [line.rewards for line in build_payment_sheet(study)]


@pytest.mark.parametrize(
    ("status", "expected_reward", "ends_batch"),
    [
        ("RESERVED", "1.00", False),
        ("ACTIVE", "1.00", False),
        ("A FUTURE STATUS", "1.00", False),
        ("AWAITING REVIEW", "1.00", True),
        ("APPROVED", "1.00", True),
        ("SCREENED OUT", "0.14", True),
        ("TIMED-OUT", "0.00", True),
        ("RETURNED", "0.00", True),
        ("REJECTED", "0.00", True),
    ],
)
def test_each_status_sets_the_reward(prolific, study, status, expected_reward, ends_batch):
    add_rates(study)
    ann = Participant(prolific)
    assert post_webhook(prolific, status, timestamp=100) == 204
    assert (ann.lease_hit() is None) == ends_batch
    assert "DONE" not in ann.get_page_html()
    assert get_rewards(study) == [Decimal(expected_reward)]


@pytest.mark.slow
def test_every_order_of_events_gives_the_same_payment_sheet(prolific, study):
    add_rates(study)
    for participant, session in [(ANN, FIRST), (BOB, SECOND)]:
        Participant(prolific, participant, session).judge_hit()
    study.judgments.update(uts_ms=600_000, utsb_ms=0, benefit_ms=0, evidence_ms=0)  # 1.50 at 9.00 an hour
    admin = create_client(add_member(study, Role.ADMIN))

    def download_sheet_after(events):
        with transaction.atomic():
            for session, timestamp, status in events:
                assert post_webhook(prolific, status, session, timestamp=timestamp) == 204
            sheet = admin.get("/studies/eggs/people/payment/sheet.csv").getvalue().decode("utf-8-sig")
            transaction.set_rollback(True)
        return sheet

    # The last two have equal timestamps, as with automatic approval.
    late_approval = [(FIRST, 10, "TIMED-OUT"), (FIRST, 20, "AWAITING REVIEW"), (FIRST, 20, "APPROVED")]
    screen_out = [(SECOND, 9, "ACTIVE"), (SECOND, 10, "AWAITING REVIEW"), (SECOND, 100, "SCREENED OUT")]
    sheet = download_sheet_after(late_approval + screen_out)
    assert [row.split(",")[6:8] for row in sheet.splitlines()[1:]] == [["1.00", "0.50"], ["0.14", "1.36"]]
    rng = random.Random(0)
    for first_events, second_events in zip(
        permutations(late_approval), permutations(screen_out), strict=True
    ):
        assert download_sheet_after(first_events + second_events) == sheet
        assert download_sheet_after(rng.sample(2 * (late_approval + screen_out), 12)) == sheet

    statuses = ["ACTIVE", "TIMED-OUT", "AWAITING REVIEW", "REJECTED", "RETURNED", "SCREENED OUT", "APPROVED"]
    for _ in range(5):
        events = [(FIRST, rng.randrange(3), status) for status in rng.sample(statuses, 3)]
        assert len({download_sheet_after(order) for order in permutations(events)}) == 1, events


@pytest.mark.parametrize("timestamp", ["yesterday", "nan", "inf"])
def test_an_event_with_an_invalid_timestamp_is_rejected(prolific, timestamp):
    Participant(prolific)
    assert post_webhook(prolific, "RETURNED", timestamp=timestamp) == 400
    assert Submission.objects.get().status == ""


def test_an_admin_can_correct_a_status_until_a_later_event(prolific, study):
    add_rates(study)
    Participant(prolific)
    post_webhook(prolific, "AWAITING REVIEW", timestamp=10)
    admin, submission = create_client(add_member(study, Role.ADMIN)), Submission.objects.get()
    for action, expected_reward in [("returned", 0), ("approved", 1)]:
        admin.post(f"/studies/eggs/people/{submission.member_id}/", {action: submission.pk})
        assert get_rewards(study) == [expected_reward]
    post_webhook(prolific, "REJECTED", timestamp=11)
    assert get_rewards(study) == [0]


@pytest.mark.parametrize(
    ("no_work_code", "expected_url"), [("NOWORK", COMPLETION_URL + "NOWORK"), ("", RETURN_URL)]
)
def test_practice_and_a_pause_do_not_earn_the_completed_code(prolific, study, no_work_code, expected_url):
    add_rates(study)
    Prolific.objects.update(no_work_code=no_work_code)
    for pair, kind in zip(study.pairs.all(), [HitKind.PRACTICE, HitKind.QUALIFICATION], strict=False):
        Check.objects.create(study=study, pair=pair, kind=kind, utsb_accepted=[4])
    ann = Participant(prolific)
    assert ann.judge_hit().kind == HitKind.PRACTICE
    Study.objects.update(state="paused")
    assert ann.get_exit_url() == expected_url
    Study.objects.update(state="open")
    assert len(ann.judge_all()) == 1
    for state in ["open", "paused", "closed"]:
        Study.objects.update(state=state)
        assert ann.get_exit_url() == COMPLETION_URL + "OUT"
    assert get_rewards(study) == [Decimal("0.14")]


def test_a_skip_and_a_pause_do_not_earn_the_completed_code(prolific):
    ann = Participant(prolific)
    ann.post_step(ann.lease_hit(), "skip", skip_cause="language")
    Study.objects.update(state="paused")
    assert ann.get_exit_url() == COMPLETION_URL + "NOWORK"


def test_the_announced_count_includes_practice_and_qualification(client, prolific, study):
    for pair, kind in zip(
        study.pairs.all(), [HitKind.PRACTICE, HitKind.QUALIFICATION, HitKind.QUALIFICATION], strict=False
    ):
        Check.objects.create(study=study, pair=pair, kind=kind, utsb_accepted=[2])

    def read_announcement(session):
        return client.get(
            prolific.path, {"PROLIFIC_PID": ANN, "STUDY_ID": LISTING, "SESSION_ID": session}
        ).text

    page = read_announcement(FIRST)
    assert "up to 5 search results" in page
    assert "The first one is for practice" in page
    assert "The next 2 are a qualification test" in page
    assert len(Participant(prolific, client=client).judge_all()) == 5
    assert "up to 2 search results" in read_announcement(SECOND)


def test_declining_in_a_second_browser_stops_the_work_in_the_first(prolific, study):
    add_rates(study)
    first_browser = Participant(prolific)
    leased = first_browser.lease_hit()
    second_browser = Participant(prolific, agree=False)
    assert "in this browser or any other" in second_browser.response.text
    assert second_browser.get_exit_url(second_browser.response.text) == COMPLETION_URL + "NO"
    assert first_browser.client.get(first_browser.url).url == "/studies/eggs/consent/"
    assert study.pairs.get(pk=leased.pair_id).open_slots == 2
    assert get_rewards(study) == [0]
    first_browser.client.post("/studies/eggs/consent/", {"consent_version": 1})
    assert get_rewards(study) == [1]


def test_a_participant_id_alone_does_not_withdraw_consent(prolific):
    ann = Participant(prolific)
    assert Participant(prolific, session=SECOND, agree=False).response.status_code == 403
    assert ann.is_admitted


def test_declining_a_second_submission_keeps_the_outcome_of_the_first(prolific, study):
    study.pairs.update(open_slots=0)
    ann = Participant(prolific)
    assert ann.get_exit_url() == COMPLETION_URL + "NOWORK"
    again = Participant(prolific, session=SECOND, client=ann.client, agree=False)
    assert again.get_exit_url(again.response.text) == COMPLETION_URL + "NO"
    assert Submission.objects.get().outcome == "no_work"


def test_a_practice_answer_that_became_a_study_label_does_not_earn_the_completed_code(prolific, study):
    Check.objects.create(study=study, pair=study.pairs.first(), kind=HitKind.PRACTICE, utsb_accepted=[2])
    ann = Participant(prolific)
    ann.judge_hit()
    ann.get_page_html()
    assert study.judgments.counted().get().served_as == HitKind.PRACTICE
    Study.objects.update(state="paused")
    assert ann.get_exit_url() == COMPLETION_URL + "NOWORK"
