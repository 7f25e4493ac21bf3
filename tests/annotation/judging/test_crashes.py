import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from urllib.parse import urlsplit

import pytest

from tests.support import http_assessors, synthetic_pairs
from tests.support.site import wait_until


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.long)])
def test_every_acknowledged_label_survives_killing_the_server_under_load(site, kills):
    pairs = synthetic_pairs.write_pairs(site.directory / "pairs.jsonl", 600 * kills, body_length=800)
    site.run("import_pairs", "s", pairs)
    link, server = site.run("invite", "s").stdout.split()[-1], site.serve("--workers")
    assessors = [http_assessors.HttpAssessor(server.url, link) for _ in range(8)]
    for assessor in assessors:
        assessor.load_page()
    stop_event, rng = threading.Event(), random.Random(kills)

    def run_assessor(assessor):
        failure_count = 0
        while assessor.action and not stop_event.is_set():
            try:
                assessor.submit_step()
            except OSError, HTTPException:
                failure_count += 1
                time.sleep(0.05)
        return failure_count

    def count_acknowledged():
        return sum(len(assessor.acknowledged) for assessor in assessors)

    with ThreadPoolExecutor(len(assessors)) as threads:
        workers = [threads.submit(run_assessor, assessor) for assessor in assessors]
        try:
            for kill in range(kills):
                if kill:
                    server = site.serve("--workers", port=urlsplit(server.url).port)
                target = count_acknowledged() + rng.randint(20, 60)
                wait_until(lambda target=target: count_acknowledged() > target)
                server.crash()
            time.sleep(0.2)
        finally:
            stop_event.set()
        assert all(worker.result() for worker in workers)

    stored, mismatch_count = site.run_python(
        "from django.db.models import Count, F, Q\n"
        "held = Pair.objects.alias(held=Count('judgments', filter=Q(judgments__holds_slot=True)))\n"
        "labels = {pk: rest for pk, *rest in Judgment.objects.values_list('pk', 'uts_label', 'utsb_label')}\n"
        "result = labels, held.exclude(open_slots=3 - F('held')).count()"
    )
    for assessor in assessors:
        assert all(stored[str(pk)][: len(labels)] == labels for pk, labels in assessor.acknowledged.items())
    # Beyond these, each assessor may have one HIT whose last response was lost, and the lease after it.
    assert count_acknowledged() <= len(stored) <= count_acknowledged() + 2 * len(assessors)
    assert mismatch_count == 0
