import io
import json
from base64 import b64encode

import pytest
from django.core.management import CommandError, call_command
from PIL import Image

from annotation.models import Batch, Judgment, Pair, Role, Run, Study
from annotation.pages import http_client
from annotation.rankings import load_ranking
from annotation.search.engines.client import build_search_url, find_authorization
from jobs.errors import InputError
from jobs.models import Job
from tests.support.engines import build_dsl_response, build_solr_response, respond_with_rankings
from tests.support.factories import add_judgment, add_member, create_client, make_study
from tests.support.web import build_response, respond_in_sequence, respond_slowly
from tests.support.workers import run_queued_jobs

pytestmark = pytest.mark.django_db
TEMPLATE = '{"query": {"match": {"title": "{{query}}"}}}'
SEARCH_PATH = "/products/_search"
DOCUMENTS = {"a": {"title": "Kettle"}, "c": {"title": "Pan"}, "b": {"title": "Pot"}}


@pytest.fixture
def run_command(capsys):
    def run(*arguments):
        call_command(*arguments, "--json")
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def search(tmp_path, run_command):
    def run(server, *options, engine="elasticsearch", queries="kettle\npan", name="base"):
        is_solr = engine == "solr"
        (template := tmp_path / "template.json").write_text('{"query": "{{query}}"}' if is_solr else TEMPLATE)
        (path := tmp_path / "queries.txt").write_text(queries)
        address = server.url + ("/solr/products" if is_solr else "/products")
        options = f"--{engine}", address, "--template", template, "--name", name, *options
        return run_command("search", "shop", *[path] * bool(queries), *options)

    return run


def get_rankings(run):
    texts = dict(run.study.queries.values_list("key", "text"))
    return {texts[key]: "".join(doc for doc, _ in results) for key, results in load_ranking(run).items()}


@pytest.mark.parametrize("engine", ["opensearch", "elasticsearch", "solr"])
def test_a_search_makes_a_one_step_study_and_a_run_in_the_engines_order(serve, search, engine):
    routes = {
        SEARCH_PATH: build_dsl_response(DOCUMENTS),
        "/solr/products/select": build_solr_response(DOCUMENTS),
    }
    server = serve({path: build_response(payload) for path, payload in routes.items()})
    summary = search(server, "--depth", "3", engine=engine)
    run, request = Run.objects.get(), server.requests[0]
    assert (summary["new_pairs"], summary["new_pairs_to_judge"]) == (6, 6)
    assert run.study.is_one_step and run.published and run.configuration == "base"
    assert run.name.startswith(f"base@{run.created_at:%Y-%m-%d}")
    assert get_rankings(run) == {"kettle": "acb", "pan": "acb"}
    assert int(request.parameters.get("rows") or json.loads(request.body)["size"]) == 3


def test_a_second_search_adds_only_unseen_pairs_and_changes_no_text(serve, search):
    server = serve({SEARCH_PATH: respond_with_rankings({"kettle": "ab", "pan": "c"}, price=5)})
    search(server, "--field", "price", "--overlap", "1")
    study = Study.objects.get()
    for pair in study.pairs.all():
        add_judgment(add_member(study), pair, None, 3)
    changed = {"price": 6, "description": "Now cheaper."}
    server.routes[SEARCH_PATH] = respond_with_rankings({"kettle": "bda", "pan": "a"}, **changed)
    summary = search(server, queries="")
    assert (summary["new_pairs"], summary["new_pairs_to_judge"], Judgment.objects.count()) == (2, 2, 3)
    assert {
        (p.query.text, p.document.key): (p.fields["price"], p.document.body) for p in study.pairs.all()
    } == {
        ("kettle", "a"): ("5", "About a."),
        ("kettle", "b"): ("5", "About b."),
        ("pan", "c"): ("5", "About c."),
        ("kettle", "d"): ("6", "Now cheaper."),
        ("pan", "a"): ("6", "About a."),
    }
    assert [get_rankings(run)["kettle"] for run in Run.objects.order_by("pk")] == ["ab", "bda"]
    call_command("undo_import", "shop", str(Batch.objects.latest("pk").pk))
    assert (Run.objects.count(), Pair.objects.count()) == (1, 3)


def test_a_changed_result_can_be_judged_again(serve, search):
    server = serve({SEARCH_PATH: respond_with_rankings({"kettle": "a"}, price=5)})
    search(server, "--field=price", "--overlap=1", queries="kettle")
    add_judgment(add_member(Study.objects.get()), Pair.objects.get(), None, 3)
    server.routes[SEARCH_PATH] = respond_with_rankings({"kettle": "a"}, price=6)
    assert search(server, "--if-changed=rejudge", queries="")["changed_pairs_to_judge_again"] == 1
    assert list(Pair.objects.values_list("fields", "open_slots")) == [({"price": "6"}, 1)]


@pytest.mark.parametrize("change", [{}, {"price": 6}, {"title": "Mug"}, {"description": "Now a mug."}])
def test_a_search_reports_documents_whose_stored_text_is_out_of_date(serve, search, change):
    def serve_document(**fields):
        document = {"title": "Kettle  2 l ", "description": "Fast.\r\nQuiet.", "price": 5} | fields
        return serve({SEARCH_PATH: build_response(build_dsl_response({"a": document}))})

    search(serve_document(), "--field=price")
    notes = " ".join(search(serve_document(**change))["notes"])
    assert ("1 known document changed, but kept the stored text and labels (a)." in notes) == bool(change)


def test_a_new_rank_is_not_a_changed_result(serve, search):
    search(serve({SEARCH_PATH: respond_with_rankings({"kettle": "ab"})}), queries="kettle")
    server = serve({SEARCH_PATH: respond_with_rankings({"kettle": "ba"})})
    assert "changed_pairs" not in search(server, "--if-changed=rejudge", queries="")


def test_a_query_stored_without_an_id_keeps_its_pairs_when_a_file_gives_one(serve, search):
    server = serve({SEARCH_PATH: respond_with_rankings({"kettle": "ab", "pan": "c"})})
    search(server, queries="kettle")
    summary = search(server, queries="query_id\tquery\n1\tkettle\n2\tpan")
    assert (summary["new_queries"], summary["new_pairs"]) == (1, 1)
    assert Study.objects.get().queries.get(text="pan").key == "2"
    assert "Queries matched by text, whose query_id is not used: 1." in summary["notes"]


def test_fields_and_pictures_are_mapped(serve, search):
    server = serve({"/a.png": build_response(build_png(), Content_Type="image/png")})
    source = {"name": "Kettle", "intro": "Fast.", "bullets": ["Steel", "2 l"], "offer": [{"price": 9.5}]}
    source |= {"tags": ["home", "tea"], "photos": [f"{server.url}/a.png", "other"], "sku": 7, "cost": 3}
    server.routes[SEARCH_PATH] = build_response(build_dsl_response({"a": source, "b": source}))
    entries = ["doc_id=sku", "body=intro,bullets", "tags", "price=offer.price", "image=photos"]
    summary = search(server, *(f"--field={entry}" for entry in entries), queries="kettle")
    pair = Pair.objects.get()
    assert (pair.document.key, pair.title, pair.document.body) == ("7", "Kettle", "Fast.\n\nSteel\n\n2 l")
    assert (pair.fields, pair.study.result_fields) == (
        {"tags": "home, tea", "price": "9.5"},
        ["tags", "price"],
    )
    assert pair.picture and server.paths.count("/a.png") == 1
    notes = " ".join(summary["notes"])
    assert "Left out: cost, _id." in notes and "1 result left out for repeating" in notes


def build_png():
    buffer = io.BytesIO()
    Image.new("RGB", (40, 40), "red").save(buffer, "PNG")
    return buffer.getvalue()


def test_a_misspelt_field_lists_the_available_ones(serve, search):
    server = serve({SEARCH_PATH: build_response(build_dsl_response(DOCUMENTS))})
    with pytest.raises(CommandError, match=r"No result has the field 'titel'. The results have title, _id"):
        search(server, "--field", "title=titel")
    assert not Study.objects.exists()


def test_a_query_without_results_is_recorded(serve, search):
    summary = search(serve({SEARCH_PATH: respond_with_rankings({"kettle": "a", "pan": ""})}))
    run = Run.objects.get()
    assert run.details["empty_queries"] == [run.study.queries.get(text="pan").key]
    assert "No results for 'pan'." in " ".join(summary["notes"])


@pytest.mark.parametrize(
    ("payload", "status", "message"),
    [
        (build_dsl_response(DOCUMENTS, timed_out=True), 200, "timed out"),
        (build_dsl_response(DOCUMENTS, terminated_early=True), 200, "terminated early"),
        (
            build_dsl_response(DOCUMENTS, _shards={"total": 2, "successful": 1, "failed": 1}),
            200,
            "1 of 2 shards",
        ),
        (
            build_dsl_response(DOCUMENTS, _shards={"total": 2, "successful": 1, "failed": 0}),
            200,
            "1 of 2 shards",
        ),
        (build_dsl_response(DOCUMENTS, _clusters={"total": 2, "successful": 1, "skipped": 1}), 200, "remote"),
        (build_solr_response(DOCUMENTS, partialResults=True), 200, "partialResults"),
        (build_solr_response({}, partialResults="omitted"), 200, "partialResults"),
        (build_solr_response(DOCUMENTS, segmentTerminatedEarly=True), 200, "segmentTerminatedEarly"),
        (
            {"error": {"root_cause": [{"reason": "no such index [x]"}]}, "status": 404},
            404,
            "404.*no such index",
        ),
        (
            {"responseHeader": {"status": 400}, "error": {"msg": "undefined field x"}},
            400,
            "undefined field x",
        ),
        ({"hits": {"hits": [1]}}, 200, "not a JSON object"),
        ({"grouped": {}}, 200, "neither hits.hits nor response.docs"),
        ("<html>", 200, "not JSON"),
        ("", 503, "503"),
    ],
)
def test_one_failed_or_partial_response_stores_nothing(serve, search, payload, status, message):
    responses = build_response(build_dsl_response(DOCUMENTS)), build_response(payload, status)
    with pytest.raises(CommandError, match=f"query 'pan': .*{message}.* Nothing was stored"):
        search(serve({SEARCH_PATH: respond_in_sequence(*responses)}))
    assert not Study.stored.exists()


def test_a_stalled_response_fails_and_a_throttled_one_is_retried(serve, search, monkeypatch):
    responses = build_response("", 429), build_response(build_dsl_response(DOCUMENTS))
    assert search(serve({SEARCH_PATH: respond_in_sequence(*responses)}))["results"] == 6
    monkeypatch.setattr(http_client, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(CommandError, match="did not finish"):
        search(serve({SEARCH_PATH: respond_slowly(build_response("{", Content_Length=9999), b" ")}))
    assert Run.objects.count() == 1


def test_a_private_host_must_be_allowed(serve, search):
    server = serve({}, allowed=False)
    with pytest.raises(CommandError, match="private address"):
        search(server)
    assert not server.requests


def test_credentials_go_only_to_their_engine_and_are_not_stored(serve, search, monkeypatch):
    routes = {SEARCH_PATH: build_response(build_dsl_response(DOCUMENTS))}
    own, other = serve(dict(routes)), serve(routes)
    monkeypatch.setenv("QRELAB_ENGINE_URL", own.url)
    monkeypatch.setenv("QRELAB_ENGINE_AUTH", "reader:pässword")
    search(own)
    search(other, name="other")
    assert (
        own.requests[0].headers["Authorization"] == "Basic " + b64encode("reader:pässword".encode()).decode()
    )
    own.routes[SEARCH_PATH] = build_response("", 307, Location=other.url + SEARCH_PATH)
    with pytest.raises(CommandError, match="redirects"):
        search(own)
    assert ["Authorization" in request.headers for request in other.requests] == [False, False]
    own.routes[SEARCH_PATH] = build_response({"error": {"reason": "bad user [reader]"}}, 401)
    with pytest.raises(CommandError, match="refused the credentials") as error:
        search(own)
    assert "reader" not in str(error.value) + str(list(Run.objects.values()))


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("https://SEARCH.example.org:443/logs", "ApiKey all"),
        ("https://search.example.org/products", "Bearer one"),
        ("https://search.example.org/products-old", "ApiKey all"),
        ("http://search.example.org/logs", ""),
        ("https://search.example.org:9200/logs", ""),
        ("https://search.example.org.example.com/logs", ""),
        ("https://example.com/search.example.org", ""),
    ],
)
def test_credentials_match_scheme_host_port_and_path(monkeypatch, address, expected):
    monkeypatch.setenv("QRELAB_ENGINE_URL", "https://search.example.org")
    monkeypatch.setenv("QRELAB_ENGINE_AUTH", "ApiKey all")
    monkeypatch.setenv("QRELAB_ENGINE_URL_SHOP", "https://search.example.org/products/")
    monkeypatch.setenv("QRELAB_ENGINE_AUTH_SHOP", "Bearer one")
    assert find_authorization(build_search_url("opensearch", address)) == expected


@pytest.mark.parametrize(
    ("engine", "address"),
    [
        ("opensearch", "https://example.org"),
        ("opensearch", "https://example.org/products/_doc"),
        ("opensearch", "https://example.org/products/%5Fdoc"),
        ("opensearch", "https://example.org/products/_delete_by_query?x="),
        ("opensearch", "https://user:secret@example.org/products"),
        ("opensearch", "example.org/products"),
        ("solr", "https://example.org/solr/products/update/json/docs"),
    ],
)
def test_only_an_indexs_search_endpoint_can_be_addressed(engine, address):
    with pytest.raises(InputError):
        build_search_url(engine, address)


def test_a_query_id_cannot_change_its_text(serve, search):
    server = serve({SEARCH_PATH: build_response(build_dsl_response(DOCUMENTS))})
    search(server, queries="1\tkettle")
    with pytest.raises(CommandError, match="is 'kettle' in the study, not 'pan'"):
        search(server, queries="1\tpan")


@pytest.mark.parametrize("shape", ["wrapped", "annotated", "solr", "multi-search"])
def test_saved_responses_make_a_run(tmp_path, run_command, shape):
    response, queries = build_dsl_response(DOCUMENTS), ["kettle", "pan"]
    payloads = {
        "wrapped": [{"query": query, "response": response} for query in queries],
        "annotated": [response | {"query": query} for query in queries],
        "solr": [build_solr_response(DOCUMENTS, params={"q": query}) for query in queries],
        "multi-search": [{"took": 1, "responses": [response, response]}],
    }[shape]
    (path := tmp_path / "responses.jsonl").write_text("\n".join(map(json.dumps, payloads)))
    (queries_path := tmp_path / "queries.txt").write_text("\n".join(queries))
    options = ["--queries", queries_path] * (shape == "multi-search")
    run_command("import_replies", "shop", path, "--name", "base", "--depth", "2", *options)
    assert get_rankings(Run.objects.get(configuration="base")) == {"kettle": "ac", "pan": "ac"}


@pytest.mark.parametrize(
    ("overrides", "count", "options", "message"),
    [
        ({"query": "a"}, 1, [], "Name it with --name"),
        ({}, 1, ["--name=base"], "does not state its query"),
        ({"query": "a", "timed_out": True}, 1, ["--name=base"], "line 1: the search timed out"),
        ({"query": "a"}, 2, ["--name=base"], "two responses"),
        ({}, 2, ["--name=base", "--queries=queries.txt"], "got 1 for 2 responses"),
    ],
)
def test_invalid_saved_responses_store_nothing(tmp_path, monkeypatch, overrides, count, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "queries.txt").write_text("kettle")
    (tmp_path / "saved.jsonl").write_text(
        f"{json.dumps(build_dsl_response(DOCUMENTS, **overrides))}\n" * count
    )
    with pytest.raises(CommandError, match=message):
        call_command("import_replies", "shop", "saved.jsonl", *options)
    assert not Study.stored.exists()


def test_the_page_previews_searches_and_offers_the_configuration_again(serve):
    server = serve({SEARCH_PATH: respond_with_rankings(dict.fromkeys("vwxyz", "ab"), price=5)})
    study = make_study(queries=0, protocol="one-step")
    client, url = create_client(add_member(study, Role.ADMIN)), "/studies/eggs/data/engine/"
    form = {"name": "base", "engine": "opensearch", "address": f"{server.url}/products", "template": TEMPLATE}
    form |= {"depth": 5, "field": "price\r\nbody=", "queries": "v\nw\nx\ny\nz"}
    assert "Give the address of an index" in client.post(url, form | {"address": server.url}).text
    preview_url = client.post(url, form).url
    run_queued_jobs()
    assert "Only the first 3 queries" in client.get(preview_url).text and not study.pairs.exists()
    client.post(f"{preview_url}confirm/")
    run_queued_jobs()
    assert Job.objects.latest("pk").error == "" and study.pairs.count() == 10
    page = client.get(url, {"name": "base"}).text
    assert f'value="{server.url}/products"' in page and "price\nbody=" in page
