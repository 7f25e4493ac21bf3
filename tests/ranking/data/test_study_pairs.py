import tracemalloc

import pytest

from annotation.models import Document
from ranking.config import MAX_CHARACTERS
from ranking.data.study_labels import build_study_topics
from ranking.data.study_pairs import get_ranked_pairs, iter_chunks, read_study_pairs
from tests.support.factories import add_pair, make_study


@pytest.mark.slow
def test_a_body_under_many_queries_is_held_once(db):
    study = make_study(queries=0)
    gains = {str(add_pair(study, f"q{number}", "shared").pk): 1.0 for number in range(500)}
    Document.objects.update(body="😀" * 500_000)
    tracemalloc.start()
    [chunk] = iter_chunks(get_ranked_pairs(study), 8192)
    topics = build_study_topics(study, "utsb", gains)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(chunk) == len(topics) == 500 and chunk[-1].body == "😀" * MAX_CHARACTERS
    assert peak_bytes < 50 * 4 * MAX_CHARACTERS


def test_chunks_end_at_a_character_limit_and_lose_no_pair(db, monkeypatch):
    study = make_study(queries=0)
    for number in range(9):
        add_pair(study, "q", f"d{number}", body=str(number) * 1000)
    monkeypatch.setattr("ranking.data.study_pairs._PAIRS_PER_QUERY", 2)
    monkeypatch.setattr("ranking.data.study_pairs.MAX_CHUNK_CHARACTERS", 3500)
    chunks = list(iter_chunks(get_ranked_pairs(study), 8192))
    assert list(map(len, chunks)) == [4, 4, 1]
    assert [pair for chunk in chunks for pair in chunk] == read_study_pairs(get_ranked_pairs(study))
    assert [pair.body[0] for pair in read_study_pairs(get_ranked_pairs(study))] == list("012345678")
