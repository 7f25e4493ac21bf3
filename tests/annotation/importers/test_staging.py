import json
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from annotation.importers.pairs import import_pairs
from annotation.models import Batch, Document, Pair, Study
from annotation.studies import find_or_draft_study
from tests.support.site import Site

ROWS = [{"query_id": "q", "query": "egg", "doc_id": f"d{n}", "body": f"Egg {n}."} for n in range(1500)]

KILLED_IMPORT_SCRIPT = """
import json, os, signal
from annotation.importers.pairs import import_pairs
from annotation.studies import find_or_draft_study

def progress(stage, done=0, total=None):
    if stage.startswith("Storing pair") and done:
        os.kill(os.getpid(), signal.SIGKILL)

import_pairs(find_or_draft_study("new"), json.load(open("rows.json")), source="rows", progress=progress)
"""


def test_a_killed_import_publishes_no_rows_and_does_not_block_the_next(transactional_db, tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    killed = Site.share_test_database(tmp_path).run(
        "shell", "-c", f"exec({KILLED_IMPORT_SCRIPT!r}, globals())", check=False
    )
    assert (killed.returncode, Pair.stored.count()) == (-9, 1000)
    assert not (Study.objects.exists() or Pair.objects.exists() or Document.objects.exists())
    import_pairs(find_or_draft_study("new"), ROWS[:2], source="rows")
    assert (Study.stored.count(), Pair.stored.count(), Document.stored.count()) == (1, 2, 2)


def test_imports_that_start_together_store_each_pair_once(transactional_db):
    def count_imported_pairs(study):
        try:
            return import_pairs(study, ROWS, source="rows").counts["new_pairs"]
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(count_imported_pairs, [find_or_draft_study("new") for _ in range(3)])) == [
            0,
            0,
            1500,
        ]
    assert (Study.stored.count(), Batch.objects.count(), Pair.objects.count()) == (1, 1, 1500)
