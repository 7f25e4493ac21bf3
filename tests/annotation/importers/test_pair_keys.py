from pathlib import Path

import pytest
from django.core.management import call_command

from annotation.importers.labels import import_labels_file
from annotation.importers.pairs import import_pairs
from annotation.models import Judgment, Label, Pair, Study
from annotation.studies import build_study
from jobs.errors import InputError

PAIRS = [
    ("MB001", "Copper pan", "a"),
    ("MB002", "apron", "b"),
    ("MB003", "apron", "c"),
    ("MB003", "apron", "b"),
]


@pytest.fixture
def import_text(db, tmp_path):
    rows = [
        {"query_id": key, "query": text, "doc_id": doc, "url": f"http://{doc}/"} for key, text, doc in PAIRS
    ]
    import_pairs(build_study("s", grades=3), rows, source="test")

    def import_text(content, **options):
        (tmp_path / "labels.txt").write_text(content)
        return import_labels_file(Study.objects.get(), file=tmp_path / "labels.txt", grades=3, **options)

    return import_text


def get_judgments():
    return set(Judgment.objects.values_list("pair__query__key", "pair__document__key", "utsb_label"))


def get_reference_labels():
    return set(Label.objects.values_list("query_key", "doc_key", "grade"))


def test_case_16_matches_labels_by_query_text(db):
    directory = Path(__file__).parents[2] / "cases/16-labels-keyed-by-query-text"
    call_command("import_pairs", "s", directory / "ratings.csv", "--grades=4")
    call_command("import_labels", "s", directory / "ratings.csv")
    texts = dict(Pair.objects.values_list("query__key", "query__text"))
    labels = {(texts[query], doc, grade) for query, doc, grade in get_reference_labels()}
    assert labels == {("copper pan", "31", 3), ("copper pan", "48", 0), ("linen apron", "12", 2)}


def test_judgments_match_by_text_and_url(import_text):
    import_text(
        "query,url,judge,label\ncopper  PAN,http://a/,ann,2\napron,http://c/,ann,1\nMB002,http://b/,ann,0\n"
    )
    assert get_judgments() == {("MB001", "a", 2), ("MB003", "c", 1), ("MB002", "b", 0)}


def test_a_text_that_matches_two_pairs_is_refused(import_text):
    with pytest.raises(InputError, match="row 2: it matches several pairs, with query_id MB002, MB003"):
        import_text("query,docno,label\napron,b,2\n")


def test_an_id_takes_precedence_over_the_text(import_text):
    summary = import_text("qid,query,docno,label\nMB002,copper pan,b,2\n")
    assert get_reference_labels() == {("MB002", "b", 2)}
    assert "Left out: query." in summary.notes[0]


def test_an_added_pair_keeps_the_text_and_url_that_named_it(import_text):
    import_text("query,url,judge,label\nwok,http://w/,ann,2\n", add_pairs=True)
    assert Judgment.objects.values_list("pair__query__text", "pair__document__url").get() == (
        "wok",
        "http://w/",
    )


def test_qrels_match_topic_ids_as_runs_do(import_text):
    summary = import_text("1 0 a 2\n2 0 b 0\n")
    assert get_reference_labels() == {("MB001", "a", 2), ("MB002", "b", 0)}
    assert any("'1' was matched to topic 'MB001'" in note for note in summary.notes)


def test_labels_beyond_the_pool_are_skipped_only_on_request(import_text):
    content = "qid,docno,judge,label\nMB001,a,ann,2\nMB001,z,bob,1\n"
    with pytest.raises(InputError, match=r"row 3: .*--skip-unknown"):
        import_text(content)
    summary = import_text(content, skip_unknown=True)
    assert (get_judgments(), summary.counts["new_assessors"]) == ({("MB001", "a", 2)}, 1)
    assert "1 row left out for a pair that is not in the study, such as 'MB001' / 'z'." in summary.notes
    import_text("MB001 0 a 2\nMB001 0 z 1\n", skip_unknown=True)
    assert get_reference_labels() == {("MB001", "a", 2)}


@pytest.mark.parametrize(
    "content", ["query,docno,judge,label\nwok,a,ann,2\n", "query,docno,label\nwok,a,2\n"]
)
def test_labels_that_match_nothing_are_refused_even_when_skipping(import_text, content):
    with pytest.raises(InputError, match="none of its pairs, such as 'wok' / 'a'"):
        import_text(content, skip_unknown=True)


@pytest.mark.parametrize("missing", ["-1", "#N/A"])
def test_the_missing_value_applies_to_reference_labels(import_text, missing):
    summary = import_text(f"qid,docno,label\nMB001,a,2\nMB002,b,{missing}\n", missing=missing)
    assert get_reference_labels() == {("MB001", "a", 2)}
    assert "1 row without a label left out." in summary.notes
