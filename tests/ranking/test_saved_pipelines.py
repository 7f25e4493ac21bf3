"""A model that sentence-transformers loads scores as it does there, or is refused with the cause."""

import json
import shutil
import socket

import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from jobs.errors import InputError
from ranking import hub, kernels
from ranking.experts.retriever import Retriever
from ranking.scoring import Ranker
from ranking.training.finetuning import prepare_checkpoint
from tests.support.tiny_models import SHAPE, make_tiny_tokenizer, save_tiny_model

PAIRS = [("boil an egg", "lower it into water"), ("red cat", "good dog " * 30), ("a", "the page")]
TEXTS = [text for _, text in PAIRS]
CHAT_TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }} {% endfor %}"
DECODER = {"num_key_value_heads": 2, "head_dim": 8}


def predict_with_peer(directory):
    return CrossEncoder(str(directory), activation_fn=torch.nn.Identity()).predict(PAIRS).tolist()


def save_language_model(directory, **tokenizer_options):
    tokenizer = make_tiny_tokenizer(model_input_names=["input_ids", "attention_mask"], **tokenizer_options)
    config = transformers.Qwen3Config(vocab_size=len(tokenizer), initializer_range=0.2, **SHAPE, **DECODER)
    transformers.Qwen3ForCausalLM(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def test_a_default_prompt_precedes_the_query_and_changes_the_fingerprint(tiny, tmp_path):
    options = {"prompts": {"rerank": "what says ", "unused": "red "}, "default_prompt_name": "rerank"}
    CrossEncoder(str(tiny), max_length=40, **options).save(str(tmp_path / "prompted"))
    ranker, plain = Ranker.load(tmp_path / "prompted"), Ranker.load(tiny)
    assert ranker.score(PAIRS) == pytest.approx(predict_with_peer(tmp_path / "prompted"), abs=1e-4)
    assert ranker.score(PAIRS[:1]) != pytest.approx(plain.score(PAIRS[:1]), abs=1e-3)
    assert ranker.fingerprint != plain.fingerprint

    prepare_checkpoint(str(tmp_path / "prompted"), "study", 0).save(tmp_path / "tuned")
    assert Ranker.load(tmp_path / "tuned").score(PAIRS) == pytest.approx(
        predict_with_peer(tmp_path / "tuned"), abs=1e-4
    )


def test_a_chat_template_is_refused_unless_the_saved_pipeline_ignores_it(tmp_path):
    bare = save_tiny_model(tmp_path / "bare", "qwen3", **DECODER)
    make_tiny_tokenizer(
        chat_template=CHAT_TEMPLATE, model_input_names=["input_ids", "attention_mask"]
    ).save_pretrained(bare)
    CrossEncoder(str(bare)).save(str(saved := tmp_path / "saved"))
    for directory in (bare, saved):
        with pytest.raises(InputError, match="a chat template"):
            Ranker.load(directory)
    settings = json.loads((saved / "sentence_bert_config.json").read_text())
    del settings["modality_config"]["message"]
    (saved / "sentence_bert_config.json").write_text(json.dumps(settings))
    assert Ranker.load(saved).score(PAIRS) == pytest.approx(predict_with_peer(saved), abs=1e-4)


def test_a_modular_cross_encoder_is_refused_by_its_modules(headless, tmp_path):
    head = modules.Dense(32, 1, module_output_name="scores")
    CrossEncoder(modules=[modules.Transformer(str(headless)), modules.Pooling(32, "cls"), head]).save(
        str(tmp_path)
    )
    with pytest.raises(InputError, match="modules Transformer, Pooling, Dense of a modular cross-encoder"):
        Ranker.load(tmp_path)
    with pytest.raises(InputError, match="dense layer on another feature"):
        Retriever.load(tmp_path)


def test_a_language_model_is_refused_as_a_ranker_but_can_be_trained(tmp_path):
    with pytest.raises(InputError, match="a language model's head"):
        Ranker.load(save_language_model(tmp_path))
    assert prepare_checkpoint(str(tmp_path), "study", 0).model.config.num_labels == 1


@pytest.mark.parametrize(
    ("file_name", "settings", "cause"),
    [
        (
            "sentence_bert_config.json",
            {"processing_kwargs": {"text": {"max_length": 9}}},
            "processing_kwargs",
        ),
        ("sentence_bert_config.json", {"do_lower_case": True}, "do_lower_case"),
        ("tokenizer_config.json", {"truncation_side": "left"}, "truncates on the left"),
    ],
)
def test_a_setting_that_changes_the_input_is_refused_by_name(tiny, tmp_path, file_name, settings, cause):
    CrossEncoder(str(tiny)).save(str(tmp_path))
    (tmp_path / file_name).write_text(json.dumps(json.loads((tmp_path / file_name).read_text()) | settings))
    with pytest.raises(InputError, match=cause):
        Ranker.load(tmp_path)


def test_a_decoder_is_pooled_at_its_last_token_also_after_saving(tmp_path):
    bare = save_language_model(tmp_path / "bare")
    SentenceTransformer(str(bare)).save(str(tmp_path / "saved"), create_model_card=False)
    Retriever.load(bare).save(tmp_path / "ours")
    expected = SentenceTransformer(str(bare)).encode(TEXTS, normalize_embeddings=True, convert_to_tensor=True)
    for name in ("bare", "saved", "ours"):
        vectors = Retriever.load(tmp_path / name).encode(TEXTS, "document")
        torch.testing.assert_close(vectors, expected.cpu(), atol=1e-5, rtol=0)
    reloaded = SentenceTransformer(str(tmp_path / "ours"))
    torch.testing.assert_close(
        reloaded.encode(TEXTS, normalize_embeddings=True, convert_to_tensor=True), expected
    )


@pytest.mark.parametrize(
    ("prompts", "default_name"),
    [
        ({"query": "red "}, "query"),
        ({"other": "red "}, "other"),
        ({"query": "red ", "passage": "blue "}, None),
    ],
)
def test_an_embedder_uses_the_prompts_of_encode_query_and_encode_document(
    headless, tmp_path, prompts, default_name
):
    peer = SentenceTransformer(str(headless), prompts=prompts, default_prompt_name=default_name)
    peer.save(str(tmp_path), create_model_card=False)
    retriever = Retriever.load(tmp_path)
    scores = retriever.encode(TEXTS, "query") @ retriever.encode(TEXTS, "document").T
    expected = peer.similarity(peer.encode_query(TEXTS), peer.encode_document(TEXTS))
    torch.testing.assert_close(scores, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("last_module", "cause"),
    [
        (modules.Normalize(), "similarity dot with truncate_dim"),
        (modules.Normalize(module_input_name="token_embeddings"), "normalisation on another feature"),
        (modules.Dense(32, 32, activation_function=torch.nn.Sigmoid()), "has the activation Sigmoid,"),
        (modules.Dense(32, 32, use_residual=True), "has a residual dense layer,"),
    ],
)
def test_an_embedder_with_an_unsupported_last_module_is_refused(headless, tmp_path, last_module, cause):
    pipeline = [modules.Transformer(str(headless)), modules.Pooling(32), last_module]
    peer = SentenceTransformer(modules=pipeline, similarity_fn_name="dot", truncate_dim=8)
    peer.save(str(tmp_path), create_model_card=False)
    with pytest.raises(InputError, match=cause):
        Retriever.load(tmp_path)


def test_a_model_without_a_transformer_at_its_root_is_refused_by_its_first_module(headless, tmp_path):
    route = [modules.Transformer(str(headless)), modules.Pooling(32)]
    for module in (
        modules.StaticEmbedding(make_tiny_tokenizer(), embedding_dim=8),
        modules.Router.for_query_document(route, route),
    ):
        directory = tmp_path / type(module).__name__
        SentenceTransformer(modules=[module]).save(str(directory), create_model_card=False)
        with pytest.raises(InputError, match=f"a {directory.name} as its first module"):
            Retriever.load(directory)


def test_an_embedder_with_a_chat_template_is_refused(tmp_path):
    with pytest.raises(InputError, match="a chat template"):
        Retriever.load(save_language_model(tmp_path, chat_template=CHAT_TEMPLATE))


def test_a_hub_that_never_answers_times_out_and_a_downloaded_model_still_loads(tiny, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--tiny", "0" * 40
    shutil.copytree(tiny, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setattr(
            "huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{server.getsockname()[1]}"
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(hub, "TIMEOUT_SECONDS", 0.2)
        assert Ranker.load("owner/tiny").score(PAIRS) == Ranker.load(tiny).score(PAIRS)
        with pytest.raises(InputError, match=r"could not be downloaded .*Timeout"):
            Ranker.load("owner/other")


def test_int8_fingerprints_differ_with_the_processors_range(tiny, monkeypatch):
    rankers = []
    for has_vnni in (False, True):
        monkeypatch.setattr(torch.cpu, "get_capabilities", {"avx512_vnni": has_vnni}.copy)
        rankers.append([Ranker.load(tiny, precision=name).fingerprint for name in ("exact", "int8")])
    assert [first == second for first, second in zip(*rankers, strict=True)] == [True, False]


@pytest.mark.parametrize(("precision", "tolerance"), [("exact", 1e-4), ("int8", 0.02)])
def test_scores_need_no_private_operator(tiny, monkeypatch, request, precision, tolerance):
    expected = Ranker.load(tiny, precision=precision, device="cpu").score(PAIRS)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    for namespace in ("mkldnn", "onednn"):
        monkeypatch.setattr(torch.ops, namespace, object())
    kernels.is_onednn_faster.cache_clear()
    request.addfinalizer(kernels.is_onednn_faster.cache_clear)
    assert Ranker.load(tiny, precision=precision, device="cpu").score(PAIRS) == pytest.approx(
        expected, abs=tolerance
    )
