import io
import tracemalloc
from codecs import BOM_UTF8

import openpyxl
import pandas as pd
import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from annotation.exporters.files import TABLE_KINDS, build_export
from annotation.formats import writers
from annotation.models import Role
from annotation.studies import create_study
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study


def export_bytes(study, kind, **options):
    return b"".join(build_export(study, kind, **options).chunks)


def test_csv_declares_utf8_to_excel_and_pandas_reads_its_first_column(study):
    add_pair(study, "crème", "d", query="jalapeño")
    content = export_bytes(study, "pairs")
    assert content.startswith(BOM_UTF8)
    assert content.count(BOM_UTF8) == 1
    assert pd.read_csv(io.BytesIO(content)).iloc[-1][["query_id", "query"]].tolist() == ["crème", "jalapeño"]


@pytest.mark.parametrize(
    "kind", [kind for kind in TABLE_KINDS if kind != "sample"]
)  # refused without a sample
def test_an_empty_table_has_a_header(db, kind):
    study = create_study("empty")
    table = pd.read_csv(io.BytesIO(export_bytes(study, kind)))
    assert (len(table), table.columns[0]) == (0, "query_id")
    sheet = openpyxl.load_workbook(io.BytesIO(export_bytes(study, kind, format="xlsx"))).active
    assert list(sheet.values) == [tuple(table.columns)]


@pytest.mark.parametrize("kind", [*TABLE_KINDS, "qrels", "run"])
def test_an_empty_export_that_cannot_have_a_header_is_refused(db, tmp_path, kind):
    create_study("empty")
    with pytest.raises(CommandError, match=r"has no \w+|nothing to export"):
        call_command("export", "empty", kind, "--out", tmp_path / "out.jsonl")
    assert list(tmp_path.iterdir()) == []


def test_an_empty_download_returns_to_the_page_with_the_cause(study):
    client = create_client(add_member(study, Role.ADMIN))
    response = client.get(reverse("download", args=["eggs", "qrels"]), follow=True)
    assert "no UTSB label counts yet" in response.text


@pytest.mark.parametrize(("row_count", "expected"), [(4, [[0, 1], [2, 3]]), (5, [[0, 1], [2, 3], [4]])])
def test_rows_past_a_sheets_limit_continue_on_the_next_sheet(monkeypatch, row_count, expected):
    monkeypatch.setattr(writers.limits, "MAX_SHEET_ROWS", 3)
    content = b"".join(writers.stream_xlsx(["label"], ([index] for index in range(row_count))))
    sheets = pd.read_excel(io.BytesIO(content), sheet_name=None).values()
    assert [sheet["label"].tolist() for sheet in sheets] == expected


def test_text_that_looks_like_rich_text_xml_stays_text():
    text = "<r><t>a & b</t></r>"
    workbook = openpyxl.load_workbook(io.BytesIO(b"".join(writers.stream_xlsx(["note"], [[text]]))))
    assert workbook.active["A2"].value == text


@pytest.mark.parametrize("format", ["csv", "xlsx", "jsonl"])
@pytest.mark.parametrize("kind", ["pairs", "highlights"])
def test_memory_is_bounded_by_the_batch_size_not_the_row_count(db, monkeypatch, kind, format):
    monkeypatch.setattr(writers, "_BATCH_CHARACTERS", 100_000)
    study, body, row_count = make_study(queries=0), "long body, " * 10_000, 40
    assessor = add_member(study)
    for index in range(row_count):
        pair = add_pair(study, f"q{index}", f"d{index}", body=body)
        add_judgment(assessor, pair, 1, 2, highlights=[[0, 4]])
    list(writers.stream_xlsx(["warm"], []))  # import the library before tracing
    tracemalloc.start()
    try:
        assert sum(map(len, build_export(study, kind, format=format, bodies=True).chunks))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < len(body) * row_count * 0.6
