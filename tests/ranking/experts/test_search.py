"""The index on disk, and exact search over it."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.errors import InputError, Stopped
from ranking.experts import index as indexes
from ranking.experts import search
from ranking.experts.index import open_index
from ranking.experts.retriever import Retriever
from ranking.experts.search import DenseSearcher
from tests.support.bloom import generate_levelled_texts

DOCUMENTS = {f"d {number}": text for number, (text, _) in enumerate(generate_levelled_texts(40))}
QUERIES = {"a": "cat red", "b": "dog", "c": "bad water"}


def run_search(model, directory, depth=7):
    with open_index(directory, "pets", DOCUMENTS.items) as index:
        return DenseSearcher(model, index).search(QUERIES, depth)


def compute_lengths(directory, documents, computed_texts, stamp="", progress=lambda *_: None):
    """A column of each text's length. `computed_texts` collects the texts that had to be measured."""
    with open_index(directory, "pets", lambda: documents, stamp, progress) as index:

        def compute(start):
            return (
                computed_texts.append(text) or torch.tensor([float(len(text))])
                for text in index.read_texts(start)
            )

        return index.get_or_compute_column("length", 1, "Measuring", compute)[:, 0].tolist()


@pytest.mark.parametrize("depth", [7, 100])
def test_search_in_blocks_gives_the_best_of_all_scores(bloom, tmp_path, monkeypatch, depth):
    monkeypatch.setattr(search, "_BLOCK_DOCUMENTS", 6)
    monkeypatch.setattr(search, "_BLOCK_QUERIES", 2)
    model = Retriever.load(bloom)
    for seed in (0, 1):  # Other experts must not get the first ones' vectors.
        torch.nn.init.normal_(model.experts.up, std=0.1, generator=torch.manual_seed(seed))
        scores = (
            model.encode([*QUERIES.values()], "query") @ model.encode([*DOCUMENTS.values()], "document").T
        )
        for results, row in zip(run_search(model, tmp_path, depth).values(), scores.tolist(), strict=True):
            best = sorted(zip(DOCUMENTS, row, strict=True), key=lambda pair: -pair[1])[:depth]
            assert results == [(key, pytest.approx(score, abs=1e-5)) for key, score in best]


def test_untrained_experts_change_no_score_at_all(encoder, bloom, tmp_path):
    assert run_search(Retriever.load(bloom), tmp_path / "a") == run_search(
        Retriever.load(encoder), tmp_path / "b"
    )


@settings(max_examples=15)
@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.text("xy", max_size=2), min_size=1), max_size=4))
def test_a_column_follows_any_changes_to_the_collection(tmp_path_factory, versions):
    directory = tmp_path_factory.mktemp("index")
    for documents in versions:
        assert compute_lengths(directory, documents.items(), []) == list(map(len, documents.values()))


def test_only_what_is_new_is_computed_even_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.setattr(indexes, "_WRITE_BATCH_ROWS", 2)
    documents, computed_texts = [(str(size), "x" * size) for size in range(1, 7)], []

    def stop_job(stage, done=0, total=None):
        if stage == "Measuring":
            raise Stopped

    with pytest.raises(Stopped):
        compute_lengths(tmp_path, documents[:5], computed_texts, progress=stop_job)
    with (tmp_path / "length.f32").open("ab") as file:
        file.write(b"half a row")
    assert compute_lengths(tmp_path, documents[:5], computed_texts) == [1, 2, 3, 4, 5]
    assert compute_lengths(tmp_path, documents, computed_texts, "stamp") == [1, 2, 3, 4, 5, 6]
    assert compute_lengths(tmp_path, None, computed_texts, "stamp") == [1, 2, 3, 4, 5, 6]
    assert computed_texts == [text for _, text in documents]


def test_a_collection_that_cannot_be_trusted_is_rejected(tmp_path):
    with pytest.raises(InputError, match="pets: document 'a' comes twice"):
        compute_lengths(tmp_path, [("a", "x"), ("a", "y")], [])
    with pytest.raises(InputError, match="changed while"):
        compute_lengths(tmp_path, iter([("a", "x")]), [])
    (tmp_path / "documents.sqlite3").write_text("not a database")
    with pytest.raises(InputError, match="safe to remove"):
        compute_lengths(tmp_path, [("a", "x")], [])
