"""A tiny retriever whose gate has learnt that each of six words marks a level, and collections for it."""

import json
import random

import pytest

from tests.support.tiny_models import save_tiny_model

LEVEL_WORDS = ["red", "green", "blue", "black", "good", "bad"]  # from Remember to Create
TOPICS = [
    "cat cat cat",
    "dog dog dog",
    "bird bird bird",
    "fish fish fish",
    "egg egg egg",
    "water water water",
]


def generate_levelled_texts(count, seed=0):
    """Yield texts on a topic, each with the numbers of its one or two levels."""
    rng = random.Random(seed)
    for number in range(count):
        levels = sorted(rng.sample(range(6), 1 + (number % 4 == 0)))
        words = [rng.choice(TOPICS), *(LEVEL_WORDS[level] for level in levels), str(seed * 1000 + number)]
        yield " ".join(rng.sample(words, len(words))), [level + 1 for level in levels]


def write_levelled_texts(path, count, seed=0):
    rows = [f"{text},{';'.join(map(str, levels))}\n" for text, levels in generate_levelled_texts(count, seed)]
    path.write_text("text,level\n" + "".join(rows))
    return path


def write_json_lines(path, objects):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(item) + "\n" for item in objects))
    return path


def write_beir(directory, documents, queries, **splits):
    """Write a BEIR collection. Each split is rows of query id, document id and grade."""
    write_json_lines(
        directory / "corpus.jsonl",
        ({"_id": key, "title": "", "text": text} for key, text in documents.items()),
    )
    write_json_lines(
        directory / "queries.jsonl", ({"_id": key, "text": text} for key, text in queries.items())
    )
    (directory / "qrels").mkdir(exist_ok=True)
    for split, rows in splits.items():
        lines = ["\t".join(map(str, row)) + "\n" for row in [("query-id", "corpus-id", "score"), *rows]]
        (directory / f"qrels/{split}.tsv").write_text("".join(lines))
    return directory


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    import torch
    from safetensors.torch import load_file, save_file

    directory = save_tiny_model(tmp_path_factory.mktemp("models") / "encoder", head=False, spread=0.02)
    # Words outweigh positions, so texts are near when they share words.
    weights = load_file(directory / "model.safetensors")
    weights["embeddings.word_embeddings.weight"] *= torch.tensor(10.0)
    save_file(weights, directory / "model.safetensors")
    return directory


@pytest.fixture(scope="session")
def bloom(encoder, tmp_path_factory):
    from ranking.checkpoints import open_encoder
    from ranking.experts.levels import read_labelled_texts
    from ranking.experts.retriever import Retriever
    from ranking.experts.training import fit_gate
    from ranking.training.config import TrainingConfig
    from ranking.training.driver import OutputDirectory

    output = OutputDirectory(tmp_path_factory.mktemp("models") / "bloom")
    texts = read_labelled_texts(write_levelled_texts(output.path.with_suffix(".csv"), 200))
    config, metadata = (
        TrainingConfig(epochs=12, rate=3e-3, head_rate=2e-2, checks=1),
        {"base": "tiny", "source": "marked"},
    )
    fit_gate(Retriever.load(encoder), open_encoder("tiny", encoder), texts, None, config, output, metadata)
    return output.path
