"""The job that fetches a study's pages in short rounds. The database records which are pending."""

import random
from collections import defaultdict
from typing import Any

from django.db import transaction

from annotation.models import Study
from annotation.models.assets import keeps_layouts
from annotation.pages.documents import count_by_fetch_status, select_pending_documents, store_pages
from jobs import attempts, queue
from jobs.models import Job
from jobs.progress import Progress
lazy from annotation.pages.crawler import Crawler

FETCH_PAGES = "annotation.pages.tasks.fetch_pages"
ROUND_SECONDS = 20.0
_ROUND_PAGES = 2000


def queue_fetch(study: Study, memory: dict[str, Any] | None = None) -> Job:
    """Queue a fetch round; `memory` holds the host states from the previous round."""
    arguments = {"study": study.pk, "memory": memory or {}}
    return queue.start(FETCH_PAGES, owner=study.owner_key, title="Fetch pages", arguments=arguments)


def fetch_pages(progress: Progress, study: int, memory: dict[str, Any]) -> dict[str, int]:
    """Fetch pending pages and return counts by status. As a job, run one round and queue the next."""
    target = Study.objects.get(pk=study)
    while select_pending_documents(target).exists():
        memory = _fetch_round(target, progress, memory)
        if attempts.get_current_job() and select_pending_documents(target).exists():
            with transaction.atomic():
                attempts.confirm()
                queue_fetch(target, memory)
            break
    return count_by_fetch_status(target)


def _fetch_round(study: Study, progress: Progress, memory: dict[str, Any]) -> dict[str, Any]:
    keys: dict[str, list[str]] = defaultdict(list)
    for key, url in select_pending_documents(study).values_list("key", "url").iterator():
        keys[url.partition("#")[0]].append(key)
    counts = count_by_fetch_status(study)
    done = counts["with_a_body"] + counts["failed"]
    total = done + counts["waiting"]
    progress("Fetching pages", done, total)
    crawler = Crawler(ROUND_SECONDS, memory, with_layouts=keeps_layouts(study))
    # Shuffled, so that the same few failing pages cannot abort their host in every round.
    for url, outcome in crawler.fetch_pages(random.sample(list(keys), min(len(keys), _ROUND_PAGES))):
        store_pages(study, [(key, outcome) for key in keys[url]], "fetched pages")
        done += len(keys[url])
        progress("Fetching pages", done, total)
    return crawler.dump_host_states()
