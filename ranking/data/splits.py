"""The train/dev split that rankers, gates, experts and labellers share, and samples of topics."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jobs.errors import InputError
from ranking.data.topics import LabelledTopic, hash_query

_DEV_DIVISOR = 10


def split_dev[Item](
    train: Sequence[Item],
    dev: Sequence[Item] | None,
    get_key: Callable[[Item], Any],
    *,
    eligible: Iterable[Any] | None = None,
    systematic: bool = False,
) -> tuple[list[Item], list[Item]]:
    """Return train without the items whose key is in dev, and dev.

    If `dev` is None, a tenth of the `eligible` keys (default: all) are held out of `train`: a seeded
    random sample or, if `systematic`, every tenth in sorted order.
    """
    train_keys = list(map(get_key, train))
    if dev is None:
        keys = sorted(set(train_keys if eligible is None else eligible))
        dev_count = max(1, len(keys) // _DEV_DIVISOR)
        dev_keys = set(keys[::_DEV_DIVISOR] if systematic else random.Random(0).sample(keys, dev_count))
        dev = [item for item, key in zip(train, train_keys, strict=True) if key in dev_keys]
    else:
        dev_keys = set(map(get_key, dev))
    return [item for item, key in zip(train, train_keys, strict=True) if key not in dev_keys], list(dev)


def split_topics(
    train: Sequence[LabelledTopic], dev: Sequence[LabelledTopic] | None = None
) -> tuple[list[LabelledTopic], list[LabelledTopic]]:
    """Apply `split_dev` by query text. Only queries with distinct labels can be held out."""
    eligible = {hash_query(topic.query) for topic in train if topic.has_distinct_labels}
    if dev is None and len(eligible) < 2:
        raise InputError(
            "Training needs two queries whose results differ in their labels, one for train and one for "
            f"dev, and has {len(eligible)}."
        )
    return split_dev(train, dev, lambda topic: hash_query(topic.query), eligible=eligible)


def exclude_queries(topics: Iterable[LabelledTopic], digests: set[str]) -> list[LabelledTopic]:
    """Return the topics whose `hash_query` is not in `digests`."""
    return [topic for topic in topics if hash_query(topic.query) not in digests]


def sample_topics(topics: Sequence[LabelledTopic], pair_count: int) -> list[LabelledTopic]:
    """Draw whole topics with distinct labels at random, until they have `pair_count` candidates."""
    eligible = [topic for topic in topics if topic.has_distinct_labels]
    sample = []
    for topic in random.Random(0).sample(eligible, len(eligible)):
        if pair_count <= 0:
            break
        sample.append(topic)
        pair_count -= len(topic.candidates)
    return sample
