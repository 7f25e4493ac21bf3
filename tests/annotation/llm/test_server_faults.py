"""Servers that throttle, hang, lack features or answer rubbish lose no label and repeat no answer."""

import json
import threading
import time
from itertools import count

import pytest
from django.core.management import CommandError

from annotation.llm import client, runner
from annotation.models import Label, LabelSet
from annotation.models.llm import LlmJudgment
from tests.support.factories import make_study
from tests.support.llm_server import KEY, RawResponse, answer_normally, build_completion, build_error
from tests.support.site import wait_until


def is_faulty_turn(request):
    return request.has_page and request.data["title"] == "Title of d1-2"


def test_a_server_that_takes_two_requests_at_a_time_answers_each_once(db, server, judge):
    make_study(queries=5, results=4)
    slots = threading.Semaphore(2)

    def respond(request):
        if not slots.acquire(blocking=False):
            return build_error(429, "Too many requests")
        time.sleep(0.01)
        slots.release()
        return answer_normally(request)

    server.respond = respond
    summary = judge("--concurrency", 16)
    assert (summary["labelled"], summary["requests"], len(server.answered_requests)) == (20, 40, 40)
    assert len(server.requests) > 40


def test_retry_after_is_honoured(study, server, judge):
    resume_time = time.monotonic() + 3600

    def respond(request):
        nonlocal resume_time
        if len(server.requests) == 1:
            resume_time = time.monotonic() + 0.3
        is_early = time.monotonic() < resume_time
        return (
            build_error(429, "Slow down", **{"Retry-After": "0.3"}) if is_early else answer_normally(request)
        )

    server.respond = respond
    assert judge("--concurrency", 1)["labelled"] == 6
    assert len(server.requests) == 13


def test_a_request_that_hangs_fails_alone_and_only_its_turn_is_retried(study, server, judge):
    server.respond = lambda request: (
        server.closing.wait() and None if is_faulty_turn(request) else answer_normally(request)
    )
    summary = judge("--timeout", 1.5)
    assert (summary["labelled"], summary["failed"]) == (5, 1)
    assert "within the timeout of 1.5 s" in summary["errors"][0]["error"]
    server.respond = answer_normally
    assert (judge()["labelled"], len(server.requests)) == (6, 13)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ("Relevant, I think: 0", "no JSON object with a label"),
        ({"label": 5}, "from 0 to 4; got “5”"),
        ({"label": None}, "from 0 to 4; got “null”"),
        (build_completion(None, refusal="I cannot help."), "The model refused: “I cannot help.”"),
        (build_completion("", "content_filter"), "The model refused"),
        (build_completion('{"explanation": "It', "length"), "cut off at the limit of 2,000 output tokens"),
        (RawResponse(200, "<html>\0Gateway</html>"), "not a chat completion: “<html>Gateway</html>”"),
        (RawResponse(200, {"choices": []}), "not a chat completion"),
        (RawResponse(200, "x" * 5_000_000), "longer than 4,000,000 bytes"),
        (build_error(400, "max_tokens exceeds the context length"), "HTTP 400: “max_tokens exceeds"),
        (build_error(503, "Overloaded"), "HTTP 503: “Overloaded”"),
        (None, "The connection failed"),
    ],
    ids=count(),
)
def test_an_unusable_answer_is_a_failure_that_can_be_retried(study, server, judge, response, message):
    server.respond = lambda request: response if is_faulty_turn(request) else answer_normally(request)
    summary = judge()
    assert (summary["labelled"], summary["failed"], summary["rejected_parameters"]) == (5, 1, [])
    assert message in summary["errors"][0]["error"]
    assert not Label.objects.filter(doc_key="d1-2").exists()
    server.respond, request_count = answer_normally, len(server.requests)
    summary = judge()
    assert (summary["labelled"], summary["failed"], len(server.requests)) == (6, 0, request_count + 1)
    assert (Label.objects.count(), LlmJudgment.objects.count()) == (12, 6)


def test_brief_server_errors_are_retried_at_once(study, server, judge):
    faults = [build_error(500, "Oops"), None, RawResponse(502, "<html>Bad gateway</html>")]
    server.respond = lambda request: faults.pop() if faults else answer_normally(request)
    assert (judge("--concurrency", 1)["labelled"], len(server.answered_requests)) == (6, 12)


@pytest.mark.parametrize("message", ["response_format json_schema is not supported", "Invalid request"])
def test_a_server_without_structured_output_gets_plain_requests(study, server, judge, message):
    def respond(request):
        if "response_format" in request.body:
            if request is server.requests[0]:  # rejected only after other requests have succeeded
                wait_until(lambda: len(server.answered_requests) > 2)
            return build_error(400, message)
        return f"Here is my answer:\n```json\n{json.dumps(answer_normally(request))}\n```"

    server.respond = respond
    summary = judge("--concurrency", 2)
    assert (summary["labelled"], summary["rejected_parameters"]) == (6, ["response_format"])
    assert len(server.requests) == 12 + 2


def test_parameters_that_a_reasoning_model_rejects_are_replaced_and_recorded(study, server, judge):
    def respond(request):
        if "max_tokens" in request.body:
            return build_error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if "temperature" in request.body:
            return build_error(400, "'temperature' does not support 0 with this model.")
        return answer_normally(request)

    server.respond = respond
    assert judge()["labelled"] == 6
    assert LabelSet.objects.get().details["rejected_parameters"] == ["max_tokens", "temperature"]
    assert all(
        {"max_completion_tokens", "response_format"} < set(row.body) for row in server.answered_requests
    )


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (build_error(401, f"Incorrect key {KEY[:12]}***"), "did not accept the key"),
        (build_error(404, "No such model"), "HTTP 404: “No such model” Check the model's name"),
        (RawResponse(429, {"error": {"code": "insufficient_quota", "message": "Pay"}}), "quota is used up"),
        (build_error(429, "Daily limit", **{"Retry-After": "7200"}), "rate limit lasts over 10 minutes"),
        (RawResponse(307, "", {"Location": "/elsewhere"}), "redirects"),
    ],
    ids=count(),
)
def test_an_unusable_endpoint_stops_the_run_and_keeps_what_was_done(study, server, judge, response, message):
    server.respond = lambda request: response if len(server.requests) > 5 else answer_normally(request)
    with pytest.raises(CommandError, match=message) as error:
        judge("--concurrency", 1)
    assert KEY[:12] not in str(error.value)
    assert (len(server.requests), LlmJudgment.objects.count(), Label.objects.count()) == (6, 2, 4)
    server.respond = answer_normally
    assert (judge()["labelled"], server.count_repeated_answers()) == (6, 0)


def test_a_rate_limit_that_never_ends_stops_the_run(study, server, judge, monkeypatch):
    monkeypatch.setattr(client, "MAX_THROTTLED_SECONDS", 0.2)
    server.respond = lambda request: build_error(429, "No")
    with pytest.raises(CommandError, match="rate limit lasts over"):
        judge()
    assert not LlmJudgment.objects.exists()


def test_a_server_that_is_down_is_named_and_a_mistyped_model_can_be_corrected(study, server, judge):
    server.shutdown()
    server.server_close()
    for model in ("tiny", "tyni"):
        with pytest.raises(CommandError, match=f"Cannot connect to {server.url}"):
            judge("--model", model)
    assert not LlmJudgment.objects.exists() and LabelSet.objects.get().details["model"] == "tyni"


def test_a_run_of_only_rubbish_stops_early_and_tries_other_pairs_next(study, server, judge, monkeypatch):
    monkeypatch.setattr(runner, "MAX_CONSECUTIVE_FAILURES", 2)
    server.respond = lambda request: "asdf"
    for _ in range(2):
        with pytest.raises(CommandError, match="Stopped after 2 pairs in a row failed"):
            judge("--concurrency", 1)
    assert len({request.data["title"] for request in server.requests}) == len(server.requests) == 4
    assert not Label.objects.exists()
