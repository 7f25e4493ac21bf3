import pytest
import torch
from torch import nn

from ranking import kernels
from ranking.encoder import Encoder
from ranking.scoring import Ranker
from tests.support.tiny_models import save_tiny_model

PAIRS = [("cat", "dog " * 300), ("red bird", "blue fish"), ("cat", "a good egg"), ("egg", "boil it")]


@pytest.fixture(autouse=True, params=["torch", "oneDNN"])
def backend(request, monkeypatch):
    if request.param == "oneDNN" and not kernels.has_onednn():
        pytest.skip("needs an x86 processor")
    monkeypatch.setattr(kernels, "is_onednn_faster", lambda: request.param == "oneDNN")


def test_gradients_equal_those_of_the_models_own_code(tiny):
    ranker = Ranker.load(tiny, device="cpu")
    model, batch = ranker.checkpoint.model, ranker.pack_inputs(ranker.tokeniser(PAIRS))
    actual, reference = (
        torch.autograd.grad(logits.square().sum(), list(model.parameters()))
        for logits in (
            Encoder(model, kernels.build_trainable_dense).compute_logits(batch),
            model(**batch.to_padded(0)).logits,
        )
    )
    torch.testing.assert_close(actual, reference, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("activation", ["gelu", "relu"])
def test_every_layer_has_the_models_own_vector_for_each_token(tmp_path, activation):
    ranker = Ranker.load(save_tiny_model(tmp_path, hidden_act=activation), device="cpu")
    inputs = ranker.checkpoint.tokenizer(*zip(*PAIRS, strict=True), padding=True, return_tensors="pt")
    with torch.no_grad():
        reference = ranker.checkpoint.model(**inputs, output_hidden_states=True).hidden_states
        actual = list(ranker.encoder.states(ranker.pack_inputs(ranker.tokeniser(PAIRS))))
    expected = [layer[inputs["attention_mask"].bool()] for layer in reference]
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    ones, layer = torch.ones(301, 333), nn.Dropout(0.1)
    first, second = kernels.apply_dropout(ones, layer), kernels.apply_dropout(ones, layer)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.004)
    assert first.mean() == pytest.approx(1, abs=0.004)
    assert not torch.equal(first, second)
    assert kernels.apply_dropout(ones, layer.eval()) is ones
