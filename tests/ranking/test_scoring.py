import gzip
import json
import random
import shutil

import pytest
import torch
from scipy.stats import kendalltau
from transformers import AutoConfig, AutoModelForTokenClassification

from jobs.errors import InputError
from ranking.config import DEFAULT_MODEL
from ranking.scoring import Ranker, load_ranker_checkpoint
from tests.support.tiny_models import WORDS, save_tiny_model


def make_random_pairs(count, max_words=700):
    rng = random.Random(0)

    def draw_words(max_count):
        return " ".join(rng.choices([*WORDS.split(), "zebra", "[PAD]"], k=rng.randint(1, max_count)))

    return [(draw_words(8), draw_words(rng.choice([6, 6, 60, max_words]))) for _ in range(count)]


def compute_reference_logits(ranker, pairs):
    """The model's own code, one pair at a time."""
    model, tokenizer = ranker.checkpoint.model, ranker.checkpoint.tokenizer
    with torch.no_grad():
        inputs = [tokenizer(*pair, truncation=True, return_tensors="pt") for pair in pairs]
        logits = torch.cat([model(**item).logits for item in inputs])
    return (logits[:, 0] if logits.shape[1] == 1 else logits.softmax(1)[:, 1].logit()).tolist()


@pytest.fixture(scope="module")
def real_pairs(data):
    with gzip.open(data / "collections/mediqa2019-qa/pairs.jsonl.gz", "rt") as lines:
        rows = [json.loads(line) for line in lines][::110]
    return [(row["query"], f"{row['url']} {row['title']} {row['body']}") for row in rows]


def test_the_default_model_gives_the_logits_of_sentence_transformers(real_pairs):
    from sentence_transformers import CrossEncoder

    edge_cases = [
        ("café 東京 👩‍👩‍👧", "שלום [SEP] naïve\r\n" * 200),
        ("egg", "x"),
        ("egg " * 200, "boil " * 900),
    ]
    pairs = real_pairs + edge_cases
    expected = CrossEncoder(DEFAULT_MODEL, device="cpu").predict(pairs, batch_size=1)
    assert Ranker.load(DEFAULT_MODEL).score(pairs) == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize("precision", ["half", "int8"])
@pytest.mark.slow
def test_a_lower_precision_keeps_the_order_and_has_its_own_fingerprint(real_pairs, precision):
    pairs = [(real_pairs[0][0], text[:300]) for _, text in real_pairs] + [(q, t[:300]) for q, t in real_pairs]
    exact, approximate = Ranker.load(), Ranker.load(precision=precision)
    assert approximate.score(pairs) != exact.score(pairs)
    assert kendalltau(exact.score(pairs), approximate.score(pairs)).statistic > 0.95
    assert approximate.fingerprint != exact.fingerprint


@pytest.mark.parametrize(
    ("kind", "settings", "is_packed"),
    [
        ("bert", {}, True),
        ("bert", {"num_labels": 2}, True),
        ("electra", {"embedding_size": 16}, True),
        ("roberta", {}, True),
        ("xlm-roberta", {}, True),
        ("bert", {"hidden_act": "relu"}, False),
        ("deberta-v2", {"pooler_hidden_size": 32}, False),
        ("gpt2", {"pad_token_id": None}, False),
    ],
)
def test_every_architecture_scores_as_its_own_code_does(tmp_path, kind, settings, is_packed):
    ranker = Ranker.load(save_tiny_model(tmp_path, kind, **settings), device="cpu")
    pairs = make_random_pairs(16)
    assert ranker.encoder.is_packed == is_packed
    assert ranker.score(pairs) == pytest.approx(compute_reference_logits(ranker, pairs), abs=1e-4)


def test_scores_come_in_order_without_reading_far_ahead(tiny):
    ranker = Ranker.load(tiny, device="cpu")
    ranker.runner.window_size = 4
    pairs = make_random_pairs(40, max_words=20)
    remaining = iter(pairs)
    stream = ranker.stream(remaining)
    first = next(stream)
    assert remaining.__length_hint__() == 32
    assert [item.logit for item in (first, *stream)] == pytest.approx(
        compute_reference_logits(ranker, pairs), abs=1e-4
    )
    assert ranker.score([]) == []


def test_scoring_preserves_the_callers_thread_count(tiny):
    before = torch.get_num_threads()
    Ranker.load(tiny).score(make_random_pairs(3))
    assert torch.get_num_threads() == before


def test_a_batch_that_runs_out_of_memory_is_split(tiny, monkeypatch):
    ranker, pairs = Ranker.load(tiny), make_random_pairs(30, max_words=20)
    expected, logits = ranker.score(pairs), ranker.encoder.compute_logits

    def raise_oom_if_large(batch):
        if len(batch.ids) > 150:
            raise torch.OutOfMemoryError
        return logits(batch)

    monkeypatch.setattr(ranker.encoder, "compute_logits", raise_oom_if_large)
    assert ranker.score(pairs) == pytest.approx(expected, abs=1e-5)
    assert ranker.runner.token_budget <= 150
    with pytest.raises(InputError, match="memory for even one"):
        ranker.score([("egg", "boil " * 200)])


def test_the_fingerprint_follows_weights_and_format_but_not_the_directory(tiny, tmp_path):
    same = Ranker.load(shutil.copytree(tiny, tmp_path / "copy"))
    others = [
        save_tiny_model(tmp_path / "a", seed=1),
        save_tiny_model(tmp_path / "b", input_format={"text_tokens": 9}),
    ]
    assert same.fingerprint == Ranker.load(tiny).fingerprint
    assert same.fingerprint not in {Ranker.load(directory).fingerprint for directory in others}


def test_a_model_without_a_trained_head_is_refused(headless):
    with pytest.raises(InputError, match="no trained head"):
        Ranker.load(headless)


@pytest.mark.parametrize("classes", [1, 9])
def test_a_taggers_head_is_no_rankers_head(tiny, tmp_path, classes):
    shutil.copytree(tiny, tmp_path, dirs_exist_ok=True)
    AutoModelForTokenClassification.from_config(
        AutoConfig.from_pretrained(tiny, num_labels=classes)
    ).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained head"):
        Ranker.load(tmp_path)


def test_an_encoder_that_lacks_weights_is_not_given_random_ones(headless, tmp_path):
    shutil.copytree(headless, tmp_path, dirs_exist_ok=True)
    AutoConfig.from_pretrained(headless, num_hidden_layers=3).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="do not fit"):
        load_ranker_checkpoint(tmp_path)


def test_a_classifier_of_many_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match="3 classes"):
        Ranker.load(save_tiny_model(tmp_path, num_labels=3))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "safetensors"),
        ("model.safetensors", "cut short", "could not be opened"),
        ("config.json", "{", "could not be opened"),
        ("tokenizer.json", None, "tokenizer"),
    ],
)
def test_a_damaged_directory_gets_a_message(tiny, tmp_path, file, content, message):
    directory = shutil.copytree(tiny, tmp_path / "damaged")
    (directory / file).unlink()
    if content:
        (directory / file).write_text(content)
    with pytest.raises(InputError, match=message):
        Ranker.load(directory)


def test_an_unavailable_model_gets_a_message(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="nobody/nothing could not be downloaded"):
        Ranker.load("nobody/nothing")
    with pytest.raises(InputError, match="neither a directory nor"):
        Ranker.load("/no/such/directory")
