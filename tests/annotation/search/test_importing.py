import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from annotation.models import Pair, Role, Study
from tests.support.factories import add_member, create_client
from tests.support.workers import run_queued_jobs

pytestmark = pytest.mark.django_db


def build_payload(*names, query="boil an egg"):
    results = [{"url": f"https://example.org/{name}", "title": name, "content": "New."} for name in names]
    return json.dumps({"query": query, "results": results})


@pytest.mark.parametrize(
    ("file", "query", "ranks", "title"),
    [
        ("open-webui/bing.json", "Top 10 international results", (1, 3), "2024 Mexican Grand Prix"),
        ("open-webui/brave.json", "python", (1, 20), "Welcome to Python.org"),
        ("open-webui/searxng.json", "python", (1, 30), "Welcome to Python.org"),
        ("open-webui/serper.json", "apple inc", (1, 8), "Apple"),
        (
            "semantic-kernel/bing_site_filter_devblogs_microsoft.com.json",
            "What is",
            (1, 4),
            "Hello, Semantic",
        ),
        ("semantic-kernel/brave_what_is_the_semantic_kernel.json", "What is", (1, 10), "Introduction to"),
        ("serpapi/basic_search_result.json", "Coffee", (11, 20), "What is Coffee?"),
        ("serpapi/search_coffee_sample.json", "Coffee", (1, 9), "All About Coffee"),
    ],
)
def test_real_responses_keep_their_ranks_and_words(data, file, query, ranks, title):
    call_command("import_replies", "web", data / "serps" / file)
    pairs = list(Pair.objects.order_by("rank"))
    assert [pair.rank for pair in pairs] == list(range(ranks[0], ranks[1] + 1))
    assert pairs[0].query.text.startswith(query)
    assert pairs[0].title.startswith(title)
    assert pairs[0].snippet
    assert not any(pair.snippet_made or "<strong>" in pair.snippet or "&#" in pair.snippet for pair in pairs)


def test_further_pages_continue_the_ranks_and_a_second_import_changes_nothing(tmp_path, capsys):
    (tmp_path / "page2.json").write_text(build_payload("a", "b"))
    (tmp_path / "page10.json").write_text(build_payload("b", "c", "d") + "\n" + build_payload(query="zzz"))
    (tmp_path / "notes.txt").touch()
    for _ in range(2):
        capsys.readouterr()
        call_command("import_replies", "web", tmp_path, "--depth", "3", "--json")
    summary = json.loads(capsys.readouterr().out)
    assert dict(Pair.objects.values_list("title", "rank")) == {"a": 1, "b": 2, "c": 3}
    assert (summary["unchanged_pairs"], summary["notes"][-1]) == (3, "No results for 'zzz'.")
    assert summary["notes"][2:6] == [
        "Read as responses of SearXNG: 3 in 2 files, with 5 web results.",
        "Left out: 1 result whose URL an earlier result of the query has.",
        "Left out: 1 result below rank 3.",
        "Left out as not .json or .jsonl: notes.txt.",
    ]


def test_responses_without_any_result_are_an_error(tmp_path):
    with pytest.raises(CommandError, match=r"has no \.json or \.jsonl file"):
        call_command("import_replies", "web", tmp_path)
    (tmp_path / "a.json").write_text(build_payload())
    with pytest.raises(CommandError, match="none has a web result"):
        call_command("import_replies", "web", tmp_path)


def test_all_bad_responses_are_named_and_nothing_is_stored(tmp_path):
    lines = [build_payload("a"), '{"error": "quota"}', '{"query": "a", "results": [7]}', "{"]
    (path := tmp_path / "r.jsonl").write_text("\n".join(lines))
    with pytest.raises(
        CommandError, match=r"(?s)line 2: this is not a response.*line 3: result 1 has no url.*line 4"
    ):
        call_command("import_replies", "web", path)
    assert not Study.objects.exists()


def test_an_empty_file_among_the_responses_is_named(tmp_path):
    (tmp_path / "a.json").write_text(build_payload("a"))
    (tmp_path / "b.JSON").touch()
    with pytest.raises(CommandError, match=r"b\.JSON: the file is empty"):
        call_command("import_replies", "web", tmp_path)


def test_an_upload_joins_the_queries_and_documents_that_the_study_has(study):
    admin = create_client(add_member(study, Role.ADMIN))
    file = SimpleUploadedFile("r.json", build_payload("d1-2", "d2-1").encode())
    preview = admin.post("/studies/eggs/data/replies/", {"files": file})
    run_queued_jobs()
    admin.post(preview.url + "confirm/")
    run_queued_jobs()
    pairs = Pair.objects.filter(query__key="q1").values_list("rank", "snippet", "open_slots")
    assert pairs.get(document__key="d1-2") == (2, "What d1-2 says of an egg.", 2)
    assert pairs.get(document__key="d2-1") == (2, "New.", 2)
