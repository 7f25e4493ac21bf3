"""Small probing data, in files."""

import random

from tests.support.tiny_models import WORDS

ANIMALS = ["cat", "dog", "bird", "fish"]


def generate_sentences(count, seed):
    rng = random.Random(seed)
    return [rng.choices(WORDS.split(), k=rng.randint(4, 9)) for _ in range(count)]


def tag_by_word_type(words):
    return ["animal" if word in ANIMALS else "long" if len(word) > 4 else "short" for word in words]


def write_tagged_splits(directory, tags=tag_by_word_type, sizes=(80, 30, 40)):
    """Write train, dev and test files with a word and its tag on each line. Return their paths."""
    paths = {part: directory / f"{part}.txt" for part in ("train", "dev", "test")}
    for (part, path), size in zip(paths.items(), sizes, strict=True):
        rows = [zip(words, tags(words), strict=True) for words in generate_sentences(size, part)]
        path.write_text("\n".join("".join(f"{word}\t{tag}\n" for word, tag in row) for row in rows))
    return {part: str(path) for part, path in paths.items()}


def write_suite(directory, head=""):
    directory.mkdir(exist_ok=True)
    write_tagged_splits(directory)
    task = "[tasks.pos]\ntrain = 'train.txt'\ndev = 'dev.txt'\ntest = 'test.txt'\n"
    (directory / "kinds.toml").write_text(f"rate = 0.03\nepochs = 6\n{head}\n{task}")
    return directory / "kinds.toml"
