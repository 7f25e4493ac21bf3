import json
from dataclasses import asdict
from pathlib import Path

import pytest

from jobs.errors import InputError
from ranking.probing.catalog import PROBING_TASKS
from ranking.probing.config import ProbedModel, ProbeSuite, TaskFiles
from ranking.probing.suite_files import read_suite

TASK = "[tasks.pos]\ntrain = 'a'\ntest = 'b'\n"


def test_a_suite_names_tasks_files_and_models(tmp_path):
    (tmp_path / "tuned").mkdir()
    text = """
        base = "owner/base"
        vocabulary = "words.txt"
        max_train = 500
        rate = 1
        rankers = [{model = "tuned", vocabulary = "own.txt"}, {model = "/a/best"}, {model = "/b/best"},
                   {model = "owner/base"}, {model = "owner/x", name = "Réponse"}]
        tasks.SynArcCls = {train = "t", dev = "d", test = "/e", max_train = 9, max_dev = 2}
        tasks.synonym = {dev = "d", test = "e", filter = false}
    """
    (tmp_path / "mine.toml").write_text(text, encoding="utf-16", newline="\r\n")
    suite = read_suite(tmp_path / "mine.toml")
    assert suite.tasks[0] == TaskFiles("syn-arc-cls", "/e", f"{tmp_path}/t", f"{tmp_path}/d", 9, 2)
    assert (suite.title, suite.tasks[1].max_train) == ("mine", 500)
    assert (suite.settings.rate, suite.seed_count) == (1, 5)
    assert [model.name for model in suite.models] == [
        "base",
        "tuned",
        "a/best",
        "b/best",
        "base (2)",
        "Réponse",
    ]
    assert suite.models[1] == ProbedModel("tuned", f"{tmp_path}/tuned", f"{tmp_path}/own.txt")
    assert suite.models[2].vocabulary == f"{tmp_path}/words.txt"
    assert ProbeSuite.from_dict(json.loads(json.dumps(asdict(suite)))) == suite


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base = ", "line 1|end of document"),
        ("", "there is no task"),
        (f"seed = 3\n{TASK}", "'seed' is unknown"),
        (f"seeds = '3'\n{TASK}", "seeds should be written as a whole number"),
        (f"epochs = 0\n{TASK}", "epochs must be from 1"),
        (f"{TASK}seeds = 3", r"\[tasks.pos\]: 'seeds' is unknown"),
        (f"{TASK}max_test = 0", "max_test must be above 0"),
        (TASK + TASK.replace("pos", "POS"), "pos is there twice"),
        (TASK.replace("pos", "parts"), "no task 'parts'"),
        (TASK.replace("train", "dev"), "POS needs test and train data"),
        (f"{TASK}[[rankers]]\nmodel = 'a'", "no base"),
        (f"base = 'a'\nrankers = ['b']\n{TASK}", "should be a table"),
    ],
)
def test_a_error_in_a_suite_is_named(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=f"^s.toml: .*({message})"):
        read_suite(tmp_path / "s.toml")


def test_the_small_suite_has_all_16_tasks_and_12_are_on_single_texts():
    suite = read_suite(Path(__file__).parents[3] / "benchmarks/suites/small.toml")
    assert [files.task for files in suite.tasks] == list(PROBING_TASKS)
    assert (len(PROBING_TASKS), sum(task.is_single_text for task in PROBING_TASKS.values())) == (16, 12)
