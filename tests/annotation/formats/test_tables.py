import csv
import gzip
import io
import json
import zipfile

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from annotation.formats import columns, limits, writers
from annotation.formats.tables import Table
from jobs.errors import InputError

HEADER = ["query_id", "query", "doc_id", "body"]
CELLS = [["007", "café; thé", "NA", 'It’s "so",\nsurely'], ["q2", "Größe", "a.pdf", "€5"]]
ROWS = [dict(zip(HEADER, cells, strict=True)) for cells in CELLS]


def format_csv(rows=(HEADER, *CELLS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def make_workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, cells in enumerate(rows):
                sheet.write_row(number, 0, cells)
    return file.getvalue()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "pairs.dat"

    def table(content, names=columns.PAIR_SCHEMA, required=("query_id", "doc_id"), **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(path, names, required, **options)

    return table


LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
VALID_FILES = {
    "clean": format_csv(),
    "semicolons": format_csv(delimiter=";"),
    "tabs": format_csv(delimiter="\t"),
    "byte-order mark": format_csv().encode("utf-8-sig"),
    "utf-16": format_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "windows-1252": format_csv().encode("cp1252"),
    "crlf": format_csv(lineterminator="\r\n"),
    "blank rows": format_csv([HEADER, [], CELLS[0], [""] * 4, ["  "], CELLS[1], []]),
    "title": format_csv([["Results, second round"], [], HEADER, *CELLS], delimiter=";"),
    "sep line": "sep=;\n" + format_csv(delimiter=";"),
    "letter case": format_csv([["Query ID", "QUERY ", "Doc-Id", "Body"], *CELLS]),
    "usual names": format_csv([["qid", "query", "docno", "text"], *CELLS]),
    "spare columns": format_csv([[*row, "x", ""] for row in (HEADER, *CELLS)]),
    "two files joined": format_csv([HEADER, CELLS[0], HEADER, CELLS[1]]),
    "gzip": gzip.compress(format_csv().encode()),
    "json lines": LINES,
    "json lines from windows": LINES.replace("}\n", "}\r\n\r\n").encode("utf-16"),
    "json": json.dumps(ROWS),
    "indented json": json.dumps(ROWS, indent=2),
    "wrapped json": json.dumps({"pairs": ROWS}),
    "wrapped and indented json": json.dumps({"version": 2, "pairs": ROWS}, indent=1),
    "excel": make_workbook(Notes=[["Read me"]], Data=[["Results"], [], HEADER, CELLS[0], [], CELLS[1]]),
}


@pytest.mark.parametrize("variant", VALID_FILES)
def test_a_file_with_formatting_variations_parses_like_a_clean_one(table, variant):
    assert list(table(VALID_FILES[variant])) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_very_long_cell_and_an_accent_that_comes_late_are_read(table, encoding):
    body = "word " * 100_000 + "café"
    assert next(iter(table(f"qid,docno,text\n1,2,{body}\n".encode(encoding))))["body"] == body


def test_numbers_that_are_ids_keep_no_decimal_point(table):
    for content in [make_workbook(S=[["qid", "docno"], [7, 12.0]]), '{"qid": 7, "docno": 12.0}']:
        assert list(table(content)) == [{"query_id": "7", "doc_id": "12"}]


@pytest.mark.parametrize("second", ['"No," he said', 'six inches: 6"'])
def test_quotes_in_a_tsv_that_a_program_wrote_are_text(table, second):
    rows = table(f'qid\tdocno\ttext\n1\t1\t"Open quote\n1\t2\t{second}\n')
    assert [row["body"] for row in rows] == ['"Open quote', second]


def test_a_tsv_may_lack_its_header_where_the_caller_knows_the_columns(table):
    rows = table("1\twhat is a query, id\n2\tfry\n", headerless=["query_id", "query"], required=["query"])
    assert [row["query"] for row in rows] == ["what is a query, id", "fry"]


@pytest.mark.parametrize("line", ['1\t"boil egg"\n', '1\t"boil egg"\t\n', '"1"\t"""boil egg"""\n'])
def test_a_phrase_keeps_its_quotes_in_a_tsv_without_a_header(table, line):
    rows = table(line, headerless=["query_id", "query"], required=["query"])
    assert list(rows) == [{"query_id": "1", "query": '"boil egg"'}]


def test_a_key_that_one_json_object_lacks_is_an_empty_cell(table):
    assert [row["doc_id"] for row in table('{"qid": 1}\n{"qid": 1, "docno": 2}')] == ["", "2"]


def test_a_table_says_what_it_understood(table):
    read = table("qid;docno;colour\n1;2;red\n")
    assert [row.location for row in read] == ["pairs.dat, row 2"]
    assert "semicolons. Read: qid as query_id, docno as doc_id. Left out: colour." in read.describe()


INVALID_FILES = {
    "the file is empty": " \n",
    "has no rows": "qid,docno\n",
    "row 1: there is no column for doc_id. Found 'qid', 'file'": "qid,file\n1,2\n",
    "Found 'one', 'two'": "one;two\n1;2\n",
    "line 1: there is no column for doc_id": '{"qid": 1}',
    "'text' and 'contents' could each be body": "qid,docno,text,contents\n1,2,a,b\n",
    "row 2: it has 3 cells.*\n.*row 4: it has 1 cell,": "qid,docno\n1,a,b\n2,c\n3\n",
    "row 3: a quoted cell is not closed": 'qid,docno\n1,a\n2,"b\n3,c\n',
    "line 2: this is not valid JSON.*\n.*line 3: this is not a JSON object": '{"qid":1,"docno":2}\n{"q\n7\n',
    "item 3: this is not valid JSON": json.dumps(ROWS)[:-1],
    "line 1: this is not valid JSON": "// saved today\n" + LINES,
    "nested too deeply": '{"qid": ' + "[" * 100_000,
    "the sheets A, B could each be": make_workbook(A=[HEADER], B=[HEADER]),
    "not an Excel workbook": make_workbook(A=[HEADER])[:200],
    "Save it as .xlsx": b"\xd0\xcf\x11\xe0 an old workbook",
    "damaged or cut short": gzip.compress(format_csv().encode())[:-12],
    "line 50002: this is not valid utf-8": b"qid,docno\n"
    + "é,é\n".encode() * 50_000
    + "é,é\n".encode("cp1252"),
}


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_a_file_that_is_broken_or_ambiguous_is_refused_with_its_cause(table, cause):
    with pytest.raises(InputError, match=f"pairs.dat.*{cause}"):
        list(table(INVALID_FILES[cause]))


def test_input_past_a_limit_is_refused(table, monkeypatch):
    monkeypatch.setattr(limits, "RATIO_EXEMPT_BYTES", 100_000)
    monkeypatch.setattr(limits, "MAX_ROW_LENGTH", 1000)
    compressed = io.BytesIO()
    with zipfile.ZipFile(compressed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 5_000_000)
    for content in [gzip.compress(b"qid,docno\n" + b"\n" * 100_000_000), compressed.getvalue()]:
        with pytest.raises(InputError, match="unpacks to more than 500 times its size"):
            list(table(content))
    with pytest.raises(InputError, match="line 2: this is longer than 1,000 characters"):
        list(table("qid,docno\n1," + "x" * 2000))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 5)
    with pytest.raises(InputError, match="the file is larger than"):
        table("qid,docno\n")


_SPECIAL_CHARACTERS = st.sampled_from([*"\"',;\t\n=+-@ |{[é😀", "_x000D_", "\r\n"])
_TEXT = st.lists(_SPECIAL_CHARACTERS | st.characters(exclude_categories=["Cs", "Cc", "Cn"]), max_size=12).map(
    "".join
)
_TABLES = st.lists(st.tuples(st.integers(0, 99).map("{:03}".format), _TEXT, _TEXT), min_size=1, max_size=6)
_NAMES = ["query_id", "doc_id", "body"]


@pytest.mark.parametrize("write", [writers.stream_csv, writers.stream_jsonl, writers.stream_xlsx])
@given(rows=_TABLES)
def test_any_text_round_trips_through_our_own_formats(table, write, rows):
    assert [tuple(row.values()) for row in table(b"".join(write(_NAMES, rows)))] == rows


@given(
    rows=_TABLES,
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_round_trips_through_any_dialect(table, rows, delimiter, encoding, quoting):
    rows = [(key, f"<{one}", f"<{other}") for key, one, other in rows]
    content = format_csv([_NAMES, *rows], delimiter=delimiter, quoting=quoting, lineterminator="\r\n")
    assert [tuple(row.values()) for row in table(content.encode(encoding))] == rows


@given(rows=_TABLES, padding=st.integers(60_000, 140_000), indent=st.sampled_from([None, 1]))
def test_a_json_list_is_read_wherever_its_blocks_end(table, rows, padding, indent):
    items = [dict(zip(_NAMES, row, strict=True)) for row in [("0", "0", "x" * padding), *rows * 20]]
    assert list(table(json.dumps(items, indent=indent, ensure_ascii=False))) == items


@given(
    start=st.sampled_from([b"", b"qid,docno\n", b'{"qid":', b"[{", b"PK\x03\x04", b"\x1f\x8b"]),
    rest=st.binary(),
)
def test_any_bytes_give_rows_or_a_message_that_names_the_file(table, start, rest):
    try:
        assert all(row.keys() >= {"query_id", "doc_id"} for row in table(start + rest))
    except InputError as refusal:
        assert str(refusal).startswith("pairs.dat")
