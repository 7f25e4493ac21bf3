"""The `sample` command, its export, and what a draw does to assignment."""

import csv
import io
import re

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from analysis.systems.sampling import draws
from analysis.systems.sampling.config import DrawOptions
from annotation.judging import slots
from annotation.lifecycle import cloning, removal, studies
from annotation.models import Role, Study
from annotation.models.samples import SampledPair, SampleWave
from annotation.overview.status import get_status
from annotation.sampling import is_sampled, waves
from jobs.errors import InputError
from tests.support.assessor import AssessorClient
from tests.support.factories import add_member, create_client


def export_sample():
    output = io.StringIO()
    call_command("export", "eggs", "sample", stdout=output)
    rows = csv.DictReader(io.StringIO(output.getvalue().removeprefix("\ufeff")))
    return {(row["query_id"], row["doc_id"]): (float(row["probability"]), int(row["wave"])) for row in rows}


def list_open_keys(study):
    return set(study.pairs.filter(open_slots__gt=0).values_list("query__key", "document__key"))


def test_only_the_sampled_pairs_are_assigned(pooled, run_command):
    study = pooled.study
    slots.queue_pairs(study, study.pairs.values_list("pk", flat=True))
    assert run_command("sample", "eggs", "--budget", 12)["drawn_pairs"] == 12
    slots.recount_slots(study)
    status = get_status(study)
    assert (status["judgments_needed"], status["pairs_outside_sample"], status["complete_pairs"]) == (
        12,
        108,
        0,
    )
    judged = [(hit.pair.query.key, hit.pair.document.key) for hit in AssessorClient(study).judge_all()]
    assert sorted(judged) == sorted(export_sample())
    assert (get_status(study)["judgments_remaining"], get_status(study)["complete_pairs"]) == (0, 12)
    assert run_command("sample", "eggs")["waves"][0]["complete"]


def test_probabilities_follow_the_runs_weights_and_the_seed_fixes_the_draw(pooled, run_command):
    squares = dict.fromkeys(pooled.grades, 0.0)
    for run in pooled.scores.values():
        for query, scores in run.items():
            for rank, doc in enumerate(sorted(scores, key=scores.get, reverse=True)[:10], 2):
                squares[query, doc] += 1 / np.log2(rank) ** 2
    samples = []
    for seed in (1, 1, 2):
        run_command("sample", "eggs", "--budget", 20, "--seed", seed)
        samples.append(export_sample())
        run_command("sample", "eggs", "--discard")
    assert samples[0] == samples[1] != samples[2]
    scale = 20 / sum(np.sqrt(list(squares.values())))
    assert samples[0] == {key: (pytest.approx(scale * squares[key] ** 0.5), 1) for key in samples[0]}
    assert len(list_open_keys(pooled.study)) == 120


def test_pairs_labelled_before_the_draw_are_certain_and_outside_the_budget(pooled, run_command):
    Study.objects.update(overlap=2)
    pooled.study.refresh_from_db()
    pooled.judge_pairs(pooled.study.pairs.filter(query__key="q0"))
    run_command("sample", "eggs", "--budget", 10)
    slots.recount_slots(pooled.study)
    sample = export_sample()
    assert {value for (query, _), value in sample.items() if query == "q0"} == {(1, 0)}
    assert list_open_keys(pooled.study) == {key for key in sample if key[0] != "q0"}
    assert get_status(pooled.study)["judgments_remaining"] == 20


def test_an_unfinished_wave_is_assigned_before_the_next(pooled, run_command):
    run_command("sample", "eggs", "--budget", 4)
    first = export_sample()
    run_command("sample", "eggs", "--budget", 8)
    both = export_sample()
    assert all(both[key][0] > probability for key, (probability, _) in first.items())
    hits = AssessorClient(pooled.study).judge_all()
    assert [both[hit.pair.query.key, hit.pair.document.key][1] for hit in hits] == [1] * 4 + [2] * 8


def test_pairs_that_an_exclusion_reopens_are_assigned_before_a_later_wave(pooled, run_command):
    run_command("sample", "eggs", "--budget", 4)
    pooled.judge_pairs()
    run_command("sample", "eggs", "--budget", 8)
    slots.set_excluded(pooled.study.members.get(), excluded=True)
    sample, hits = export_sample(), AssessorClient(pooled.study).judge_all()
    assert [sample[hit.pair.query.key, hit.pair.document.key][1] for hit in hits] == [1] * 4 + [2] * 8


def test_the_page_draws_for_chosen_runs_and_states_the_judgments_needed(pooled):
    Study.objects.update(overlap=3)
    client = create_client(add_member(pooled.study, Role.ADMIN))
    options = {"budget": 10, "measure": "DCG@10", "seed": 0, "runs": ["fair", "good"]}
    html = client.get("/studies/eggs/systems/sample/", options).text
    assert f"from 0 to {(3 / np.log2(np.arange(2, 12))).sum():.2f} here" in html
    assert "10 pairs takes about 30 judgments" in html
    assert re.findall(r'type="hidden" name="runs" value="(\w+)"', html) == ["fair", "good"]
    client.post(reverse("draw-wave", args=["eggs"]), options | {"wave": 1})
    assert pooled.study.sample_waves.get().details["runs"] == ["fair", "good"]
    assert get_status(Study.objects.get())["judgments_remaining"] == 30


def test_an_import_after_the_draw_says_that_its_pairs_are_not_assigned(pooled, run_command, tmp_path):
    run_command("sample", "eggs", "--budget", 4)
    (tmp_path / "pairs.csv").write_text("query_id,query,doc_id,body\nq0,egg,new,Boil it.\n")
    notes = run_command("import_pairs", "eggs", tmp_path / "pairs.csv")["notes"]
    assert any("only if a further wave draws them" in note for note in notes)
    assert list_open_keys(pooled.study) == set(export_sample())


def test_a_preview_draws_nothing_and_its_margins_shrink_to_zero(pooled, run_command):
    forecast = run_command("sample", "eggs", "--budget", 40, "--preview")["forecast"]
    margins = [row["score_margin"] for row in forecast]
    assert margins == sorted(margins, reverse=True)
    assert margins[-1] == 0 < margins[-2]
    assert not is_sampled(pooled.study)


def test_a_wave_that_was_drawn_twice_at_once_is_stored_once(pooled):
    _, wave = draws.design_wave(pooled.study, DrawOptions(5))
    draws.draw_wave(pooled.study, DrawOptions(5))
    with pytest.raises(InputError, match="changed during the draw"):
        waves.store_wave(wave, [], [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget", 0], "budget must be from 1"),
        (["--budget", 5, "--seed", -1], "seed must be from 0"),
        (["--budget", 5, "--measure", "nDCG@10"], "not a weighted sum"),
        (["--budget", 5, "--measure", "P(rel=4)@5"], "at most the top grade"),
        (["--budget", 5, "--predictions", "gpt"], "label sets and rankers: llm"),
        (["--budget", 5, "--runs", "best"], "no run named"),
        (["--preview"], "need --budget"),
    ],
)
def test_bad_options_draw_nothing(pooled, run_command, arguments, message):
    with pytest.raises(CommandError, match=message):
        run_command("sample", "eggs", *arguments)
    assert not is_sampled(pooled.study)


def test_a_sample_survives_removal_and_is_neither_cloned_nor_left_after_deletion(pooled, run_command):
    run_command("sample", "eggs", "--budget", 20)
    run_command("sample", "eggs", "--budget", 20)
    before = export_sample()
    cloning.clone_study(pooled.study, "copy", with_pairs=True)
    assert Study.objects.get(slug="copy").pairs.filter(open_slots=1, queued=False).count() == 120
    removal.remove_data(pooled.study, "query", pooled.study.queries.get(key="q0").pk)
    assert export_sample() == {key: value for key, value in before.items() if key[0] != "q0"}
    pooled.judge_pairs()
    assert run_command("compare", "eggs")["query_count"] == 7
    studies.delete_study(pooled.study, typed_name="eggs")
    assert not (SampleWave.objects.exists() or SampledPair.objects.exists())


def test_every_systems_page_of_a_sampled_study_links_the_same_sub_pages(pooled):
    client = create_client(add_member(pooled.study, Role.ADMIN))
    options = {"budget": 10, "measure": "DCG@10", "seed": 0, "wave": 1}
    client.post(reverse("draw-wave", args=["eggs"]), options)
    for name in ["systems", "systems-history", "systems-gate", "sample"]:
        html = client.get(reverse(name, args=["eggs"])).text
        (navigation,) = re.findall(r'aria-label="Systems">(.*?)</nav>', html, re.DOTALL)
        labels = re.findall(r">([^<>]+)</a>", navigation)
        assert labels == ["Scores", "Label agreement", "Over time", "CI gate", "Sample"], name
