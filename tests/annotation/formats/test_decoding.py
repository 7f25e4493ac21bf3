import gzip
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from annotation.formats.files import TextFile
from annotation.formats.options import use_read_options
from annotation.models import Query, Study
from jobs.errors import InputError

TEMPLATE = "query_id,query,doc_id,url,body\nq1,{},d1,https://example.org/1,{}\n"
TEXTS = [
    ("cp1252", "crème brûlée", "How to make crème brûlée – it’s easy"),
    ("cp1250", "jak vařit vejce", "Vejce vložte do vroucí vody a vařte přibližně šest minut."),
    ("cp1250", "jak ugotować jajko", "Włóż jajko do wrzącej wody i gotuj przez sześć minut."),
    ("cp1251", "как сварить яйцо", "Положите яйцо в кипящую воду и варите шесть минут."),
    ("shift_jis", "ゆで卵の作り方", "沸騰したお湯に卵を入れて六分間ゆでます。"),
    ("gbk", "怎么煮鸡蛋", "把鸡蛋放入沸水中煮六分钟就可以了。"),
]
ENGLISH = "query_id,query\n" + "q1,how long should the eggs be boiled in the water\n" * 20


@pytest.fixture
def read_text(tmp_path):
    def read_text(content):
        (tmp_path / "table.csv").write_bytes(content)
        return "".join(TextFile(tmp_path / "table.csv").read_lines())

    return read_text


@pytest.mark.parametrize(("encoding", "query", "body"), TEXTS, ids=[row[0] for row in TEXTS])
def test_legacy_encodings_are_detected(read_text, encoding, query, body):
    text = TEMPLATE.format(query, body)
    assert read_text(text.encode(encoding)) == read_text(gzip.compress(text.encode(encoding))) == text


@pytest.mark.parametrize("words", ["naïve", "It’s “so” – £5", "jalapeño and crème brûlée", "São Paulo, 20°C"])
def test_english_with_western_accents_or_punctuation_is_cp1252(read_text, words):
    text = f"{ENGLISH}q2,what does the writer mean by {words}\n"
    assert read_text(text.encode("cp1252")) == text


@pytest.mark.parametrize("name", ["José", "Müller", "O’Neil"])
def test_one_western_name_in_a_label_table_is_cp1252(read_text, name):
    text = f"query_id,doc_id,assessor,label\nq1,d1,{name},3\n"
    assert read_text(text.encode("cp1252")) == text


def test_lines_far_after_the_first_accent_affect_the_encoding(read_text):
    text = f"q0,café\n{ENGLISH * 200}q2,what is the history of the city of Łódź\n"
    with pytest.raises(InputError, match="--encoding"):
        read_text(text.encode("cp1250"))


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1251", "чай"),
        ("gbk", "饺子 鸡蛋 北京"),
        *(("cp1250", word) for word in ["Łódź", "Gdańsk", "Dvořák", "Győr", "Braşov", "Kovač"]),
    ],
)
def test_a_few_foreign_words_in_english_text_need_the_encoding(read_text, encoding, word):
    text = f"{ENGLISH}q2,what does the writer mean by {word}\n"
    with pytest.raises(InputError, match=r"line 22: .*--encoding"):
        read_text(text.encode(encoding))
    with use_read_options(encoding):
        assert read_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stated_encoding_does_not_garble_a_unicode_file(read_text, encoding):
    with use_read_options("cp1250"):
        assert read_text("café,Größe\n".encode(encoding)) == "café,Größe\n"


def test_a_charset_declared_in_a_cell_does_not_decide_the_encoding(read_text):
    text = 'doc_id,html\nd1,<meta charset="windows-1251">café\n'
    assert read_text(text.encode()) == text


def test_a_stray_byte_before_the_utf8_text_is_reported_by_line(read_text):
    with pytest.raises(InputError, match="line 2: this is not valid utf-8"):
        read_text(b"query\nit\x92s\n" + "café\n".encode())


def test_case_23_is_refused_and_stores_nothing(db):
    path = Path(__file__).parents[2] / "cases/23-stray-byte/pairs.csv"
    with pytest.raises(CommandError, match=r"pairs\.csv, line 3: .*--encoding"):
        call_command("import_pairs", "s", path)
    assert not Study.stored.exists()


def test_the_command_takes_an_encoding_and_refuses_an_unknown_name(db, tmp_path):
    (tmp_path / "pairs.csv").write_bytes(TEMPLATE.format("thé", "text").encode("mac-roman"))
    with pytest.raises(CommandError, match=r"--encoding must be .*got 'base64'"):
        call_command("import_pairs", "s", tmp_path / "pairs.csv", "--encoding=base64")
    call_command("import_pairs", "s", tmp_path / "pairs.csv", "--encoding=mac-roman")
    assert Query.objects.get().text == "thé"
