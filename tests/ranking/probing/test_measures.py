from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from ranking.probing.catalog import PROBING_TASKS
from ranking.probing.probes import find_best_threshold
from ranking.probing.splits import read_split
from ranking.words.instances import ACCURACY, SPAN_F1, WORD_F1
from ranking.words.measures import score_labels

TAGS = st.sampled_from(["O", "B-a", "I-a", "B-b", "I-b"])


def extract_spans(rows):
    actual = []
    for number, tags in enumerate(rows):
        for index, tag in enumerate(tags):
            if tag[0] == "I" and index and tags[index - 1][2:] == tag[2:]:
                actual[-1][-1] = index
            elif tag != "O":
                actual.append([number, tag[2:], index, index])
    return set(map(tuple, actual))


@given(st.lists(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=6), min_size=1, max_size=4))
def test_the_measures_agree_with_plain_definitions(rows):
    gold, predicted = ([[pair[side] for pair in row] for row in rows] for side in (0, 1))
    expected_spans, actual = extract_spans(gold), extract_spans(predicted)
    assert score_labels(SPAN_F1, gold, predicted) == pytest.approx(
        200 * len(expected_spans & actual) / (len(expected_spans) + len(actual) or 1)
    )
    flat = [np.concatenate(side) for side in (gold, predicted)]
    assert score_labels(ACCURACY, gold, predicted) == pytest.approx(100 * accuracy_score(*flat))
    expected = f1_score(*(side != "O" for side in flat), zero_division=0)
    assert score_labels(WORD_F1, gold, predicted) == pytest.approx(100 * expected)


def test_the_baseline_of_conll_2000_has_its_published_f1(data):
    def read_labels(task, *splits):
        actual = [
            read_split(PROBING_TASKS[task], data / f"probes/conll2000/{split}.txt.gz") for split in splits
        ]
        return [[target.label for target in instance.targets] for split in actual for instance in split]

    chunk_counts = defaultdict(Counter)
    for tags, chunks in zip(
        read_labels("pos", "train", "dev"), read_labels("chunk", "train", "dev"), strict=True
    ):
        for tag, chunk in zip(tags, chunks, strict=True):
            chunk_counts[tag][chunk] += 1
    predicted = [
        [chunk_counts[tag].most_common(1)[0][0] for tag in tags] for tags in read_labels("pos", "test")
    ]
    assert round(score_labels(SPAN_F1, read_labels("chunk", "test"), predicted), 2) == 77.07


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=12))
def test_no_threshold_beats_the_chosen_one(pairs):
    values, same = map(np.array, zip(*pairs, strict=True))
    hits = [
        ((values > threshold) == same).sum()
        for threshold in (find_best_threshold(values, same), *range(-1, 6))
    ]
    assert hits[0] == max(hits)
