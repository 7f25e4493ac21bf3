import pytest
from django.core.management import CommandError, call_command

from annotation.importers import staging
from annotation.importers.pairs import fill_documents, import_pairs
from annotation.models import Batch, Document, HitStatus, Judgment, Pair, Query, Study
from annotation.studies import find_or_draft_study
from annotation.text.tokens import compute_body_digest
from jobs.errors import InputError
from tests.support.factories import add_judgment, add_member

pytestmark = pytest.mark.django_db

BODY = "Lower the egg into water. Boil it for seven minutes."


def make_row(doc_id="d1", **cells):
    return {"query_id": "q1", "query": "boil an egg", "doc_id": doc_id, "body": BODY} | cells


def import_rows(*rows, slug="new", **options):
    return import_pairs(find_or_draft_study(slug), rows, source="pairs.csv", **options)


def test_a_first_import_creates_the_study_open_for_judging():
    summary = import_rows(make_row(url="https://example.org/", title="Eggs", snippet="How to.", rank=2))
    pair = Pair.objects.get(study__slug="new")
    assert (pair.title, pair.snippet, pair.snippet_made, pair.rank) == ("Eggs", "How to.", False, 2)
    assert (pair.document.body, pair.document.digest, pair.open_slots) == (BODY, compute_body_digest(BODY), 3)
    assert summary.counts["new_pairs"] == 1


def test_a_missing_snippet_is_made_and_marked():
    import_rows(make_row())
    assert Pair.objects.values_list("snippet", "snippet_made").get() == (BODY, True)


def test_a_pair_without_a_body_is_kept_and_named_but_not_handed_out():
    summary = import_rows(make_row(body=""))
    assert Pair.objects.get().open_slots == 0
    assert summary.counts["pairs_without_a_body"] == 1
    assert "d1" in summary.notes[0]


def test_html_is_a_fallback_for_the_body():
    import_rows(make_row(body="", html=f"<title>Eggs</title><script>x()</script><p>{BODY}</p>"))
    pair = Pair.objects.get()
    assert (pair.title, pair.document.body) == ("Eggs", BODY)
    assert BODY in pair.document.snapshot


def test_a_document_needs_its_body_in_only_one_of_its_rows():
    import_rows(make_row(body=""), make_row(query_id="q2"))
    assert Document.objects.count() == 1
    assert list(Pair.objects.values_list("snippet", "open_slots")) == [(BODY, 3)] * 2


def test_ids_are_made_from_the_query_and_the_url_where_there_are_none():
    for _ in range(2):
        import_rows(*({"query": "eggs", "url": f"https://example.org/{n}"} for n in range(2)))
    assert (Query.objects.count(), Pair.objects.count()) == (1, 2)


def test_importing_again_changes_nothing():
    import_rows(make_row(), make_row("d2", snippet="Given."))
    revision = Study.objects.get().revision
    assert import_rows(make_row(), make_row("d2", snippet="Given.")).counts["unchanged_pairs"] == 2
    assert (Study.objects.get().revision, Batch.objects.count()) == (revision, 1)


def test_a_preview_counts_and_stores_nothing():
    summary = import_rows(make_row(), preview=True)
    assert (summary.counts["new_pairs"], summary.sample[0]["snippet"]) == (1, BODY)
    assert not Study.stored.exists()


def test_all_bad_rows_are_named_at_once_and_no_study_is_left():
    with pytest.raises(InputError) as error_info:
        import_rows(
            make_row(),
            make_row(""),
            make_row("d3", rank="first"),
            make_row(body="Another text."),
            make_row("d5", query="fry"),
        )
    assert str(error_info.value).splitlines() == [
        "row 2: doc_id is empty.",
        "row 3: rank is 'first', which is not a number.",
        "row 4: document 'd1' has another body than in row 1. Give each text a doc_id of its own.",
        "row 5: query 'q1' has another query text than in row 1.",
    ]
    assert not Study.stored.exists()


def test_the_command_gives_a_line_to_each_bad_row_up_to_a_thousand(tmp_path):
    (tmp_path / "pairs.csv").write_text("qid,docno\n1,\n" + "1,2,3\n" * 5000)
    with pytest.raises(CommandError) as error_info:
        call_command("import_pairs", "new", tmp_path / "pairs.csv")
    lines = str(error_info.value).splitlines()
    assert (lines[0], len(lines)) == ("pairs.csv, row 2: doc_id is empty.", 1002)


def test_only_a_pair_with_a_body_needs_the_text_of_its_query():
    import_rows(make_row(query="", body=""))
    with pytest.raises(InputError, match="query 'q1' has no text"):
        import_rows(make_row(query=""))


def test_an_unjudged_pair_takes_new_text_and_a_new_snippet():
    import_rows(make_row(), make_row(query_id="q2"), make_row(query_id="q3", snippet="Given."))
    assert import_rows(make_row(body="Fry the egg.")).counts["changed_pairs"] == 3
    assert list(Pair.objects.order_by("query__key").values_list("snippet", flat=True)) == [
        "Fry the egg.",
        "Fry the egg.",
        "Given.",
    ]


def test_stored_pairs_that_change_indirectly_do_not_alter_the_count_of_repeated_rows():
    import_rows(make_row(), make_row(query_id="q2"), make_row(query_id="q3"))
    assert import_rows(make_row(body="Fry the egg.")).notes == []
    notes = import_rows(*[make_row(body="Poach the egg.")] * 2).notes
    assert notes == ["1 row merged with an earlier row of the same pair."]


def test_a_blank_cell_leaves_what_is_stored():
    import_rows(make_row(title="Eggs"))
    import_rows({"query_id": "q1", "doc_id": "d1", "title": "", "rank": 4})
    assert Pair.objects.values_list("title", "rank", "document__body").get() == ("Eggs", 4, BODY)


@pytest.mark.parametrize("column", ["query", "description", "url", "title", "snippet", "body"])
def test_changed_text_for_a_judged_pair_is_refused_by_name(study, column):
    add_judgment(add_member(study), study.pairs.get(document__key="d1-1"), 1, 1)
    changed = {"query_id": "q1", "doc_id": "d1-1", column: "Something else"}
    with pytest.raises(InputError, match=rf"row 1: .*'(q1|d1-1)' has been judged, so its {column}"):
        import_rows(changed, make_row("extra", query=""), slug=study.slug)
    assert study.pairs.count() == 6


def test_a_pair_that_is_leased_during_the_import_keeps_its_text(study):
    pair = study.pairs.get(document__key="d1-1")

    def lease_on_store(stage, *counts):
        if stage.startswith("Storing pair"):
            Judgment.stored.create(study=study, member=add_member(study), pair=pair, status=HitStatus.LEASED)

    with pytest.raises(InputError, match="document 'd1-1' is with an assessor"):
        import_rows(make_row("d1-1"), make_row("extra"), slug=study.slug, progress=lease_on_store)
    assert Pair.stored.count() == 6
    assert not Document.stored.filter(body=BODY).exists()


def test_a_failure_while_storing_leaves_no_study():
    def fail_on_store(stage, *counts):
        if stage.startswith("Storing pair"):
            assert Document.stored.exists()
            assert not Study.objects.exists()
            raise OSError

    with pytest.raises(OSError):
        import_rows(make_row(), progress=fail_on_store)
    assert not Study.stored.exists()


def test_a_large_change_waits_until_nobody_is_judging(study, monkeypatch):
    from annotation.judging.assignment import get_next_hit

    monkeypatch.setattr(staging, "_PUBLISH_SECONDS", -1)
    get_next_hit(add_member(study))
    reranked = {"query_id": "q1", "doc_id": "d1-1", "rank": 9}
    with pytest.raises(InputError, match="while people are judging"):
        import_rows(reranked, slug=study.slug)
    assert not study.pairs.filter(rank=9).exists()
    Study.objects.update(state="paused")
    assert import_rows(reranked, slug=study.slug).counts["changed_pairs"] == 1


def test_pairs_for_checks_are_not_assigned_and_leave_study_pairs_unchanged():
    import_rows(make_row())
    import_rows(make_row(), make_row("d2"), check_only=True)
    assert list(Pair.objects.order_by("pk").values_list("check_only", "open_slots")) == [
        (False, 3),
        (True, 0),
    ]


def test_filling_a_document_makes_its_snippets_and_opens_its_pairs():
    import_rows(
        make_row(body=""), make_row(body="", query_id="q2", title="Own", snippet="Given."), make_row("d2")
    )
    page = ("Page title", "Fry the egg.", "<p>Fry the egg.</p>")
    fill_documents(Study.objects.get(), [("d1", page), ("d2", page), ("unknown", page)], source="fetch")
    assert list(
        Pair.objects.order_by("pk").values_list("title", "snippet", "document__snapshot", "open_slots")
    ) == [
        ("Page title", "Fry the egg.", page[2], 3),
        ("Own", "Given.", page[2], 3),
        ("", BODY, "", 3),
    ]


def test_settings_that_differ_from_the_studys_are_refused(study):
    with pytest.raises(InputError, match="has 5 grades, not 4"):
        find_or_draft_study(study.slug, grades=4)
