"""The `personalise` command, with simulated users."""

import json
import shutil
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from annotation.formats.runs import read_run
from ranking.checkpoints import read_training_record
from ranking.data.topics import hash_query
from tests.support.bloom import LEVEL_WORDS, TOPICS, write_json_lines
from tests.support.labelled import call_json_command
from tests.support.trec import parse_trec_measure


def make_query(topic, level, /, **changes):
    """Its user has read at this level on the topic, and at the other end on the next topic."""
    return {
        "id": f"{topic}-{level}",
        "text": TOPICS[topic],
        "user_id": f"user {topic}-{level}",
        "user_doc_ids": [f"read-{topic}-{level}", f"read-{(topic + 1) % 6}-{5 - level}"],
        "rel_doc_ids": [f"new-{topic}-{level}"],
        "bm25_doc_ids": [f"new-{topic}-{result_level}" for result_level in (2, 3, 1, 4, 0, 5)],
        "bm25_doc_scores": [6, 5, 4, 3, 2.5, 2],
        "timestamp": 1500000000,
    } | changes


@pytest.fixture
def directory(db, tmp_path):
    documents = [
        {"id": f"{kind}-{topic}-{level}", "title": level_word, "text": text, "keywords": []}
        for kind in ("read", "new")
        for topic, text in enumerate(TOPICS)
        for level, level_word in enumerate(LEVEL_WORDS)
    ]
    write_json_lines(tmp_path / "collection.jsonl", documents)
    queries = [make_query(topic, level) for topic in range(6) for level in (0, 5)]
    write_json_lines(tmp_path / "val/queries.jsonl", [row | {"user_id": row["id"]} for row in queries])
    write_json_lines(tmp_path / "test/queries.jsonl", queries)
    return tmp_path


def run_personalise(directory, model, queries, *options):
    write_json_lines(directory / "test/queries.jsonl", queries)
    result = call_json_command(
        "personalise", directory, "--model", model, "--run", directory / "run", *options
    )
    return result, read_run(directory / "run")


def test_each_student_gets_their_level_and_the_gain_is_tested(directory, bloom):
    result = call_json_command(
        "personalise", directory, "--model", bloom, "--run", directory / "run", "--out", directory / "out"
    )
    run = read_run(directory / "run")
    assert [results[0][0] for results in run.values()] == [f"new-{key}" for key in run]
    plain, personal = result["models"]
    qrels, row = {"q": {"new-0-0": 1}, "r": {"new-0-5": 1}}, make_query(0, 0)
    scores = list(zip(row["bm25_doc_ids"], map(float, row["bm25_doc_scores"]), strict=True))
    first = {key: dict(scores) for key in qrels}
    for name in ("nDCG@10", "MRR@10", "MAP@100"):
        assert plain[name] == pytest.approx(parse_trec_measure(name).calc_aggregate(qrels, first))
    test = personal["against_first"]["nDCG@10"]
    assert (result["nDCG@10"], test["difference"]) == (1, pytest.approx(1 - plain["nDCG@10"]))
    assert test["p"] < 0.05


def test_many_users_with_one_query_are_not_many_samples(directory, bloom):
    queries = [make_query(0, n % 2 * 5, id=f"q{n}", user_id=n) for n in range(20)]
    result, _ = run_personalise(directory, bloom, queries)
    assert result["models"][1]["against_first"]["nDCG@10"]["p"] is None


def test_the_test_labels_have_no_say_in_the_weight(directory, bloom):
    write_json_lines(
        directory / "val/queries.jsonl",
        [make_query(0, 5, user_id="dev", rel_doc_ids=["new-0-2"]), make_query(1, 5)],
    )
    result, _ = run_personalise(directory, bloom, [make_query(1, 5), make_query(2, 5)])
    assert (result["weight"], result["dev"]["queries"]) == (0, 1)


def test_stated_expertise_takes_precedence_and_a_newcomer_gets_the_plain_ranking(directory, bloom):
    stated = directory / "stated.csv"
    stated.write_text("user_id,topic,level\nuser 0-0,cat,Create\nuser 2-0,Zoology,6\nuser 1-0,fish,6\n")
    queries = [
        make_query(0, 0),
        make_query(2, 0, topic="zoology"),
        make_query(1, 0, user_doc_ids=["read-4-5"], rel_doc_ids=[]),
    ]
    result, run = run_personalise(
        directory, bloom, queries, "--stated", stated, "--weight", 0.9, "--near", 0.6
    )
    assert [run["0-0"][0][0], run["2-0"][0][0]] == ["new-0-5", "new-2-5"]
    assert run["1-0"] == list(zip(queries[2]["bm25_doc_ids"], queries[2]["bm25_doc_scores"], strict=True))
    assert (result["queries_without_expertise"], result["queries_measured"], result["dev"]) == (1, 2, None)


def test_any_run_can_be_the_first_stage_and_the_retriever_can_rescore_it(directory, bloom):
    write_json_lines(directory / "test/queries.jsonl", [{"id": "q", "text": TOPICS[0], "user_id": 7}])
    (directory / "val").rename(directory / "unused")
    (directory / "first").write_text("q Q0 new-1-0 1 9 a\nq Q0 new-0-0 2 1 a\n")
    options = [
        "--first-stage",
        directory / "first",
        "--weight",
        0.5,
        "--near",
        0.6,
        "--run",
        directory / "run",
    ]
    for extra, best in [([], "new-1-0"), (["--rescore"], "new-0-0")]:
        out = StringIO()
        call_command("personalise", *map(str, [directory, "--model", bloom, *options, *extra]), stdout=out)
        assert read_run(directory / "run")["q"][0][0] == best
        assert "--weight 0.5 --near 0.6" in out.getvalue()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bm25_doc_scores": [1]}, "test/queries.jsonl, line 1: bm25_doc_scores needs one number for each"),
        ({"user_doc_ids": "read-0-0"}, "not a list"),
        ({"user_doc_ids": ["lost"]}, "document 'lost', which collection.jsonl lacks"),
    ],
)
def test_an_invalid_query_is_named(directory, bloom, changes, message):
    with pytest.raises(CommandError, match=message):
        run_personalise(directory, bloom, [make_query(0, 0, **changes)])


def test_queries_that_the_retriever_has_seen_are_not_measured(directory, bloom):
    model = shutil.copytree(bloom, directory / "model")
    seen = {"train_queries": [hash_query(TOPICS[0])], "dev_queries": [hash_query(TOPICS[1])]}
    (model / "qrelab.json").write_text(json.dumps(read_training_record(model) | seen))
    result = call_json_command("personalise", directory, "--model", model)
    assert [result[f"queries_{name}"] for name in ("measured", "seen_in_training", "seen_in_dev")] == [
        8,
        2,
        2,
    ]


def test_a_first_stage_may_write_query_ids_without_leading_zeros(directory, bloom):
    shutil.rmtree(directory / "val")
    (directory / "first").write_text("7 Q0 new-0-1 1 2 x\n7 Q0 new-0-0 2 1 x\n")
    options = ["--first-stage", directory / "first", "--weight", 0, "--near", 0.5]
    result, run = run_personalise(directory, bloom, [make_query(0, 0, id="007")], *options)
    assert (list(run), result["MRR@10"]) == (["007"], 0.5)
    (directory / "first").write_text("7 Q0 new-0-0 1 0.1 x\n7 Q0 new-0-1 2 0.9 x\n")
    assert (
        run_personalise(directory, bloom, [make_query(0, 0, id="007")], *options, "--order-by", "rank")[0][
            "MRR@10"
        ]
        == 1
    )
