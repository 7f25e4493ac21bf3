import pytest
from django.core.management import CommandError

from annotation.models import Pair, Run, Score
from annotation.models.runs import list_ranker_runs
from jobs import attempts
from jobs.errors import Stopped
from jobs.models import Job
from jobs.progress import ignore_progress
from ranking.scoring import Ranker
from ranking.study import drafts
from ranking.study.tasks import queue_rank_job, rank_study
from tests.support.factories import add_pair, make_study
from tests.support.labelled import call_json_command
from tests.support.tiny_models import save_tiny_model


def run_rank(study, model, *options):
    return call_json_command("rank", study.slug, "--model", model, *options)


def get_scores(study, doc_id):
    newest = list_ranker_runs(study)[0]
    return [run.scores.get(doc_key=doc_id) for run in (newest.uts, newest.utsb)]


def get_revision(study):
    study.refresh_from_db()
    return study.revision


def test_each_view_is_scored_on_its_own_input(study, tiny):
    add_pair(study, "q1", "d", url="https://example.org", title="Red", snippet="A cat.", body="Blue fish")
    assert run_rank(study, tiny) == {"name": "tiny", "pairs": 7, "scored": 14, "reused": 0}
    uts, utsb = get_scores(study, "d")
    texts = ["https://example.org Red A cat.", "https://example.org Red A cat. Blue fish"]
    expected = Ranker.load(tiny).score(("boil an egg", text) for text in texts)
    assert [uts.score, utsb.score] == pytest.approx(expected, abs=1e-5)
    assert [(uts.tokens, uts.stop), (utsb.tokens, utsb.stop)] == [(17, None), (19, 9)]
    assert not list_ranker_runs(study)[0].per_view


def test_the_stop_offset_is_within_the_body(study, tiny):
    add_pair(study, "q1", "long", url="", title="😀", snippet="egg", body="cat 😀 " * 9000)
    add_pair(study, "q1", "crowded", snippet="egg " * 600)
    run_rank(study, tiny)
    # 512 less three special tokens, three of the query and two before the body leaves 252 repeats.
    assert get_scores(study, "long")[1].stop == 252 * 6 - 1
    assert get_scores(study, "crowded")[1].stop == 0


def test_a_pair_without_a_body_has_one_score_in_both_views_and_a_check_has_none(study, tiny):
    add_pair(study, "q1", "bare", body="")
    add_pair(study, "q1", "check", check_only=True)
    run_rank(study, tiny)
    uts, utsb = get_scores(study, "bare")
    assert (uts.score, uts.stop, utsb.stop) == (utsb.score, None, 0)
    assert not Score.objects.filter(doc_key="check").exists()


def test_a_second_run_scores_only_what_is_new_or_changed(study, tiny):
    run_rank(study, tiny)
    before = get_revision(study)
    assert run_rank(study, tiny)["scored"] == 0
    assert get_revision(study) == before

    add_pair(study, "q3", "new")
    old = get_scores(study, "d1-1")
    Pair.objects.filter(document__key="d1-1").update(snippet="Black dog")
    study.documents.filter(key="d1-2").update(body="Green bird")
    assert run_rank(study, tiny)["scored"] == 2 + 2 + 1
    assert get_scores(study, "d1-1")[0].score != old[0].score
    assert get_revision(study) > before
    assert Score.objects.filter(run__published=True).count() == 14


def test_replaced_runs_are_deleted(study, tiny):
    for number in range(3):
        add_pair(study, "q1", f"new{number}")
        run_rank(study, tiny)
    assert Run.objects.count() == 4


def test_new_weights_under_an_old_name_are_scored_afresh(study, tmp_path):
    run_rank(study, save_tiny_model(tmp_path))
    assert run_rank(study, save_tiny_model(tmp_path, seed=1))["scored"] == 12
    assert len(list_ranker_runs(study)) == 1


def test_a_lower_precision_is_recorded_and_kept_apart(study, tiny):
    run_rank(study, tiny)
    assert run_rank(study, tiny, "--precision", "half")["scored"] == 12
    assert [ranking.uts.details["precision"] for ranking in list_ranker_runs(study)] == ["half", "exact"]
    assert run_rank(study, tiny)["scored"] == 0
    assert list_ranker_runs(study)[0].name == "tiny"


def test_a_cancelled_run_stays_unpublished_and_a_retry_resumes_it(study, tiny, monkeypatch):
    monkeypatch.setattr(drafts, "get_chunk_size", lambda ranker: 2)

    def cancel_in_utsb(stage, done=0, total=None):
        if stage == "Scoring UTSB" and done > 2:
            raise Stopped

    with pytest.raises(Stopped):
        rank_study(cancel_in_utsb, study.pk, str(tiny))
    assert not Run.objects.filter(published=True).exists()
    Pair.objects.filter(document__key="d1-1").update(check_only=True)
    assert rank_study(ignore_progress, study.pk, str(tiny))["scored"] == 4
    assert [run.scores.count() for run in Run.objects.filter(published=True)] == [5, 5]


def test_a_pair_imported_while_scoring_is_in_both_views(study, tiny):
    def import_late_pair(stage, done=0, total=None):
        if stage == "Scoring UTSB" and study.pairs.count() == 6:
            add_pair(study, "q1", "late")

    rank_study(import_late_pair, study.pk, str(tiny))
    assert len(get_scores(study, "late")) == 2


def test_another_studys_runs_and_imported_runs_are_unchanged(study, tiny):
    other = make_study("other")
    imported = Run.objects.create(study=study, name="tiny", published=True)
    run_rank(other, tiny)
    assert run_rank(study, tiny)["scored"] == 12
    assert len(list_ranker_runs(other)) == 1
    assert Run.objects.filter(pk=imported.pk, published=True).exists()


def test_what_cannot_be_ranked_gets_one_line(study, tiny, headless):
    with pytest.raises(CommandError, match="no trained head"):
        run_rank(study, headless)
    with pytest.raises(CommandError, match="no pairs"):
        run_rank(make_study("empty", queries=0), tiny)
    assert not Run.objects.exists()


def test_a_large_job_is_shared_with_helpers_and_outlives_one_that_dies(study, tiny, monkeypatch):
    monkeypatch.setattr(drafts, "get_chunk_size", lambda ranker: 2)
    monkeypatch.setattr("ranking.study.tasks.PAIRS_PER_HELPER", 3)
    leader, outcomes = queue_rank_job(study, str(tiny)), []

    def stop_worker(stage, done=0, total=None):
        if done:
            raise Stopped

    def run_helpers(stage, done=0, total=None):
        if stage == "Scoring UTS" and not outcomes:
            for helper, progress in zip(
                Job.objects.exclude(pk=leader.pk), [stop_worker, ignore_progress], strict=True
            ):
                outcomes.append(attempts.run_attempt(attempts.claim_job(helper.pk), progress))

    result = attempts.run_attempt(attempts.claim_job(leader.pk), run_helpers)["result"]
    assert outcomes == [{"state": "cancelled"}, {"state": "finished", "result": {"scored": 8}}]
    assert result["scored"] == 4
    assert [run.scores.count() for run in Run.objects.filter(published=True)] == [6, 6]


def test_models_in_directories_of_one_name_keep_separate_rankings(study, tmp_path):
    first, second = (save_tiny_model(tmp_path / f"{seed}/ranker", seed=seed) for seed in (1, 2))
    names = [run_rank(study, model)["name"] for model in (first, second, first)]
    assert names == ["ranker", "ranker (2)", "ranker"]
    assert [ranking.name for ranking in list_ranker_runs(study)] == ["ranker", "ranker (2)"]
