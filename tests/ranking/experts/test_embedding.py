"""Each model is run as its makers meant. sentence-transformers is the reference."""

import json
import shutil

import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from jobs.errors import InputError
from ranking.experts.retriever import Retriever
from tests.support.tiny_models import save_tiny_model

TEXTS = ["boil an egg", "", "Red CAT, green dog. " * 40, "the page", "a", "water " * 700]
PROMPTS = {"query": "what says ", "document": "the page of "}


def save_sentence_transformer(
    directory, base, pooling="mean", *, length=20, dense=False, normalise=False, prompt=True, **options
):
    parts = [modules.Transformer(str(base), max_seq_length=length), modules.Pooling(32, pooling, prompt)]
    parts += [modules.Dense(32, 8)] * dense + [modules.Normalize()] * normalise
    SentenceTransformer(modules=parts, device="cpu", **options).save(str(directory), create_model_card=False)
    return directory


def assert_same_scores(directory):
    reference, retriever = SentenceTransformer(str(directory), device="cpu"), Retriever.load(directory)
    expected = reference.similarity(reference.encode_query(TEXTS), reference.encode_document(TEXTS))
    scores = retriever.encode(TEXTS, "query") @ retriever.encode(TEXTS, "document").T
    torch.testing.assert_close(scores, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"pooling": "cls", "normalise": True, "similarity_fn_name": "dot"},
        {"pooling": ("max", "lasttoken"), "prompts": PROMPTS},
        {"pooling": "mean_sqrt_len_tokens", "similarity_fn_name": "dot", "length": 300},
        {"pooling": ("weightedmean", "mean", "cls"), "prompts": PROMPTS, "prompt": False},
        {"dense": True, "normalise": True},
    ],
    ids=str,
)
def test_pooling_length_prompts_and_normalisation_are_the_models_own_and_survive_saving(
    headless, tmp_path, options
):
    assert_same_scores(save_sentence_transformer(tmp_path / "model", headless, **options))
    model = Retriever.load(tmp_path / "model")
    model.save(tmp_path / "again")
    assert_same_scores(tmp_path / "again")
    assert (
        Retriever.load(tmp_path / "again").embedder.compute_fingerprint()
        == model.embedder.compute_fingerprint()
    )


@pytest.mark.parametrize("kind", ["bert", "roberta", "mpnet", "distilbert"])
def test_a_bare_encoder_is_mean_pooled_and_read_to_its_limit(tmp_path, kind):
    assert_same_scores(save_tiny_model(tmp_path, kind, head=False, spread=0.1, max_position_embeddings=515))


def test_the_older_files_are_read_too(headless, tmp_path):
    directory = save_sentence_transformer(tmp_path, headless)
    flags = {"word_embedding_dimension": 32, "pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}
    (directory / "1_Pooling/config.json").write_text(json.dumps(flags))
    (directory / "sentence_bert_config.json").write_text('{"max_seq_length": 9, "do_lower_case": true}')
    assert_same_scores(directory)


def test_a_given_prompt_goes_before_the_text_and_names_another_index(headless):
    plain, prompted = Retriever.load(headless), Retriever.load(headless, prompts={"document": "title: "})
    assert torch.equal(prompted.encode(["egg"], "document"), plain.encode(["title: egg"], "document"))
    assert torch.equal(prompted.encode(["egg"], "query"), plain.encode(["egg"], "query"))
    assert prompted.embedder.compute_fingerprint() != plain.embedder.compute_fingerprint()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("modules.json", '[{"type": "mine.Splade", "path": ""}]', "has the modules Splade"),
        ("modules.json", "{oops", "are damaged"),
        ("modules.json", '[{"type": "Transformer", "path": ""}, {"type": "Pooling", "path": ".."}]', "lacks"),
        ("config_sentence_transformers.json", '{"similarity_fn_name": "manhattan"}', "similarity manhattan"),
        ("qrelab.json", '{"mixture": "uniform"}', "model-experts.safetensors of .* is missing"),
        ("qrelab.json", '{"mixture": "bloom"}', "has no gate"),
    ],
)
def test_a_model_that_would_be_run_wrongly_is_rejected(headless, tmp_path, name, content, message):
    directory = shutil.copytree(headless, tmp_path / "model")
    (directory / name).write_text(content)
    with pytest.raises(InputError, match=message):
        Retriever.load(directory)


def test_a_cross_encoder_is_rejected(tiny):
    with pytest.raises(InputError, match="Give a bi-encoder"):
        Retriever.load(tiny)
