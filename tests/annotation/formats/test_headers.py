import json
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from annotation.formats import columns, tables
from annotation.formats.options import use_read_options
from annotation.formats.tables import Table
from annotation.models import Pair, Study
from jobs.errors import InputError
from tests.support.workers import run_queued_jobs


@pytest.fixture
def make_table(tmp_path):
    def make_table(content):
        (tmp_path / "pairs.txt").write_text(content)
        return Table(tmp_path / "pairs.txt", columns.PAIR_SCHEMA, ["query_id|query", "doc_id|url"])

    return make_table


@pytest.mark.parametrize(
    ("mappings", "content", "expected"),
    [
        (["doc_id=File Name"], "qid,file_name\n1,a\n", {"doc_id": "a"}),
        (["doc_id=pid"], "qid,doc_id,pid\n1,parent,a\n", {"doc_id": "a"}),
        (["doc_id=#"], "qid,#,?\n1,a,b\n", {"doc_id": "a"}),
        (["doc_id=url"], "qid,docno,url\n1,a,u\n", {"doc_id": "u", "url": "u"}),
        (["body=contents"], "qid,docno,text,contents\n1,a,x,y\n", {"doc_id": "a", "body": "y"}),
        (["snippet=description"], "qid,docno,description\n1,a,x\n", {"doc_id": "a", "snippet": "x"}),
        (["rank=", "=text"], "qid,docno,position,text\n1,a,left,x\n", {"doc_id": "a"}),
        (["url=meta.link"], '{"qid": 1, "meta": {"link": "u"}}', {"url": "u"}),
    ],
)
def test_a_column_mapping_overrides_the_names(make_table, mappings, content, expected):
    with use_read_options(columns=mappings):
        assert list(make_table(content)) == [{"query_id": "1"} | expected]


def test_a_json_object_without_the_mapped_key_does_not_use_the_default_column(make_table):
    with use_read_options(columns=["doc_id=pid"]):
        rows = make_table('{"qid": 1, "pid": "a", "docid": "x"}\n{"qid": 1, "docid": "y"}')
        assert [row["doc_id"] for row in rows] == ["a", ""]


@pytest.mark.parametrize(
    ("mapping", "expected_error"),
    [
        ("body=txet", "no table has a column 'txet'"),
        ("bdoy=text", "NAME must be one of"),
        ("body", "NAME=SOURCE"),
    ],
)
def test_a_mapping_that_matches_nothing_stores_nothing(db, tmp_path, mapping, expected_error):
    (tmp_path / "pairs.csv").write_text("qid,query,docno,text\n1,eggs,a,Boil them.\n")
    with pytest.raises(CommandError, match=expected_error):
        call_command("import_pairs", "s", tmp_path / "pairs.csv", f"--column={mapping}")
    assert not Study.stored.exists()


def test_a_queued_import_keeps_its_mappings(db, tmp_path):
    (tmp_path / "pairs.csv").write_text("qid,query,file,text\n1,eggs,a,Boil them.\n")
    call_command("import_pairs", "s", tmp_path / "pairs.csv", "--column=doc_id=file", "--queue")
    run_queued_jobs()
    assert Pair.objects.get().document.key == "a"


def test_case_13_leaves_out_a_text_question_beside_the_query():
    path = Path(__file__).parents[2] / "cases/13-extra-topic-column-clashes/topics.json"
    table = Table(path, columns.TOPIC_SCHEMA, ["query_id", "query"])
    assert list(table) == [{"query_id": "G1", "query": "tulip planting time"}]
    assert table.ignored_titles == ["question", "background"]


@pytest.mark.parametrize(("cell", "expected_name"), [("why is it so", "query"), ("yes", "question")])
def test_a_question_column_is_the_query_only_if_it_holds_text(make_table, cell, expected_name):
    rows = make_table(f"qid,question,docno\n1,{cell},a\n")
    assert list(rows) == [{"query_id": "1", expected_name: cell, "doc_id": "a"}]


def test_the_description_counts_the_rows_that_were_read_and_skipped(make_table):
    table = make_table("Round two\nqid,docno\n1,a\n\nqid,docno\n1,b\n")
    assert len(list(table)) == 2
    assert table.describe().endswith("2 read, 1 above the header skipped, 1 repeating the header skipped.")


def test_a_new_json_key_in_each_row_does_not_revisit_the_earlier_keys(make_table, monkeypatch):
    def fail(table):
        raise AssertionError("Listing the ignored keys for each row takes quadratic time.")

    table = make_table("".join(json.dumps({"qid": 1, "docno": n, f"key{n}": 0}) + "\n" for n in range(500)))
    with monkeypatch.context() as patch:
        patch.setattr(tables.Table, "ignored_titles", property(fail))
        assert len(list(table)) == 500
    assert "and 490 more" in table.describe()


def test_a_point_before_three_digits_needs_evidence_outside_comma_separated_files(make_table):
    content = "qid;docno;popularity\n1;a;1.250\n2;b;980\n"
    with pytest.raises(InputError, match=r"row 2: popularity is '1.250'.*Write 1250 or 1.25"):
        list(make_table(content))
    assert len(list(make_table(content + "3;c;0.125\n"))) == 3
    assert len(list(make_table(content.replace(";", ",")))) == 2


def test_a_spreadsheet_error_in_a_csv_is_refused_unless_escaped(make_table):
    with pytest.raises(InputError, match="row 2: query is the spreadsheet error #NAME"):
        list(make_table("query,docno\n#NAME?,a\n"))
    assert next(iter(make_table("query,docno\n'#NAME?,a\n")))["query"] == "#NAME?"
