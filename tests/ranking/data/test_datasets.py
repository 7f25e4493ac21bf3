from statistics import fmean

import pytest

from jobs.errors import InputError
from ranking.data.datasets import read_topics
from ranking.evaluation.reranking import measure_queries, sort_candidates


@pytest.fixture
def read_content(tmp_path):
    def read_content(content):
        (tmp_path / "f.txt").write_text(content)
        topics = read_topics(tmp_path / "f.txt", "train")
        return [
            (topic.query, [(candidate.text, candidate.label) for candidate in topic.candidates])
            for topic in topics
        ]

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        "query,text,label\negg,boil,1\ncat,purr,1\negg,fry,0\negg,roll,-1\n",
        "Context,Utterance,Label\r\negg,boil,1.0\r\negg,fry,0.0\r\negg,roll,0.0\r\ncat,purr,1.0\r\n",
        "egg\tboil\tfry\negg\tboil\troll\ncat\tpurr\t\n",
        "query,positive,negative\negg,boil,fry\negg,boil,roll\ncat,purr,\n",
        "Context,Ground Truth Utterance,Distractor_0,Distractor_1\negg,boil,fry,roll\ncat,purr,,\n",
    ],
)
def test_each_form_gives_the_same_queries(read_content, content):
    assert read_content(content) == [("egg", [("boil", 1), ("fry", 0), ("roll", 0)]), ("cat", [("purr", 1)])]


def test_query_ids_keep_apart_queries_with_the_same_words(read_content):
    assert len(read_content("query_id,query,text,label\n1,hi,a,1\n01,hi,b,1\n")) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("query,text,label\negg,boil,high\n", "f.txt, row 2: label is 'high'"),
        ("query,text,label\negg,boil,\n", "row 2: label is empty"),
        ("query,text,label\n,boil,1\n", "row 2: query is empty"),
        ("query,text,label\negg,boil,1\nTotal,,1\n", "row 3: text is empty"),
        ("query,text\negg,boil\n", "no column for label"),
        ("egg\tboil\t1\n", "add a header"),
        ("1\tegg\tboil\n", "add a header"),
        ("12\t345\t678\n", "it has ids"),
        ("qid,query,text,label\n1,egg,a,1\n1,cat,b,0\n", "row 3: query '1' was 'egg'"),
        ("query,doc_id,text,label\negg,d,a,1\negg,d,a,0\n", "row 3: document 'd' has another"),
    ],
)
def test_bad_rows_are_named(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


@pytest.mark.parametrize("relevant_index", [0, 3])
def test_a_ranker_that_ties_everything_gains_nothing_from_the_order_of_rows(tmp_path, relevant_index):
    rows = [f"q{q},text {q} {d},{int(d == relevant_index)}\n" for q in range(200) for d in range(4)]
    (tmp_path / "f.csv").write_text("query,text,label\n" + "".join(rows))
    topics = read_topics(tmp_path / "f.csv", "test")
    assert fmean(
        measure_queries("R@1", topics, sort_candidates(topics, [0] * 800)).values()
    ) == pytest.approx(0.25, abs=0.1)


def test_trecqa_has_its_published_counts(data):
    topics = read_topics(data / "answers/trecqa/test.csv.gz", "test")
    pairs, measurable = (
        sum(len(topic.candidates) for topic in topics),
        sum(topic.has_distinct_labels for topic in topics),
    )
    assert (len(topics), pairs, measurable) == (95, 1517, 68)


def test_a_beir_directory_is_reranked_from_bm25_and_what_that_missed_counts(tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/dev.tsv").write_text("query-id\tcorpus-id\tscore\nq\ta\t2\nq\tc\t1\n")
    (tmp_path / "queries.jsonl").write_text('{"_id": "q", "text": "egg"}\n{"_id": "other", "text": "cat"}\n')
    texts = {"a": "egg", "b": "an egg cup", "c": "omelette", "d": "cat"}
    lines = [f'{{"_id": "{key}", "title": "On", "text": "{text}"}}\n' for key, text in texts.items()]
    (tmp_path / "corpus.jsonl").write_text("".join(lines))
    [topic] = read_topics(tmp_path, "dev")
    assert (topic.candidates, topic.missed) == (
        [("a", "On egg", 2), ("b", "On an egg cup", 0)],
        [("c", "On omelette", 1)],
    )
    assert read_topics(tmp_path / "qrels/dev.tsv", "train") == [topic]
    with pytest.raises(InputError, match="Its splits: dev"):
        read_topics(tmp_path, "test")
