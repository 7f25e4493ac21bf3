"""In ArguAna and Quora a query is also a document of the corpus, which BEIR drops from its results."""

from dataclasses import replace

import pytest

from jobs.progress import ignore_progress
from ranking.data.beir import BeirSplit, read_beir_topics
from ranking.data.topics import Candidate, LabelledTopic
from ranking.experts.config import RETRIEVER_DEFAULTS, ExpertsConfig
from ranking.experts.lessons import ContrastiveLesson, RetrieverCaches
from ranking.experts.retriever import Retriever
from tests.support.bloom import write_beir
from tests.support.labelled import call_json_command

QUERY = "Towns should close their squares to cars because walkers spend more in shops"
DOCUMENTS = {
    "cars-pro": QUERY,
    "cars-con": "Closing squares to cars drives buyers from shops in towns",
    "tea": "Green tea likes cooler water",
}


def write_collection(directory, relevant_id):
    return write_beir(directory, DOCUMENTS, {"cars-pro": QUERY}, test=[("cars-pro", relevant_id, 1)])


def test_retrieve_drops_the_own_document_unless_it_is_relevant(db, tmp_path):
    command = ["retrieve", write_collection(tmp_path, "cars-con"), "--model", "bm25"]
    assert call_json_command(*command)["nDCG@10"] == 1
    assert call_json_command(*command, "--keep-own-id")["nDCG@10"] == pytest.approx(0.6309, abs=1e-4)
    write_collection(tmp_path, "cars-pro")
    assert call_json_command(*command)["nDCG@10"] == 1


def test_reranking_candidates_lack_the_own_document(tmp_path):
    [topic] = read_beir_topics(write_collection(tmp_path, "cars-con"), "test", ignore_progress)
    assert ([candidate.id for candidate in topic.judged], topic.own_text) == (["cars-con"], QUERY)


def test_evaluate_and_train_drop_the_own_document_by_default(db, tiny, tmp_path):
    queries = {f"q{number}": f"cat {number}" for number in range(3)}
    documents = queries | {"good": "cat good", "bad": "cat bad"}
    qrels = [(query_id, "good", 1) for query_id in queries]
    collection = write_beir(tmp_path / "set", documents, queries, train=qrels, test=qrels)
    for options, candidate_count in [([], 4), (["--keep-own-id"], 5)]:
        options += ["--task", "answer", "--model", tiny]
        call_json_command("evaluate", collection, *options, "--run", tmp_path / "run")
        assert len((tmp_path / "run").read_text().splitlines()) == 3 * candidate_count
        trained = call_json_command(
            "train", "--train", collection, *options, "--out", tmp_path / str(candidate_count)
        )
        assert trained["pairs"] == 2 * candidate_count


def test_experts_neither_learn_nor_are_checked_against_the_own_document(encoder):
    texts = ["red cat", "red cat dog"]
    topics = [
        LabelledTopic(own, own, [Candidate(other, other, 1), Candidate("egg", "egg", 0)], own_text=own)
        for own, other in (texts, texts[::-1])
    ]

    def measure_lesson(topics):
        retriever = Retriever.load(encoder)
        retriever.set_mixture("uniform")
        lesson = ContrastiveLesson(
            retriever,
            ExpertsConfig("uniform"),
            RETRIEVER_DEFAULTS,
            topics,
            topics,
            RetrieverCaches(retriever),
        )
        return lesson.check(), lesson.loss([(texts, texts[::-1])]).item()

    assert measure_lesson(topics) == (1, 0)
    dev_value, loss = measure_lesson([replace(topic, own_text="") for topic in topics])
    assert dev_value < 1 and loss > 0


def test_qrels_ids_are_matched_to_queries_as_an_import_matches_them(tmp_path):
    beir = BeirSplit(write_beir(tmp_path, DOCUMENTS, {"MB001": "tea"}, test=[(1, "tea", 2)]), "test")
    assert (beir.queries, beir.grades) == ({"MB001": "tea"}, {"MB001": {"tea": 2}})
