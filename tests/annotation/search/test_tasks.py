import json

import pytest
from django.core.management import CommandError, call_command

from annotation.models import Pair, Role, Study
from annotation.pages import http_client
from annotation.search import clients, tasks
from annotation.search.queries import read_queries
from jobs.errors import InputError
from jobs.models import Job
from tests.support.factories import add_member, create_client, make_study
from tests.support.web import build_response, respond_in_sequence, respond_slowly
from tests.support.workers import run_queued_jobs

pytestmark = pytest.mark.django_db
KEY = "a-secret-key"


def respond_as_searxng(request):
    """Two pages of three results, which overlap by one."""
    query, page = request.parameters["q"], int(request.parameters["pageno"])
    results = [
        {"url": f"https://example.org/{query}/{n}", "title": f"Title {n}", "content": f"a <b> & {n}"}
        for n in {1: [1, 2, 3], 2: [3, 4, 5]}.get(page, [])
    ]
    return build_response({"query": query, "results": results, "unresponsive_engines": []})


def respond_as_brave(request):
    page = int(request.parameters["offset"])
    results = [
        {
            "url": f"https://example.org/{n}",
            "title": "Q&amp;A",
            "description": "It&#x27;s <strong>so</strong>",
        }
        for n in range(20 * page, 20 * page + 20)
    ]
    query = {"original": request.parameters["q"], "more_results_available": page < 1}
    return build_response({"query": query, "web": {"results": results}})


def respond_first_with(*responses, fallback=respond_as_searxng):
    pending = list(responses)
    return lambda request: (pending.pop(0) if pending else None) or fallback(request)


@pytest.fixture
def search(tmp_path, capsys):
    def run(queries, *options):
        (path := tmp_path / "queries.txt").write_text(queries)
        call_command("search", "web", path, "--json", *options)
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def serve_brave(serve, monkeypatch):
    def start(response):
        server = serve({"/": response})
        monkeypatch.setattr(clients, "BRAVE_URL", server.url + "/")
        monkeypatch.setenv(clients.BRAVE_KEY, KEY)
        return server

    return start


def test_searxng_is_paged_to_the_depth_and_its_words_and_ranks_are_kept(serve, search):
    server = serve({"/search": respond_as_searxng})
    search("c++ & rust\n", "--searxng", server.url + "/", "--depth", "4", "--language", "de")
    assert [request.parameters for request in server.requests] == [
        {"q": "c++ & rust", "format": "json", "pageno": page, "language": "de"} for page in "12"
    ]
    assert list(Pair.objects.order_by("rank").values_list("rank", "title", "snippet", "snippet_made")) == [
        (n, f"Title {n}", f"a <b> & {n}", False) for n in (1, 2, 3, 4)
    ]


def test_brave_gets_its_key_in_a_header_and_nowhere_else(serve_brave, search):
    server = serve_brave(respond_as_brave)
    search("eggs", "--brave", "--depth", "100", "--queue")
    assert [job.state for job in run_queued_jobs()] == ["finished"]
    assert [request.parameters for request in server.requests] == [
        {"q": "eggs", "count": "20", "offset": page, "text_decorations": "false", "spellcheck": "false"}
        for page in "01"
    ]
    assert server.requests[0].headers["X-Subscription-Token"] == KEY
    assert Pair.objects.values_list("title", "snippet").get(rank=40) == ("Q&A", "It's so")
    assert KEY not in str(list(Job.objects.values()))


def test_the_key_does_not_follow_a_redirect(serve, serve_brave, search):
    other_server = serve({"/": respond_as_brave})
    serve_brave(build_response(status=302, Location=other_server.url))
    with pytest.raises(CommandError, match="redirects"):
        search("eggs", "--brave")
    assert other_server.requests == []


def test_braves_rate_limit_is_obeyed_unless_the_monthly_quota_is_exhausted(serve_brave, search):
    second = build_response(status=429, X_RateLimit_Remaining="0, 5", X_RateLimit_Reset="1, 864000")
    month = build_response(status=429, X_RateLimit_Remaining="1, 0", X_RateLimit_Reset="1, 864000")
    server = serve_brave(respond_first_with(second, None, month, fallback=respond_as_brave))
    with pytest.raises(CommandError, match=r"query 'b'.*429.*14,400 minutes"):
        search("a\nb", "--brave")
    assert server.requests[1].at - server.requests[0].at >= 0.99
    assert Pair.objects.count() == 10


def test_what_brave_would_refuse_is_not_sent(serve_brave, search, monkeypatch):
    server = serve_brave(respond_as_brave)
    with pytest.raises(CommandError, match=r"(?s)line 2: Brave takes .* line 3"):
        search(f"fine\n{'x' * 401}\n{'x ' * 51}", "--brave")
    monkeypatch.delenv(clients.BRAVE_KEY)
    with pytest.raises(CommandError, match="needs an API key"):
        search("fine", "--brave")
    assert server.requests == []


def test_a_stopped_search_resumes(serve, search):
    server = serve({"/search": respond_first_with(None, build_response(status=403))})
    with pytest.raises(CommandError, match=r"query 'b'.*search\.formats.*so far are kept \(3 pairs\)"):
        search("a\nb\nc", "--searxng", server.url, "--depth", "3")
    counts = search("a\nb\nc", "--searxng", server.url, "--depth", "3")
    assert (counts["queries_sent"], counts["queries_answered_before"], Pair.objects.count()) == (2, 1, 9)
    assert [request.parameters["q"] for request in server.requests] == ["a", "b", "b", "c"]


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (build_response(status=429), "429.*limiter.*pass_ip.*limiter.toml"),
        (build_response("<html>Down"), "not a JSON object"),
        (build_response("[" * 100_000), "not a JSON object"),
        (b"rubbish\r\n", "malformed"),
        (
            build_response({"query": "a", "results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}),
            "bing did not",
        ),
    ],
    ids=range(5),
)
def test_a_transient_failure_is_retried_and_a_persistent_one_is_reported(serve, search, failure, message):
    with pytest.raises(CommandError, match=message):
        search("a", "--searxng", serve({"/search": failure}).url)
    assert not Study.objects.exists()
    assert (
        search("a", "--searxng", serve({"/search": respond_first_with(failure, failure)}).url)["new_pairs"]
        == 5
    )


def test_a_request_that_stalls_is_sent_again(serve, search, monkeypatch):
    monkeypatch.setattr(http_client, "TIMEOUT_SECONDS", 0.4)
    server = serve({"/search": respond_first_with(respond_slowly(b"", b"")(None))})
    assert search("a", "--searxng", server.url)["new_pairs"] == 5


def test_a_query_without_results_is_named(serve, search):
    empty = build_response({"query": "zzz", "results": []})
    with pytest.raises(CommandError, match="no results for any query: 'zzz'"):
        search("zzz", "--searxng", serve({"/search": respond_in_sequence(empty)}).url)
    notes = search("zzz\na\nzzz", "--searxng", serve({"/search": respond_first_with(empty)}).url)["notes"]
    assert notes[0] == "queries.txt is utf-8 text, one query on each line."
    assert notes[-2:] == ["No results for 'zzz'.", "Repeated queries left out: 1."]


def test_a_brave_quota_with_a_limit_of_zero_is_unlimited(serve_brave, search):
    headers = {
        "X_RateLimit_Limit": "50, 0",
        "X_RateLimit_Remaining": "0, 0",
        "X_RateLimit_Reset": "0, 1296180",
    }
    serve_brave(respond_first_with(build_response(status=429, **headers), fallback=respond_as_brave))
    assert search("a", "--brave")["new_pairs"] == 10


@pytest.mark.parametrize(
    ("stored_count", "heading"), [(0, "Nothing was stored"), (1, "Only a part was stored")]
)
def test_the_page_of_a_failed_search_says_whether_results_were_stored(serve, stored_count, heading):
    server = serve({"/search": respond_first_with(*[None] * (1 + stored_count), build_response(status=403))})
    admin = create_client(add_member(make_study(queries=0), Role.ADMIN))
    form = {"queries": "a\nb", "engine": "searxng", "address": server.url, "depth": 1}
    preview = admin.post("/studies/eggs/data/search/", form)
    run_queued_jobs()
    outcome = admin.post(preview.url + "confirm/")
    run_queued_jobs()
    page = admin.get(outcome.url).text
    assert Pair.objects.count() == stored_count
    assert heading in page
    assert ("are kept (1 pair)" in page) == bool(stored_count)


def test_the_query_file_takes_an_encoding_and_column_names(serve, tmp_path):
    server = serve({"/search": respond_as_searxng})
    (path := tmp_path / "queries.txt").write_text("номер;запрос\n7;яйцо\n", encoding="koi8-r")
    options = ["--searxng", server.url, "--depth=1", "--encoding=koi8-r", "--column=query=запрос"]
    with pytest.raises(CommandError, match="no table has a column 'typo'"):
        call_command("search", "web", path, *options, "--column=query_id=typo")
    assert server.requests == []
    call_command("search", "web", path, *options, "--column=query_id=номер")
    assert Pair.objects.values_list("query__key", "query__text").get() == ("7", "яйцо")


def test_the_page_previews_one_query_and_then_searches_in_rounds(serve, monkeypatch):
    monkeypatch.setattr(tasks, "ROUND_SECONDS", 0)
    server = serve({"/search": respond_as_searxng})
    admin = create_client(add_member(make_study(queries=0), Role.ADMIN))
    form = {"queries": "a\r\nb\r\nc", "engine": "searxng", "address": server.url, "depth": 2}
    preview = admin.post("/studies/eggs/data/search/", form)
    run_queued_jobs()
    assert "Title 2" in admin.get(preview.url).text
    assert (len(server.requests), Pair.objects.count()) == (1, 0)
    admin.post(preview.url + "confirm/")
    assert [job.state for job in run_queued_jobs()] == ["finished"] * 3
    assert (len(server.requests), Pair.objects.count()) == (4, 6)


def test_an_address_typed_into_the_page_may_be_neither_private_nor_secret(serve):
    private = serve({"/search": respond_as_searxng}, allowed=False)
    admin = create_client(add_member(make_study(queries=0), Role.ADMIN))
    url, form = "/studies/eggs/data/search/", {"queries": "a", "engine": "searxng", "depth": 2}
    assert admin.post(url, form | {"address": private.url.replace("//", "//me:secret@")}).status_code == 400
    admin.post(url, form | {"address": private.url})
    assert ["is a private address" in job.error for job in run_queued_jobs()] == [True]
    assert private.requests == []


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("q.txt", '\ufeffQuery\r\n"a\xa0b", c\r\n\r\nd\r\nd', [None, None]),
        ("q.csv", 'query\n"""a b"", c"\nd\n', [None, None]),
        ("q.txt", '01\t"a b", c\nNA\td\n', ["01", "NA"]),
        ("q.jsonl", '{"qid": 1, "text": "\\"a b\\", c"}\n{"qid": 2, "text": "d"}', ["1", "2"]),
        ("q", '<top><num>1<title>"a b", c</top><top><num>2<title>d</top>', ["1", "2"]),
    ],
)
def test_queries_are_read_as_lines_tables_or_topics(tmp_path, name, text, ids):
    (path := tmp_path / name).write_text(text, encoding="utf-8")
    topics, _ = read_queries(path, lambda query: None)
    assert [(topic.get("query_id"), topic["query"]) for topic in topics] == list(
        zip(ids, ['"a b", c', "d"], strict=True)
    )


def test_an_id_with_two_queries_is_refused(tmp_path):
    (path := tmp_path / "q.csv").write_text("qid,query\n1,a\n1,b\n")
    with pytest.raises(InputError, match="row 3: query_id '1' has another query"):
        read_queries(path, lambda query: None)
