import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.formats import trec
from annotation.formats.options import use_read_options
from annotation.formats.query_ids import match_query_ids
from annotation.formats.runs import read_run
from annotation.formats.trec import open_label_file
from jobs.errors import InputError


def test_all_bad_lines_of_a_run_are_named(save_file):
    with pytest.raises(
        InputError, match=r"line 2: it has 4 fields.*\n.*line 3: score.*\n.*line 4: .* two scores"
    ):
        read_run(save_file("1 Q0 a 1 2.5 x\n1 0 b 1\n1 Q0 c 3 NaN x\n1 Q0 a 4 0.5 x\n"))


@given(
    scores=st.dictionaries(st.text("abAB01é", min_size=1, max_size=3), st.integers(-2, 2), min_size=1),
    gap=st.sampled_from([" ", "\t", "  "]),
)
def test_a_run_is_ordered_as_trec_eval_orders_it(save_file, scores, gap):
    import pytrec_eval

    lines = "".join(gap.join(["q", "Q0", doc, "1", str(score), "tag\n"]) for doc, score in scores.items())
    for rank, (doc, _) in enumerate(read_run(save_file(lines))["q"], 1):
        measure = pytrec_eval.RelevanceEvaluator({"q": {doc: 1}}, {"recip_rank"})
        assert measure.evaluate({"q": scores})["q"]["recip_rank"] == pytest.approx(1 / rank)


def test_a_space_may_be_in_a_runs_tag_but_not_in_an_id(save_file):
    assert read_run(save_file("1 Q0 a 1 2.5 my run\n")) == {"1": [("a", 2.5)]}
    with pytest.raises(InputError, match="line 1: it has 7 fields"):
        read_run(save_file("1 Q0 my file.pdf 1 2.5 x\n"))


def read_order(path, **options):
    return "".join(doc for doc, _ in read_run(path, **options)["1"])


@pytest.mark.parametrize(
    "content",
    [
        "#bm25, k1=1.2\n1 Q0 b 1 9 x\n  # note\n1 Q0 c 2 8 x\n1 Q0 a 3 7 x\n",
        "# query_id, Q0, doc_id, rank, score\n1 Q0 b 1 9 x\n1 Q0 c 2 8 x\n1 Q0 a 3 7 x\n",
        "qid Q0 docno rank score tag\n1 Q0 b 1 9 x\n1 Q0 c 2 8 x\n1 Q0 a 3 7 x\n",
        "1 Q0 b 1 9\n1 Q0 c 2 8\n1 Q0 a 3 7\n",
        "1\tb\t1\t9.5\n1\tc\t2\t8.5\n1\ta\t3\t7.5\n",
        "1\tc\t2\n1\tb\t1\n1\ta\t10\n",
        "1\tb\t1.0\n1\tc\t2.0\n1\ta\t3.0\n",
        "1\tb\t1\n1\tc\t0.5\n1\ta\t0\n",
        "1\tc\t0.5\n1\tb\t0.75\n1\ta\t0\n",
        "qid,docno,rank,score\n1,b,0,4.000\n1,c,1,3.000\n1,a,2,2.000\n",
        "Query ID;Document ID;Position\n1;a;3\n1;b;1\n1;c;2\n",
        "query_id,doc_id,distance\n1,b,0.1\n1,a,0.3\n1,c,0.2\n",
        '[{"qid": 1, "id": "a", "score": 1}, {"qid": 1, "id": "b", "score": 3},\n'
        '{"qid": 1, "id": "c", "score": 2}]',
    ],
)
def test_every_run_format_gives_the_same_order(save_file, content):
    assert read_order(save_file(content)) == "bca"


@pytest.mark.parametrize(
    ("content", "message", "by_rank", "by_score"),
    [
        ("1 Q0 a 1 0.1 x\n1 Q0 b 2 0.2 x\n", "scores rise with the rank", "ab", "ba"),
        ("1 Q0 a 1.0 0.1 x\n1 Q0 b 2.0 0.2 x\n", "scores rise with the rank", "ab", "ba"),
        ("1 Q0 a 1 0 x\n1 Q0 b 2 0 x\n", "scores are all equal", "ab", "ba"),
        ("1 a 2\n1 b 1\n", "third column descend", "ba", "ab"),
        ("1 a 1\n1 b 1\n", "third column repeat", "ab", "ba"),
        (
            "qid,docno,score\n" + "".join(f"1,{index},0.{index}\n" for index in range(10)),
            "scores rise down the file",
            "0123456789",
            "9876543210",
        ),
    ],
)
def test_an_ambiguous_order_is_refused_until_order_by_settles_it(
    save_file, content, message, by_rank, by_score
):
    path = save_file(content)
    with pytest.raises(InputError, match=f"{message}.*--order-by"):
        read_run(path)
    assert (read_order(path, order_by="rank"), read_order(path, order_by="score")) == (by_rank, by_score)


def test_stale_ranks_are_overridden_by_the_scores_and_are_reported(save_file):
    with use_read_options() as options:
        assert read_order(save_file("#x\n1 Q0 a 1 2 x\n1 Q0 b 2 3 x\n1 Q0 c 3 1 x\n")) == "bac"
    assert options.describe_files() == [
        "file is utf-8 text. Lines: 3 read, 1 comment skipped. It has 3 results for 1 topic, ordered by "
        "score. Its ranks give another order for 1 topic."
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 0 901 1\n", "looks like qrels"),
        ("1,a,1\n", "add a header"),
        ("# nothing\n", "the file is empty"),
        ("qid Q0 docno rank score tag\n", "no results"),
        ("qid,docno,score,system\n1,a,1,x\n1,b,1,y\n", "several runs, 'x' and 'y'"),
        ("qid,docno\n1,a\n", "no column for score or rank"),
    ],
)
def test_a_file_that_is_not_one_run_is_refused(save_file, content, message):
    with pytest.raises(InputError, match=message):
        read_run(save_file(content))


@pytest.mark.parametrize("comment", ["#judged in May", "# query_id, iteration, doc_id, relevance"])
def test_qrels_may_have_comments(save_file, comment):
    rows = open_label_file(save_file(f"{comment}\n1 0 a 2\n#1 0 b 1\n"))[1]
    assert list(rows) == [{"query_id": "1", "doc_id": "a", "label": "2"}]


def test_a_query_id_that_starts_with_a_hash_is_not_written_as_a_comment(save_file):
    ranking = read_run(save_file(trec.format_line("#eggs", "Q0", "a", 1, 1.0, "x")))
    assert list(match_query_ids(ranking, ["#eggs"]).values()) == ["#eggs"]


def test_every_real_run_is_read_without_an_option(data):
    paths = [
        *data.glob("runs/*/*.run"),
        *data.glob("runs/*/results.*"),
        *data.glob("evaluation/*19/runs/ICT*"),
    ]
    assert len(paths) == 6
    assert all(map(read_run, paths))
