import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.urls import reverse
from hypothesis import given
from hypothesis import strategies as st

from annotation.exporters.files import build_export
from annotation.interchange.scales import convert_rating
from annotation.label_sets.loading import load_labels
from annotation.models import Batch, Judgment, Role, Study
from jobs.errors import InputError
from tests.support.engines import respond_with_rankings
from tests.support.factories import add_judgment, add_member, create_client, make_study
from tests.support.web import serve
from tests.support.workers import run_queued_jobs

__all__ = ["serve"]
pytestmark = pytest.mark.django_db
# As Quepid writes them: a query without ratings has one cell, and a space guards a formula.
RATINGS = 'query,docid,rating\nstar wars,007,3.0\nstar wars,b,0.0\nrambo\n -10% off,c,1.0\n"a, b",d,2.0\n'
JUDGEMENTS = (
    "query,docid,Ada,anonymous,GPT judge\nstar wars,a,3.0,1.0|2.0,2.0\nstar wars,b,0.0,,1.0\nrambo,c,,,\n"
)
BOOK = {
    "name": "Films",
    "scale": [1, 2, 3],
    "scale_with_labels": {"1": "Poor", "2": "Fair", "3": "Perfect"},
    "query_doc_pairs": [
        {
            "query_text": "star wars",
            "doc_id": "11",
            "position": 1,
            "document_fields": json.dumps({"title": "Star Wars", "year": 1977, "cast": ["Hamill", "Ford"]}),
            "information_need": "The first film",
            "judgements": [
                {
                    "rating": 3.0,
                    "unrateable": False,
                    "user_email": "ada@example.org",
                    "explanation": "It is.",
                },
                {"rating": None, "unrateable": True, "user_email": "bo@example.org"},
                {"rating": None, "unrateable": False, "judge_later": True, "user_email": "cy@example.org"},
                {"rating": 2.0, "unrateable": False},
                {"rating": 1.0, "unrateable": False, "user_email": None},
            ],
        },
        {"query_text": "rambo", "doc_id": 12, "document_fields": {"title": "Rambo"}, "judgements": []},
    ],
}
JUDGMENT_LIST = {
    "type": "IMPORT_JUDGMENT",
    "judgmentRatings": [
        {"query": "kettle", "ratings": [{"docId": "a", "rating": "3.000"}, {"docId": "b", "rating": "0.000"}]}
    ],
}


@pytest.fixture
def import_file(tmp_path, capsys):
    def run(tool, content, *options, study="films"):
        content = json.dumps(content) if isinstance(content, dict) else content
        (path := tmp_path / "upload").write_bytes(content if isinstance(content, bytes) else content.encode())
        call_command(f"import_{tool}", study, path, "--json", *options)
        return json.loads(capsys.readouterr().out)

    return run


def get_grades(slug, *names):
    study = Study.objects.get(slug=slug)
    texts = dict(study.queries.values_list("key", "text"))
    return {(texts[query], doc): grade for (query, doc), grade in load_labels(study, names).grades.items()}


def export(slug, kind, **options):
    return b"".join(build_export(Study.objects.get(slug=slug), kind, **options).chunks)


def list_judgments(slug):
    judgments = Judgment.objects.filter(study__slug=slug).order_by("member__name", "pair__document__key")
    return list(judgments.values_list("member__name", "pair__document__key", "utsb_label"))


def test_ratings_become_a_label_set_and_are_exported_as_quepid_writes_them(import_file):
    summary = import_file("quepid", RATINGS)
    assert summary["new_queries"] == 4
    assert "Only the query was read from 1 row without a rating." in summary["notes"]
    expected = {("star wars", "007"): 3, ("star wars", "b"): 0, ("-10% off", "c"): 1, ("a, b", "d"): 2}
    study = Study.objects.get()
    assert get_grades("films", "quepid") == expected
    assert (len(study.grades), study.is_one_step, study.label_sets.get().counts_as_judged) == (4, True, True)
    content = export("films", "quepid-ratings")
    assert content.startswith(b"query,docid,rating\r\n") and b"\n -10% off,c,1\r\n" in content
    assert import_file("quepid", content)["new_reference_labels"] == 0
    call_command("undo_import", "films", str(Batch.objects.get().pk), "--confirm", "films")
    assert not (study.queries.exists() or study.label_sets.exists())


def test_judgements_keep_each_judge_and_set_a_model_apart(import_file):
    import_file("quepid", JUDGEMENTS, "--model-judge", "GPT judge")
    expected = [("Ada", "a", 3), ("Ada", "b", 0), ("anonymous", "a", 1), ("anonymous-2", "a", 2)]
    label_set = Study.objects.get().label_sets.get()
    assert list_judgments("films") == expected
    assert (label_set.name, label_set.is_model_labelled, label_set.counts_as_judged) == (
        "quepid-gpt-judge",
        True,
        False,
    )
    assert b"Ada" not in export("films", "quepid-judgements")
    import_file("quepid", export("films", "quepid-judgements", identities=True), study="copy")
    assert list_judgments("copy") == expected


def test_a_book_brings_pairs_fields_scale_and_judgments_and_survives_a_round_trip(import_file):
    assert "Ratings 1,2,3 become grades 0 to 2." in import_file("quepid", BOOK)["notes"]
    assert list_judgments("films") == [
        ("ada@example.org", "11", 2),
        ("anonymous", "11", 1),
        ("bo@example.org", "11", None),
    ]
    assert get_grades("films", "quepid-ai") == {("star wars", "11"): 0}
    assert import_file("quepid", BOOK)["new_judgments"] == 0
    content = export("films", "quepid-book")
    book = json.loads(content)
    first = book["query_doc_pairs"][0]
    assert book["scale_with_labels"] == {"0": "Poor", "1": "Fair", "2": "Perfect"} and b"ada@" not in content
    assert first["document_fields"] == {"title": "Star Wars", "year": "1977", "cast": "Hamill, Ford"}
    assert (first["information_need"], first["judgements"][0]["explanation"]) == ("The first film", "It is.")
    assert [(item["rating"], item["unrateable"]) for item in first["judgements"]] == [
        (2, False),
        (None, True),
        (1, False),
    ]
    import_file("quepid", content, study="copy")
    assert json.loads(export("copy", "quepid-book")) == book | {"name": "copy"}


def test_a_stored_workbench_query_is_separated_from_its_reference_answer(import_file):
    texts = ['c# book#{"referenceAnswer":"C# in Depth"}', "#2 pencils", "ruby #{name}"]
    import_file(
        "workbench", json.dumps({"querySetQueries": [{"queryText": text} for text in texts]}).encode()
    )
    assert dict(Study.objects.get().queries.values_list("text", "description")) == {
        "c# book": "C# in Depth",
        "#2 pencils": "",
        "ruby #{name}": "",
    }


def test_the_workbenchs_own_files_survive_a_round_trip(data, import_file):
    def index_ratings(document):
        entries = json.loads(document)["judgmentRatings"]
        return {
            (entry["query"], item["docId"], item["rating"]) for entry in entries for item in entry["ratings"]
        }

    judgments, queries = (
        (data / f"collections/esci/esci_us_{name}.json").read_bytes() for name in ("judgments", "queryset")
    )
    assert import_file("workbench", queries, "--grades=4")["new_queries"] == 150
    assert import_file("workbench", judgments)["new_reference_labels"] == 6678
    assert index_ratings(export("films", "workbench-judgments")) == index_ratings(judgments)
    assert (
        json.loads(export("films", "workbench-queries"))["querySetQueries"]
        == json.loads(queries)["querySetQueries"]
    )


def test_a_retrieved_llm_list_is_model_labelled_and_needs_its_scale(import_file):
    ratings = [
        {"docId": key, "rating": rating} for key, rating in {"a": "1.0", "b": "0.6", "c": "0.0"}.items()
    ]
    source = {
        "type": "LLM_JUDGMENT",
        "status": "COMPLETED",
        "judgmentRatings": [{"query": "q", "ratings": ratings}],
    }
    response = {"hits": {"hits": [{"_source": source}]}}
    with pytest.raises(CommandError, match=r"rating 2: rating 0.6 is not on the scale 0,1. Give --round"):
        import_file("workbench", response)
    import_file("workbench", response, "--scale=0,0.5,1", "--round")
    assert get_grades("films") == {("q", "a"): 2, ("q", "b"): 1, ("q", "c"): 0}
    assert "model-labelled" in json.loads(export("films", "workbench-judgments"))["description"]


@given(st.floats(0, 3))
def test_rounding_takes_the_nearest_grade(value):
    assert abs(convert_rating(value, [0, 1, 2, 3], rounds=True) - value) <= 0.5 + 1e-8


@pytest.mark.parametrize(
    ("tool", "content", "message"),
    [
        ("quepid", "query,docid,rating\na,b,1\na,c,4\n", "run from 1 to 4. List all possible ratings"),
        ("quepid", "query,docid,rating\na,b,good\n", "row 2: rating is 'good'"),
        ("quepid", "query,docid,rating\na,b\n", "row 2: it has 2 cells"),
        ("quepid", "query,docid,rating\na,b,0\na,b,1\n", "two grades"),
        ("quepid", "query,docid,Ada,Ada\na,b,0,1\n", "several judges are named Ada"),
        ("quepid", "a,b\n1,2\n", "neither a Quepid book nor a table"),
        ("quepid", JUDGMENT_LIST, "not a Quepid book"),
        (
            "quepid",
            {"query_doc_pairs": [{"query_text": "a", "doc_id": "b", "judgements": 3}]},
            "pair 1: judgements must",
        ),
        ("workbench", BOOK, "none of judgmentRatings"),
        ("workbench", JUDGMENT_LIST | {"status": "PROCESSING"}, "may be incomplete"),
        ("workbench", {"querySetQueries": [{"text": "a"}]}, "query is empty"),
    ],
)
def test_an_invalid_file_names_its_cause_and_stores_nothing(import_file, tool, content, message):
    with pytest.raises(CommandError, match=message):
        import_file(tool, content)
    assert not Study.stored.exists()


def test_a_search_reuses_imported_ratings_and_gives_rank_eval_its_template(import_file, serve, tmp_path):
    import_file("workbench", JUDGMENT_LIST)
    with pytest.raises(InputError, match="Searches here: none yet"):
        export("films", "rank-eval")
    server = serve({"/products/_search": respond_with_rankings({"kettle": "acb"})})
    (template := tmp_path / "base.json").write_text(
        '{"query": {"match": {"title": "{{query}}"}}, "highlight": {}}'
    )
    call_command(
        "search", "films", "--opensearch", f"{server.url}/products", "--template", template, "--name=base"
    )
    study = Study.objects.get()
    assert [pair.document.key for pair in study.pairs.filter(open_slots__gt=0)] == ["c"]
    ratings = [{"_index": "products-v2", "_id": key, "rating": grade} for key, grade in [("a", 3), ("b", 0)]]
    request = {
        "id": study.queries.get().key,
        "request": {"query": {"match": {"title": "kettle"}}},
        "ratings": ratings,
    }
    assert json.loads(export("films", "rank-eval", run="base"))["requests"] == [request]


def test_queries_without_pairs_outlive_an_undone_search_and_a_clone(import_file, serve, tmp_path):
    import_file(
        "workbench", {"querySetQueries": [{"queryText": "kettle"}, {"queryText": "pan"}]}, "--grades=4"
    )
    import_file("workbench", JUDGMENT_LIST)
    study = Study.objects.get()
    client = create_client(add_member(study, Role.ADMIN))
    for page in ("overview", "data", "queries", "systems", "systems-history", "systems-gate", "export"):
        assert client.get(reverse(page, args=["films"])).status_code == 200, page
    server = serve({"/products/_search": respond_with_rankings({"kettle": "ab", "pan": ""})})
    (template := tmp_path / "base.json").write_text('{"query": {"match": {"title": "{{query}}"}}}')
    call_command(
        "search", "films", "--opensearch", f"{server.url}/products", "--template", template, "--name=base"
    )
    search_batch = Batch.objects.latest("pk")
    call_command("clone_study", "films", "copy", "--pairs")
    assert Study.objects.get(slug="copy").pairs.count() == 2
    call_command("undo_import", "films", str(search_batch.pk))
    assert (study.queries.count(), study.pairs.count(), study.runs.count()) == (2, 0, 0)
    assert get_grades("films") == {("kettle", "a"): 3, ("kettle", "b"): 0}
    call_command("delete_study", "films", "--confirm", "films")
    assert [study.slug for study in Study.stored.all()] == ["copy"]


def test_queries_that_share_a_text_are_not_merged_by_an_export():
    study = make_study()
    study.queries.update(text="eggs")
    for pair in study.pairs.all():
        add_judgment(add_member(study), pair, 1, 1)
    with pytest.raises(InputError, match="several have 'eggs'"):
        export("eggs", "workbench-judgments")


@pytest.mark.parametrize(("tool", "content"), [("quepid", RATINGS), ("workbench", json.dumps(JUDGMENT_LIST))])
def test_the_pages_import_and_export(tool, content):
    client = create_client(add_member(make_study(queries=0, grades=4), Role.ADMIN))
    upload = SimpleUploadedFile("upload", content.encode())
    preview_url = client.post(f"/studies/eggs/data/{tool}/", {"file": upload}).url
    run_queued_jobs()
    client.post(f"{preview_url}confirm/")
    run_queued_jobs()
    assert f'<option value="{tool}"' in client.get("/studies/eggs/export/tools/").text
    response = client.get("/studies/eggs/export/quepid-ratings/", {"labels": tool})
    assert response.getvalue().count(b"\n") == len(get_grades("eggs")) + 1 > 2
