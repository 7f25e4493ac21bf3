"""Training the gate and the experts."""

import pytest
import torch
from django.core.management import CommandError
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sklearn.metrics import f1_score

from jobs.errors import InputError, Stopped
from ranking.data.topics import Candidate, LabelledTopic
from ranking.experts.config import LEVELS, ExpertsConfig
from ranking.experts.lessons import ContrastiveLesson, RetrieverCaches
from ranking.experts.levels import read_labelled_texts
from ranking.experts.retriever import Experts, Retriever
from ranking.experts.training import fit_retriever
from ranking.models import BloomModel
from ranking.training.config import TrainingConfig
from ranking.training.driver import OutputDirectory
from tests.support.bloom import LEVEL_WORDS, TOPICS, write_levelled_texts
from tests.support.labelled import call_json_command
from tests.support.tiny_models import write_topic_table


def make_disjoint_topics(count, start=0):
    """A query shares no word with its relevant text, so only training can find it."""
    return [
        LabelledTopic(
            str(n),
            f"{LEVEL_WORDS[n % 6]} {n}",
            [Candidate(text, text, float(index == n % 6)) for index, text in enumerate(TOPICS)],
        )
        for n in range(start, start + count)
    ]


def test_the_mixture_is_the_weighted_sum_of_six_adapters():
    experts, vectors, levels = Experts(8), torch.randn(3, 8), torch.rand(3, 6)
    assert torch.equal(experts(vectors, levels), vectors)
    for weights in experts.parameters():
        torch.nn.init.normal_(weights)
    expected = vectors.clone()
    for level, rows in enumerate(torch.arange(24).split(4)):
        hidden = (vectors @ experts.down.weight[rows].T + experts.down.bias[rows]).relu()
        output = hidden @ experts.up[:, rows].T + experts.up_biases[level]
        expected += (levels[:, level] / levels.sum(1))[:, None] * output
    torch.testing.assert_close(experts(vectors, levels), expected)


def test_the_loss_is_that_of_in_batch_negatives_but_spares_relevant_texts(encoder):
    model, design = Retriever.load(encoder), ExpertsConfig("none", tune_encoder=True)
    lesson = ContrastiveLesson(
        model,
        design,
        TrainingConfig(),
        make_disjoint_topics(7),
        make_disjoint_topics(2, 50),
        RetrieverCaches(model),
    )
    queries = [topic.query for topic in make_disjoint_topics(7)]
    vectors = [model.encode(queries[:3], "query"), model.encode(TOPICS[:4], "document")]
    reference = MultipleNegativesRankingLoss(SentenceTransformer(str(encoder)))
    expected = reference.compute_loss_from_embeddings([vectors[0], vectors[1][:3]], None)
    assert lesson.loss([(queries[:3], TOPICS[:3])]).item() == pytest.approx(expected.item(), abs=1e-4)
    assert lesson.loss([(queries[::6], [TOPICS[0]] * 2)]).item() == 0


@pytest.mark.parametrize(
    "design",
    [[], ["--experts", "uniform", "--hard-negatives"], ["--experts", "none", "--tune-encoder"]],
    ids=str,
)
def test_each_design_learns_and_loads_from_its_one_directory(db, bloom, tmp_path, design):
    data, out = write_topic_table(tmp_path / "train.csv", make_disjoint_topics(60)), tmp_path / "out"
    options = ["--epochs", 12, "--rate", 1e-2, "--head-rate", 1e-2, "--checks", 1, *design]
    assert (
        call_json_command("train_experts", "--train", data, "--model", bloom, "--out", out, *options)[
            "examples"
        ]
        == 54
    )
    before, after, queries = (
        Retriever.load(bloom),
        Retriever.load(out),
        [item.query for item in make_disjoint_topics(6, 70)],
    )
    best = [
        (m.encode(queries, "query") @ m.encode(TOPICS, "document").T).argmax(1).tolist()
        for m in (before, after)
    ]
    assert best[0] != best[1] == [4, 5, 0, 1, 2, 3]
    assert after.gate.compute_fingerprint() == before.gate.compute_fingerprint()
    assert (after.embedder.compute_fingerprint() != before.embedder.compute_fingerprint()) == (
        "--tune-encoder" in design
    )
    assert (after.experts is None) == ("none" in design)


def test_a_stopped_run_resumes_to_the_same_weights(bloom, tmp_path):
    def train_retriever(name, stop_at=None):
        def progress(stage, done=0, total=None):
            if stage.startswith("Training") and done == stop_at:
                raise Stopped

        design, settings, metadata = (
            ExpertsConfig(tune_encoder=True),
            TrainingConfig(batch=8, checks=2),
            {"base": "a", "source": "b"},
        )
        out = OutputDirectory(tmp_path / name)
        fit_retriever(
            Retriever.load(bloom), design, make_disjoint_topics(20), None, settings, out, metadata, progress
        )
        return Retriever.load(out.path).encode(TOPICS, "document")

    with pytest.raises(Stopped):
        train_retriever("stopped", 4)
    assert torch.equal(train_retriever("stopped"), train_retriever("whole"))


def test_a_gate_predicts_the_levels_of_new_texts(bloom):
    predicted = Retriever.load(bloom).gate.levels(["cat cat cat red 7", "8 bad blue dog dog dog"]) > 0.5
    assert predicted.nonzero().tolist() == [[0, 0], [1, 2], [1, 5]]


def test_the_f1_of_a_half_trained_gate_is_scikit_learns(db, bloom, encoder, tmp_path):
    train, test = (
        write_levelled_texts(tmp_path / "train.csv", 100),
        write_levelled_texts(tmp_path / "test.csv", 60, seed=1),
    )
    test.write_text(test.read_text() + train.read_text().splitlines()[1])
    options = ["--model", bloom / "gate", "--encoder", encoder, "--epochs", 1, "--head-rate", 2e-2]
    arguments = ["train_gate", "--train", train, "--test", test, "--out", tmp_path / "out", *options]
    [result] = call_json_command(*arguments)["tests"]
    labelled = read_labelled_texts(test)[:-1]  # the last text is in train
    predicted = Retriever.load(tmp_path / "out").gate.levels(item.text for item in labelled) > 0.5
    expected = f1_score([item.levels for item in labelled], predicted, average=None)
    assert [result[name] for name in LEVELS] == pytest.approx(expected)
    assert 0 < result["macro F1"] == pytest.approx(expected.mean()) and expected.mean() < 1
    assert (result["texts_seen"], str(BloomModel.objects.get())) == (1, "out")
    assert [result["texts"], call_json_command(*arguments, "--allow-seen")["tests"][0]["texts"]] == [60, 61]
    with pytest.raises(CommandError, match="every text is also in train or dev"):
        call_json_command(*arguments, "--test", train)
    with pytest.raises(CommandError, match="other data or settings"):
        call_json_command(*arguments, "--seed", 1)


def test_levels_are_read_as_columns_or_as_a_list(tmp_path):
    (tmp_path / "a.csv").write_text(f"Learning_outcome,{','.join(LEVELS)}\n Do it. ,,,1,1.0,0,\n")
    (tmp_path / "b.jsonl").write_text('{"question": "Do it.", "level": ["analyse", 3]}')
    expected = [("Do it.", (False, False, True, True, False, False))]
    assert read_labelled_texts(tmp_path / "a.csv") == read_labelled_texts(tmp_path / "b.jsonl") == expected


@pytest.mark.parametrize(
    ("cell", "cause"), [("0", "not from 1 to 6"), ("2.5", "whole level"), ("", "no level")]
)
def test_an_invalid_level_is_rejected(tmp_path, cell, cause):
    (tmp_path / "a.csv").write_text(f"text,level\nDo it.,{cell}\n")
    with pytest.raises(InputError, match=f"a.csv, row 2: .*{cause}"):
        read_labelled_texts(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("design", "cause"), [([], "has no gate"), (["--experts", "none"], "nothing would learn")]
)
def test_a_design_that_cannot_learn_is_rejected(db, encoder, tmp_path, design, cause):
    with pytest.raises(CommandError, match=cause):
        call_json_command(
            "train_experts", "--train", "any.csv", "--model", encoder, "--out", tmp_path / "out", *design
        )
    assert not (tmp_path / "out").exists()
