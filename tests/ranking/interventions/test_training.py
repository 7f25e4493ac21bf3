import shutil
from dataclasses import replace
from statistics import fmean

import pytest
import torch
import transformers

from jobs.errors import InputError, Stopped
from ranking.checkpoints import open_encoder
from ranking.encoder import PackedBatch
from ranking.evaluation.reranking import iter_pairs, measure_queries, rerank_topics
from ranking.inputs import PairTokeniser
from ranking.interventions.config import InterventionConfig
from ranking.interventions.training import InterventionFineTuning
from ranking.labellers.storage import save_labeller
from ranking.scoring import Ranker
from ranking.training.checkpointing import FileCheckpointStore
from ranking.training.config import TrainingConfig
from ranking.training.finetuning import FineTuning
from ranking.training.lessons import RankingLesson
from tests.support.tiny_models import make_planted_topics, save_tiny_model

QUICK = TrainingConfig(epochs=3, batch=16, rate=3e-3, checks=1)
DATA = make_planted_topics(40), make_planted_topics(8, start=40)
TEST = make_planted_topics(30, start=100)
PAIRS = list(iter_pairs(TEST[:3]))


def make_tuning(base, labeller, method, plan=None, **settings):
    config = replace(QUICK, **settings)
    return InterventionFineTuning(
        str(base), "answer", *DATA, config, labeller=labeller, method=method, plan=plan
    )


def flatten_weights(run):
    return torch.cat([values.flatten() for values in run.checkpoint.model.parameters()])


def compute_test_recall(ranker):
    return fmean(measure_queries("R@1", TEST, rerank_topics(ranker, TEST)).values())


@pytest.fixture(scope="module")
def feature_ranker(headless, labellers, tmp_path_factory):
    """The encoder is all but frozen, so only the tags can tell it which texts say "good"."""
    directory = tmp_path_factory.mktemp("featured")
    run = make_tuning(headless, labellers["keyword"], "feature", rate=1e-9, head_rate=3e-2)
    run.run()
    run.save(directory)
    return directory, Ranker(run.checkpoint).score(PAIRS)


@pytest.mark.parametrize(
    ("factor", "method"), [("synonym", "feature"), ("sem-arc-cls", "parameter"), ("ner", "objective")]
)
def test_an_intervened_ranker_learns_and_scores_the_same_once_saved(
    headless, labellers, tmp_path, factor, method
):
    run = make_tuning(headless, labellers[factor], method, epochs=5)
    run.run()
    run.save(tmp_path)
    loaded = Ranker.load(tmp_path)
    assert loaded.score(PAIRS) == Ranker(run.checkpoint).score(PAIRS)
    assert compute_test_recall(loaded) > 0.9
    assert f"a {method} intervention" in (tmp_path / "README.md").read_text()


def test_a_feature_that_gives_the_answer_away_lifts_the_ranker(headless, feature_ranker):
    plain = FineTuning(str(headless), "answer", *DATA, replace(QUICK, rate=1e-9, head_rate=3e-2))
    plain.run()
    loaded = Ranker.load(feature_ranker[0])
    assert loaded.score(PAIRS) == feature_ranker[1]
    assert compute_test_recall(loaded) > 0.9 > compute_test_recall(Ranker(plain.checkpoint))


def test_every_method_starts_as_the_plain_ranker_and_meets_the_same_pairs(headless, labellers, monkeypatch):
    seen_items, loss = [], RankingLesson.compute_ranking_loss
    monkeypatch.setattr(
        RankingLesson,
        "compute_ranking_loss",
        lambda *arguments: seen_items.append(arguments[1]) or loss(*arguments),
    )
    plain = FineTuning(str(headless), "answer", *DATA, replace(QUICK, samples=16))
    start = Ranker(plain.checkpoint).score(PAIRS)
    plain.run()
    expected = seen_items.copy()
    for method in ("feature", "parameter", "objective"):
        seen_items.clear()
        run = make_tuning(
            headless, labellers["ner"], method, InterventionConfig(factor_samples=16), samples=16
        )
        assert Ranker(run.checkpoint).score(PAIRS) == start
        run.run()
        assert seen_items == expected and Ranker(run.checkpoint).score(PAIRS) != Ranker(
            plain.checkpoint
        ).score(PAIRS)


def test_a_parameter_intervention_learns_the_factor_at_its_own_rate_first(headless, labellers):
    run = make_tuning(
        headless, labellers["ner"], "parameter", InterventionConfig(factor_samples=16), rate=1e-12, samples=16
    )
    layer = run.checkpoint.model.bert.encoder.layer[0].output.dense.weight
    before = layer.detach().clone()
    run.run()
    assert (layer - before).abs().max().item() == pytest.approx(1e-5, rel=0.01)  # Adam's first step


@pytest.mark.parametrize(("factor", "has_crf"), [("ner", True), ("keyword", False)])
def test_a_joint_loss_trains_its_weight_and_is_the_same_in_parts(headless, labellers, factor, has_crf):
    lesson = make_tuning(headless, labellers[factor], "objective").build_lesson(lambda *_: None)
    items = [(topic.query, (run,)) for topic in TEST[:2] for run in topic.candidates]
    whole = lesson.loss(items)
    whole.backward()
    assert whole.item() == pytest.approx(fmean(lesson.loss([item]).item() for item in items), abs=1e-5)
    assert lesson.balance.logit.grad != 0 and any(run is lesson.balance.logit for run in lesson.head)
    assert bool(lesson.crf and lesson.crf.next.grad.any()) == has_crf


@pytest.mark.parametrize("method", ["feature", "parameter", "objective"])
def test_a_resumed_intervention_equals_an_uninterrupted_one(headless, labellers, tmp_path, method):
    def stop_at_step_3(history):
        if history.step == 3:
            raise Stopped

    plan, store = InterventionConfig(factor_samples=32), FileCheckpointStore(tmp_path / "state.pt")
    uninterrupted, interrupted, resumed = (
        make_tuning(headless, labellers["ner"], method, plan, epochs=1, samples=64, checks=2)
        for _ in range(3)
    )
    uninterrupted.run()
    with pytest.raises(Stopped):
        interrupted.run(store=store, callback=stop_at_step_3)
    resumed.run(store=store)
    assert (
        torch.equal(flatten_weights(resumed), flatten_weights(uninterrupted))
        and resumed.record == uninterrupted.record
    )


def test_a_feature_ranker_never_scores_without_its_own_labeller(feature_ranker, labellers, tmp_path):
    directory = shutil.copytree(feature_ranker[0], tmp_path / "copy")
    ranker = Ranker.load(directory)
    untagged = PairTokeniser(ranker.checkpoint.tokenizer, ranker.checkpoint.model.config)(PAIRS)
    with pytest.raises(InputError, match="pairs that its labeller tags"):
        ranker.encoder.compute_logits(PackedBatch(untagged, ranker.device, segments=True))
    with pytest.raises(InputError, match="only serve as a ranker"):
        open_encoder("it", directory)
    with pytest.raises(OSError, match=r"model\.safetensors"):
        transformers.AutoModelForSequenceClassification.from_pretrained(directory)

    other = ranker.checkpoint.labeller
    torch.nn.init.zeros_(other.head.bias)
    save_labeller(other, directory / "labeller")
    with pytest.raises(InputError, match="trained with another labeller"):
        Ranker.load(directory)
    shutil.rmtree(directory / "labeller")
    with pytest.raises(InputError, match="cannot score without its directory labeller"):
        Ranker.load(directory)


def test_a_feature_ranker_runs_in_half_precision_and_trains_further(feature_ranker, tmp_path):
    directory, scores = feature_ranker
    assert Ranker.load(directory, precision="half").score(PAIRS) == pytest.approx(scores, abs=0.3)
    further = FineTuning(str(directory), "study", *DATA, replace(QUICK, rate=1e-9, epochs=1, samples=16))
    further.run()
    further.save(tmp_path)
    assert compute_test_recall(Ranker.load(tmp_path)) > 0.9
    assert "needs `labeller/`" in (tmp_path / "README.md").read_text()


def test_a_base_that_cannot_take_an_intervention_is_rejected(feature_ranker, labellers, tmp_path):
    other = save_tiny_model(tmp_path, "deberta-v2", pooler_hidden_size=32)
    for base, message in [
        (other, "Interventions need BERT"),
        (feature_ranker[0], "feature intervention already"),
    ]:
        with pytest.raises(InputError, match=message):
            make_tuning(base, labellers["ner"], "objective")
