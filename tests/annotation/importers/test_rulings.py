import pytest

from annotation.importers.labels import import_labels
from annotation.importers.pairs import import_pairs
from annotation.models import Adjudication
from annotation.studies import build_study


@pytest.mark.parametrize(("option", "expected_count"), [("skip_unknown", 1), ("add_pairs", 2)])
def test_new_rulings_counts_only_the_stored_rulings(db, option, expected_count):
    study = build_study("eggs")
    import_pairs(study, [{"query_id": "q1", "doc_id": "d1"}], source="pairs.csv")
    rows = [
        {"query_id": "q1", "doc_id": doc_id, "assessor": "Ann", "utsb_label": "4", "ruling": "2"}
        for doc_id in ("d1", "d2")
    ]
    summary = import_labels(study, rows, source="labels.csv", **{option: True})
    assert summary.counts["new_rulings"] == Adjudication.objects.count() == expected_count
    has_note = "1 ruling left out, since the pair is not in the study." in summary.notes
    assert has_note == (option == "skip_unknown")
