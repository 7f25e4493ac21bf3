import pytest
from django.core.management import CommandError

from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Adjudication, Pair
from jobs.errors import Stopped
from ranking.data.study_labels import compute_study_gains, describe_labels
from ranking.models import Training
from ranking.training.loop import Trainer
from tests.support.factories import add_judgment, add_member, add_pair
from tests.support.labelled import QUICK_TRAINING_OPTIONS, call_json_command, make_planted_study
from tests.support.tiny_models import make_planted_topics, write_topic_table
from tests.support.workers import run_queued_jobs


def test_train_writes_a_directory_once_and_overwrites_nothing(db, headless, tmp_path):
    table = write_topic_table(tmp_path / "train.csv", make_planted_topics(10))
    command = [
        "train",
        "--train",
        table,
        "--task",
        "answer",
        "--model",
        headless,
        *QUICK_TRAINING_OPTIONS,
        "--out",
    ]
    call_json_command(*command, tmp_path / "out", "--queue")
    [job] = run_queued_jobs()
    assert (job.state, job.result["pairs"], job.result["steps"]) == ("finished", 36, 10)
    files = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"config.json", "model.safetensors", "tokenizer.json", "README.md"} <= files
    assert "unfinished" not in files
    finished = Training.objects.get().finished_at

    assert call_json_command(*command, tmp_path / "out") == job.result
    assert Training.objects.get().finished_at == finished
    with pytest.raises(CommandError, match="holds a model with other data or settings"):
        call_json_command(*command, tmp_path / "out", "--seed", 1)
    with pytest.raises(CommandError, match="is not empty"):
        call_json_command(*command, headless)


def test_training_on_a_study_resumes_with_its_labels_and_may_not_rank_it(db, headless, tmp_path, monkeypatch):
    study, step, steps = make_planted_study(), Trainer.step, []
    command = ["train", "--study", study.slug, "--model", headless, *QUICK_TRAINING_OPTIONS, "--out"]

    def step_until_stopped(trainer, items):
        steps.append(trainer.history.step + 1)
        if len(steps) == 3:
            raise Stopped
        step(trainer, items)

    call_json_command(*command, tmp_path / "unbroken")
    monkeypatch.setattr(Trainer, "step", step_until_stopped)
    with pytest.raises(Stopped):
        call_json_command(*command, tmp_path / "out")
    assert not Training.objects.get(name="out").running
    add_judgment(add_member(study), study.pairs.first(), 1, 1)
    call_json_command(*command, tmp_path / "out")
    assert steps == [1, 2, 3, 3, 4]
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("out", "unbroken")}) == 1
    with pytest.raises(CommandError, match="trained on 8 of this study's queries"):
        call_json_command("rank", study.slug, "--model", tmp_path / "out")


def test_a_pairs_gain_is_its_label_in_the_report(study):
    judged, adjudicated, referenced, late, *_ = Pair.objects.order_by("pk")
    first, second, excluded = add_member(study), add_member(study), add_member(study, excluded=True)
    for member, pair, uts, utsb in [(first, judged, 0, 1), (second, judged, 1, 4), (excluded, judged, 4, 0)]:
        add_judgment(member, pair, uts, utsb)
    add_judgment(first, adjudicated, 4, 4)
    add_judgment(first, late, 4, 4, late=True)
    add_judgment(first, add_pair(study, "q1", "bare", body=""), 4, 4)
    Adjudication.objects.create(pair=adjudicated, utsb_label=1)
    keys = [(pair.query.key, pair.document.key) for pair in (judged, referenced)]
    add_labels(create_label_set(study, "llm", source="model", grade_count=5), dict.fromkeys(keys, 4))
    add_labels(create_label_set(study, "nist", source="human", grade_count=3), dict.fromkeys(keys, 1))
    assert compute_study_gains(study, "utsb") == {str(judged.pk): 2.5 / 4, str(adjudicated.pk): 1 / 4}
    assert compute_study_gains(study, "uts") == {str(judged.pk): 0.5 / 4, str(adjudicated.pk): 1}
    Adjudication.objects.all().delete()
    study.members.update(excluded=True)
    assert compute_study_gains(study, "utsb") == {str(judged.pk): 1 / 2, str(referenced.pk): 1 / 2}
    assert describe_labels(study, "utsb") == f"the label set nist of {study.slug}"
