"""The expected dev sets are those of the three splits that `split_dev` replaced."""

import random

from ranking.data.splits import split_dev, split_topics
from ranking.data.topics import hash_query
from tests.support.tiny_models import make_planted_topics

WORDS = [f"w{number:02}" for number in range(25)]


def test_a_seeded_tenth_of_the_keys_is_held_out_with_all_their_items():
    items = [*WORDS, *map(str.upper, WORDS)]
    dev_keys = random.Random(0).sample(WORDS, 2)
    train, dev = split_dev(items, None, str.lower)
    assert dev == [item for item in items if item.lower() in dev_keys] and len(dev) == 4
    assert sorted(train + dev) == sorted(items)


def test_a_systematic_split_takes_every_tenth_sorted_key():
    assert split_dev(WORDS[::-1], None, str, systematic=True)[1] == ["w20", "w10", "w00"]


def test_a_given_dev_set_is_removed_from_train():
    assert split_dev(["a", "B", "c"], ["b", "z"], str.lower) == (["a", "c"], ["b", "z"])


def test_only_topics_with_distinct_labels_are_held_out():
    topics = make_planted_topics(40)
    for topic in topics[2:]:
        topic.candidates = topic.candidates[:1]
    [expected] = random.Random(0).sample(sorted(hash_query(topic.query) for topic in topics[:2]), 1)
    assert [hash_query(topic.query) for topic in split_topics(topics)[1]] == [expected]
