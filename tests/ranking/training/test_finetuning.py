import random
from dataclasses import replace
from statistics import fmean

import pytest
import torch

from jobs.errors import InputError, Stopped
from jobs.progress import ignore_progress
from ranking.data.seen_queries import reject_seen_queries
from ranking.data.topics import LabelledTopic
from ranking.evaluation.reranking import measure_queries, rerank_topics
from ranking.scoring import Ranker
from ranking.training.checkpointing import FileCheckpointStore
from ranking.training.config import TrainingConfig
from ranking.training.finetuning import FineTuning
from ranking.training.lessons import RankingLesson
from ranking.training.loop import compute_rate_factor
from tests.support.tiny_models import make_planted_topics, save_tiny_model

QUICK_CONFIG = TrainingConfig(epochs=3, batch=16, rate=3e-3, checks=3)


def build_tuning(base, task="answer", **settings):
    return FineTuning(
        str(base),
        task,
        make_planted_topics(40),
        make_planted_topics(8, start=40),
        replace(QUICK_CONFIG, **settings),
    )


def flatten_weights(tuning):
    return torch.cat([values.flatten() for values in tuning.checkpoint.model.parameters()])


def measure_held_out(ranker):
    topics = make_planted_topics(30, start=100)
    return fmean(measure_queries("R@1", topics, rerank_topics(ranker, topics)).values())


@pytest.fixture(scope="module")
def trained(headless, tmp_path_factory):
    directory, tuning = tmp_path_factory.mktemp("trained"), build_tuning(headless)
    tuning.run()
    tuning.save(directory)
    return directory


@pytest.mark.parametrize(
    ("kind", "task"), [("bert", "document"), ("roberta", "response"), ("deberta-v2", "answer")]
)
def test_a_tiny_encoder_learns_a_planted_signal(tmp_path, kind, task):
    options = {"pooler_hidden_size": 32} if kind == "deberta-v2" else {}
    tuning = build_tuning(
        save_tiny_model(tmp_path / "base", kind, head=False, spread=0.1, **options), task, epochs=5
    )
    before = measure_held_out(Ranker(tuning.checkpoint))
    history = tuning.run()
    tuning.save(tmp_path / "out")
    assert history.loss[-1][1] < history.loss[0][1]
    assert measure_held_out(Ranker.load(tmp_path / "out")) > 0.9 > before


@pytest.mark.parametrize("stop_step", [14, 27])
def test_a_resumed_run_equals_an_unbroken_one(headless, tmp_path, stop_step):
    def stop_at_step(history):
        if history.step == stop_step:
            raise Stopped

    uninterrupted, interrupted, resumed = (build_tuning(headless, epochs=2, checks=4) for _ in range(3))
    expected, store, steps = uninterrupted.run(), FileCheckpointStore(tmp_path / "state.pt"), []
    with pytest.raises(Stopped):
        interrupted.run(store=store, callback=stop_at_step)
    assert resumed.run(store=store, callback=lambda history: steps.append(history.step)) == expected
    assert steps[0] == stop_step // 10 * 10 + 1
    assert torch.equal(flatten_weights(resumed), flatten_weights(uninterrupted))


def test_the_softmax_sets_each_better_text_against_seven_worse_ones(headless):
    lesson = build_tuning(headless).build_lesson(ignore_progress)
    items = lesson.items(random.Random(0))
    assert [[candidate.label for candidate in group] for _, group in items] == [[1, *[0] * 7]] * 40
    logits = torch.randn(40, 8, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.cross_entropy(logits, torch.zeros(40, dtype=torch.long))
    torch.testing.assert_close(lesson.compute_ranking_loss(items, logits.flatten()), expected)


def test_another_seed_gives_another_ranker(tiny):
    first, second = build_tuning(tiny, epochs=1), build_tuning(tiny, epochs=1, seed=1)
    assert first.key != second.key
    assert first.run().loss != second.run().loss


def test_the_checkpoint_that_did_best_on_dev_is_kept(headless, monkeypatch):
    tuning, seen, values = build_tuning(headless, samples=32), [], iter([0.2, 0.9, 0.5])
    monkeypatch.setattr(
        RankingLesson, "check", lambda lesson: seen.append(flatten_weights(tuning)) or next(values)
    )
    assert tuning.run().best == (4, 0.9)
    assert torch.equal(flatten_weights(tuning), seen[1]) and not torch.equal(seen[1], seen[2])


def test_the_rate_rises_for_a_tenth_and_then_falls_while_the_heads_stays(tiny):
    assert [compute_rate_factor(step, 100) for step in (1, 5, 10, 100)] == [0.1, 0.5, 1, 1 / 91]
    assert compute_rate_factor(1, 1) == 1
    tuning = build_tuning(tiny, "study", epochs=1, samples=16, rate=1e-5)
    model = tuning.checkpoint.model
    layers = [model.classifier.weight, model.bert.pooler.dense.weight]
    before = [layer.detach().clone() for layer in layers]
    tuning.run()
    # Adam's first step moves a weight by its rate.
    step_sizes = [(layer - old).abs().max().item() for layer, old in zip(layers, before, strict=True)]
    assert step_sizes == pytest.approx([1e-3, 1e-5], rel=0.01)


def test_a_step_that_runs_out_of_memory_is_split_and_learns_the_same(tmp_path, monkeypatch):
    base = save_tiny_model(tmp_path, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    expected, loss = build_tuning(base, epochs=1, samples=48).run(), RankingLesson.loss

    def raise_oom_if_large(lesson, items):
        if len(items) > 5:
            raise torch.OutOfMemoryError
        return loss(lesson, items)

    monkeypatch.setattr(RankingLesson, "loss", raise_oom_if_large)
    assert dict(build_tuning(base, epochs=1, samples=48).run().loss) == pytest.approx(
        dict(expected.loss), abs=1e-4
    )


def test_the_directory_is_standard_and_has_its_markers_and_format(trained):
    from sentence_transformers import CrossEncoder

    ranker, pairs = Ranker.load(trained), [("cat", "[T]he good dog"), ("blue bird", "bad fish")]
    assert ranker.score(pairs) == pytest.approx(
        CrossEncoder(str(trained)).predict(pairs, activation_fn=lambda logits: logits).tolist(), abs=1e-5
    )
    short, long = ranker.tokeniser([("cat", "[T] dog"), ("cat " * 99, "dog " * 999)])
    tokens = ranker.checkpoint.tokenizer.convert_ids_to_tokens(short.ids.tolist())
    assert (" ".join(tokens), short.text_start) == ("[CLS] [S] cat [SEP] [T] [ t ] dog [SEP]", 4)
    assert len(long.ids) == 30 + 200 + 5
    assert "160 pairs of 40 queries" in (trained / "README.md").read_text()


def test_a_ranker_remembers_its_own_queries_and_those_of_its_base(trained):
    continued = FineTuning(
        str(trained), "answer", make_planted_topics(10, start=200), config=replace(QUICK_CONFIG, epochs=1)
    )
    continued.run()
    ranker = Ranker(continued.checkpoint)
    assert len(ranker.tokeniser([("cat", "dog")])[0].ids) == 7
    reject_seen_queries(continued.record, [make_planted_topics(1, start=300)[0].query], "it")
    for number in (0, 40, 200):
        with pytest.raises(InputError, match="trained on 1 of"):
            reject_seen_queries(
                continued.record, [f" {make_planted_topics(1, start=number)[0].query.upper()}?"], "it"
            )


def test_dev_queries_are_never_trained_on(headless):
    explicit_dev = FineTuning(
        str(headless), "answer", make_planted_topics(10), make_planted_topics(4, start=8)
    )
    sampled_dev = FineTuning(str(headless), "answer", make_planted_topics(20))
    assert (len(explicit_dev.train), explicit_dev.record["left_for_dev"]) == (8, 2)
    assert (len(sampled_dev.train), len(sampled_dev.dev)) == (18, 2)
    assert not set(sampled_dev.record["train_queries"]) & set(sampled_dev.record["dev_queries"])


def test_data_with_nothing_to_learn_get_a_message(headless):
    single_label = [
        LabelledTopic(topic.id, topic.query, [candidate._replace(label=1) for candidate in topic.candidates])
        for topic in make_planted_topics(5)
    ]
    cases = [
        (single_label, None, "two queries whose results differ"),
        (single_label, make_planted_topics(2, start=9), "nothing to learn"),
        (make_planted_topics(2, start=9), single_label, "No dev query"),
        (make_planted_topics(2), make_planted_topics(2), "is in dev too"),
    ]
    for train, dev, message in cases:
        with pytest.raises(InputError, match=message):
            FineTuning(str(headless), "answer", train, dev).run()
    with pytest.raises(InputError, match="epochs must be above 0"):
        TrainingConfig(epochs=0)
