"""These use ir_datasets' own record classes with made-up values, since its collections need a download."""

import json

import pytest
from django.core.management import call_command

from annotation.formats.ir_dataset import IrDataset, convert_document
from annotation.models import Label, Pair
from jobs.errors import InputError
from tests.support.rankings import list_results


@pytest.fixture
def ir_datasets(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("IR_DATASETS_HOME", str(tmp_path_factory.getbasetemp() / "ir_datasets"))
    import ir_datasets

    return ir_datasets


def make_record(record_class, **fields):
    return record_class(**dict.fromkeys(record_class._fields, "") | fields)


def test_every_collection_without_default_text_is_read_or_refused(ir_datasets):
    refused, read_count = [], 0
    for name, dataset in ir_datasets.registry._registered.items():
        if not (dataset.has_queries() and dataset.has_docs()):
            continue
        if hasattr(dataset.queries_cls(), "default_text") and hasattr(dataset.docs_cls(), "default_text"):
            continue
        try:
            IrDataset(name)
        except InputError as error:
            assert "have no text" in str(error)
            refused.append(name.partition("/")[0])
        else:
            document_class = dataset.docs_cls()
            assert convert_document(document_class(*document_class._fields))["body"], name
            read_count += 1
    assert (read_count, sorted(refused)) == (30, ["touche-image", "wapo", "wapo"])


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        (
            "codesearchnet/challenge",
            {"func_name": "f", "code": "def f(): ..."},
            {"title": "f", "body": "def f(): ..."},
        ),
        ("clinicaltrials/2021", {"summary": "A.", "eligibility": "B."}, {"body": "A.\n\nB."}),
        ("pmc/v1", {"abstract": "A.", "body": "B."}, {"body": "A.\n\nB."}),
        ("nyt", {"headline": "A", "body": "B."}, {"title": "A", "body": "B."}),
        (
            "clueweb12",
            {
                "http_headers": b"Content-Type: text/html; charset=koi8-r",
                "body": b"<p>\xd1",
                "body_content_type": "text/html",
            },
            {"html": "<p>я"},
        ),
    ],
)
def test_a_document_keeps_all_its_text(ir_datasets, name, fields, expected):
    cells = convert_document(make_record(ir_datasets.load(name).docs_cls(), **fields))
    assert {column: text for column, text in cells.items() if text} == expected


def test_bright_imports_without_the_pairs_that_it_excludes(ir_datasets, db, monkeypatch, capsys):
    dataset = ir_datasets.load("bright/aops")
    query = make_record(dataset.queries_cls(), query_id="q", text="prime numbers")
    documents = [dataset.docs_cls()(key, "On prime numbers.") for key in ("answer", "copy")]
    qrels = [
        make_record(dataset.qrels_cls(), query_id="q", doc_id=key, relevance=grade)
        for key, grade in [("answer", 1), ("copy", -100)]
    ]
    for name, records in [("queries_iter", [query]), ("docs_iter", documents), ("qrels_iter", qrels)]:
        monkeypatch.setitem(vars(dataset), name, records.__iter__)
    call_command("import_collection", "s", "--ir-dataset", "bright/aops", "--json")
    assert "1 pair that bright/aops excludes" in " ".join(json.loads(capsys.readouterr().out)["notes"])
    assert (Pair.objects.get().query.text, *(row[2] for row in list_results())) == ("prime numbers", "answer")
    assert Label.objects.get().doc_key == "answer"
