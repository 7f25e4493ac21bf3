import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.formats import corpora
from annotation.formats.options import use_read_options
from jobs.errors import InputError


def test_classic_topics_have_no_end_tags_on_their_fields(save_file):
    content = """<top>\n<num> Number: 051\n<title> Topic: Eggs &amp;\n ham
    <desc> Description:\nIs 3 < 4?\n<narr> Narrative:\nAny recipe.\n</top>
    <top><num>MB02</num><title>toast</title></top>"""
    assert list(corpora.read_topics(save_file(content))) == [
        {"query_id": "51", "query": "Eggs & ham", "description": "Is 3 < 4?\n\nAny recipe."},
        {"query_id": "MB02", "query": "toast", "description": ""},
    ]


def test_real_topics_are_read_from_xml_and_from_bare_tsv(data):
    web = [
        row
        for path in (data / "queries/trec-web-topics").glob("topics*")
        for row in corpora.read_topics(path)
    ]
    assert sorted(int(row["query_id"]) for row in web) == list(range(1, 301))
    assert all(row["query"] for row in web)
    assert sum(bool(row["description"]) for row in web) == 299  # one has none, and 296's is outside its tags
    assert len(list(corpora.read_topics(data / "queries/msmarco-doc-dev/topics.msmarco-doc.dev.txt"))) == 5193


def test_trec_text_gives_titles_and_paragraphs_and_trec_web_gives_pages(save_file):
    content = """<DOC>\n<DOCNO> LA-1 </DOCNO>\n<DATE>1990</DATE><HEADLINE><P>Eggs\nup</P></HEADLINE>
<TEXT><P>One &amp; two.</P>\n\n<P>Three.</P></TEXT>\n<TEXT>Four.</TEXT>\n</DOC>
<DOC><DOCNO>W-2</DOCNO><DOCHDR>\nhttp://example.org/ 200\n</DOCHDR><p>Page</p></DOC>"""
    assert list(corpora.read_documents([save_file(content)])) == [
        {"doc_id": " LA-1 ", "url": "", "title": "Eggs up", "body": "One & two.\n\nThree.\n\nFour."},
        {"doc_id": "W-2", "url": "http://example.org/", "html": "<p>Page</p>"},
    ]


def test_a_corpus_that_is_cut_short_is_refused(save_file):
    with pytest.raises(InputError, match="file, line 2: this element has no end tag"):
        list(corpora.read_documents([save_file("<DOC><DOCNO>1</DOCNO></DOC>\n<DOC><DOCNO>2</DOCNO>")]))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('<topic number="301">honey <i>sore</i> throat</topic>', ("301", "honey sore throat", "")),
        ("<top><num>301</num> honey </top>", ("301", "honey", "")),
        ("<top>\n<num> Number 7\n<desc> Description\nWhy?\n</top>", ("7", "Why?", "")),
        (
            "<top><num>1<title>Topic models<narr>Narrative poems count.</top>",
            ("1", "Topic models", "Narrative poems count."),
        ),
        (
            "<top><num>1<title>a<narr> Narrative Boxes <rel>count</rel> too.</top>",
            ("1", "a", "Boxes count too."),
        ),
        ("<top><num>1<title>a<narr>Any.<con>Concepts: b<fac>c</fac></top>", ("1", "a", "Any.")),
        ("<top><num>C41</num><EN-title>a</EN-title><EN-desc>b</EN-desc></top>", ("C41", "a", "b")),
        ("<topic id='1'><query><![CDATA[a<b> &amp;]]></query><!-- x --></topic>", ("1", "a<b> &amp;", "")),
        ("<topic id='1'><query>List<T> ?a&copy=1</query></topic>", ("1", "List<T> ?a&copy=1", "")),
        (
            "<topic number='1'><query>a</query><question>b</question><narrative>c</narrative></topic>",
            ("1", "a", "b\n\nc"),
        ),
        ("<parameters><query><number>5</number><text>a</text></query></parameters>", ("5", "a", "")),
        ("20001:1:ratio 1:2\n20002:4:b\n", ("20001", "ratio 1:2", None)),
        ("1:ratio 1:2\n2:b", ("1", "ratio 1:2", None)),
        ("qid,title,desc,narr\n1,a,b,c\n", ("1", "a", "b\n\nc")),
    ],
)
def test_topic_formats(save_file, content, expected):
    topic = next(corpora.read_topics(save_file(content)))
    assert (topic["query_id"], topic["query"], topic.get("description")) == expected


def test_column_selects_a_topics_field_and_the_others_are_reported(save_file):
    path = save_file('<topic number="1"><disease>Melanoma</disease><gene>BRAF</gene></topic>')
    with pytest.raises(InputError, match=r"Found disease, gene.*--column query=SOURCE"):
        list(corpora.read_topics(path))
    with use_read_options(columns=["query=disease"]) as options:
        assert [topic["query"] for topic in corpora.read_topics(path)] == ["Melanoma"]
    options.check_columns_applied()
    assert options.describe_files() == ["file holds 1 TREC topic in utf-8. Read: disease. Left out: gene."]


def test_queries_with_a_score_are_not_read_as_ids_with_a_query(save_file):
    with pytest.raises(InputError, match="every query is a number"):
        corpora.index_topics(corpora.read_topics(save_file("Who found x-rays?\t1.0\nWhy?\t0.2\n")))


def test_the_million_query_topics_are_read(data):
    path = data / "queries/trec-million-query-2009/topics.mq.20001-60000.txt.gz"
    with use_read_options(encoding="latin-1"):
        topics = corpora.index_topics(corpora.read_topics(path))
    assert (len(topics), topics["20001"]["query"]) == (40_000, "obama family tree")


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<LEADPARA>Lead.</LEADPARA><TEXT>Text.</TEXT><GRAPHIC>Photo.</GRAPHIC>", "Lead.\n\nText.\n\nPhoto."),
        ("<HEAD>Title</HEAD><HEAD>Subtitle</HEAD><TEXT>Text.</TEXT>", "Subtitle\n\nText."),
        ("<TEXT>On <DATE>1 May</DATE> <F P=105>un<b>like</b></F></TEXT>", "On 1 May unlike"),
        ("<TEXT><CELL>one</CELL><CELL>two</CELL></TEXT>", "one\n\ntwo"),
        ("<TEXT>a<b and c>d, <ann@example.org>, List<T></TEXT>", "a<b and c>d, <ann@example.org>, List<T>"),
        (
            "<TEXT>a&blank;b&hyph;c &sect;1 &#233; &odd; R&notes<!-- a > b --></TEXT>",
            "a b-c §1 é &odd; R&notes",
        ),
        ("Bare text.", "Bare text."),
    ],
)
def test_trec_text_keeps_all_text(save_file, markup, expected):
    (document,) = corpora.read_documents([save_file(f"<DOC><DOCNO>1</DOCNO>{markup}</DOC>")])
    assert document["body"] == expected


@given(st.lists(st.tuples(st.text("XYZ", min_size=1, max_size=2), st.text("abé", min_size=1)), min_size=1))
def test_no_unknown_element_loses_its_text(save_file, elements):
    markup = "".join(f"<{tag}>{word}</{tag}>" for tag, word in elements)
    (document,) = corpora.read_documents([save_file(f"<DOC><DOCNO>1</DOCNO>{markup}</DOC>")])
    assert document["body"].split() == [word for _, word in elements]


def test_a_trec_web_page_may_declare_its_charset_in_meta(save_file):
    page = '<meta charset="shift_jis"><p>ゆで卵</p>'
    content = b"<DOC><DOCNO>1</DOCNO><DOCHDR>\nhttp://a.example/\n</DOCHDR>%b</DOC>" % page.encode(
        "shift_jis"
    )
    assert [document["html"] for document in corpora.read_documents([save_file(content)])] == [page]


def test_tabs_in_a_headerless_corpus_stay_in_the_body(save_file):
    with use_read_options() as options:
        documents = list(corpora.read_documents([save_file('1\ta\tb\tc\n2\t"quoted\n\n3\td\t\n')]))
    assert [document["body"] for document in documents] == ["a\tb\tc", '"quoted', "d\t"]
    assert "Rows: 3 read, 1 with tabs kept in the body." in options.describe_files()[0]


def test_the_dl20_passages_have_their_text_under_doc(data):
    assert next(corpora.read_documents([data / "evaluation/trec-dl20/passages.jsonl.gz"]))["body"]


def test_ms_marco_documents_have_four_columns_and_no_header(save_file):
    assert list(corpora.read_documents([save_file("D1\thttps://a.example/\tGutters\tClean them.\n")])) == [
        {"doc_id": "D1", "url": "https://a.example/", "title": "Gutters", "body": "Clean them."}
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\tEggs\tBoil.\n2\tHam\tFry.\n", "3 tab-separated fields and no header"),
        ("Boil it.\t1\nFry it.\t2\n", "texts seem to precede their ids"),
        ("id\tabstract\n1\tText\n", "--column body=SOURCE"),
        ("1\tText\nmore text\n2\tText\n", "row 2: it has 1 tab-separated field"),
        ("<DOC><DOCNO>1</DOCNO></DOC>\n<DOCNO>2</DOCNO></DOC>", "line 2: </DOC> has no start tag"),
    ],
)
def test_an_ambiguous_corpus_is_refused(save_file, content, message):
    with pytest.raises(InputError, match=message):
        list(corpora.read_documents([save_file(content)]))
