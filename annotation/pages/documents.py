"""The fetch status of a study's documents, and storage of their pages or fetch errors."""

from collections.abc import Iterable, Iterator
from itertools import batched

from django.db.models import Count, F, Q, QuerySet

from annotation.assets.storing import store_assets
from annotation.formats.errors import format_count
from annotation.importers.pairs import fill_documents
from annotation.importers.transactions import open_short_transaction
from annotation.models import Document, Study
from annotation.models.assets import PageLayout
from annotation.text.tokens import compute_body_digest
from jobs import attempts
from jobs.models import Job
lazy from annotation.formats.html.extract import ExtractedPage
lazy from annotation.formats.layout.capture import CapturedLayout
lazy from annotation.pages.responses import CapturedPage

_BATCH_SIZE = 50  # keeps each write transaction short
_FAILED = ~Q(fetch_error="")
_PENDING = Q(fetch_error="") & ~Q(url="")


def select_documents_without_body(study: Study) -> QuerySet[Document]:
    """Return the study's documents that have no body."""
    return Document.objects.filter(study=study, digest="")


def store_pages(
    study: Study, outcomes: Iterable[tuple[str, ExtractedPage | CapturedPage | str]], source: str
) -> None:
    """Store `outcomes`, each a document id with its page or its error message."""
    for chunk in batched(_store_layouts(study, outcomes), _BATCH_SIZE):
        if pages := [(key, page) for key, page in chunk if not isinstance(page, str)]:
            fill_documents(study, pages, source=source)
            if job := attempts.get_current_job():  # a failed job's page reports a partial import
                Job.objects.filter(pk=job.pk).update(result={"stored_part": True})
        with study.lock_for_write(changes_results=False):
            attempts.confirm()
            for key, error in chunk:
                if isinstance(error, str):
                    select_documents_without_body(study).filter(key=key).update(fetch_error=error)


def _store_layouts(
    study: Study, outcomes: Iterable[tuple[str, ExtractedPage | CapturedPage | str]]
) -> Iterator[tuple[str, ExtractedPage | str]]:
    """Store each layout before its body, so that no assessor sees a page without it and later with it."""
    for key, outcome in outcomes:
        if isinstance(outcome, CapturedPage):
            if outcome.layout:
                _store_layout(study, key, outcome.page.body, outcome.layout)
            outcome = outcome.page
        yield key, outcome


def _store_layout(study: Study, key: str, body: str, layout: CapturedLayout) -> None:
    _, *assets = store_assets([layout.html, *layout.assets])
    values = {
        "html_id": layout.html.digest,
        "snapshot": layout.snapshot,
        "missing_count": layout.missing_count,
    }
    with open_short_transaction(), study.lock_for_write(changes_results=False):
        attempts.confirm()
        for document_id in select_documents_without_body(study).filter(key=key).values_list("pk", flat=True):
            stored, _ = PageLayout.objects.update_or_create(
                values, document_id=document_id, body_digest=compute_body_digest(body)
            )
            stored.assets.set(assets)


def count_layouts(study: Study) -> dict[str, int]:
    """Return the number of documents that have a layout, and of those that lack some of its assets."""
    layouts = PageLayout.objects.filter(document__study=study, body_digest=F("document__digest"))
    return layouts.aggregate(
        with_a_layout=Count("pk"), with_missing_assets=Count("pk", filter=Q(missing_count__gt=0))
    )


def describe_layouts(study: Study) -> list[str]:
    """Return a note if some of the study's pages are shown without some of their images or stylesheets."""
    counts = count_layouts(study)
    if not (missing_count := counts["with_missing_assets"]):
        return []
    pages = format_count(counts["with_a_layout"], "page")
    return [f"Images or stylesheets are missing from {missing_count:,} of the study's {pages} with a layout."]


def select_pending_documents(study: Study) -> QuerySet[Document]:
    """Return the documents that have a URL, no body and no fetch error."""
    return select_documents_without_body(study).filter(_PENDING)


def select_failed_documents(study: Study) -> QuerySet[Document]:
    """Return the documents that have a fetch error and no body."""
    return select_documents_without_body(study).filter(_FAILED)


def count_by_fetch_status(study: Study) -> dict[str, int]:
    """Return the number of documents in each fetch status."""
    return Document.objects.filter(study=study).aggregate(
        with_a_body=Count("pk", filter=~Q(digest="")),
        waiting=Count("pk", filter=Q(_PENDING, digest="")),
        failed=Count("pk", filter=Q(_FAILED, digest="")),
        without_a_url=Count("pk", filter=Q(digest="", url="", fetch_error="")),
    )


def count_fetch_errors(study: Study, limit: int = 10) -> list[tuple[str, int]]:
    """Return the `limit` most frequent fetch errors, with their counts."""
    counts = select_failed_documents(study).values_list("fetch_error").annotate(n=Count("pk"))
    return list(counts.order_by("-n", "fetch_error")[:limit])


def clear_fetch_errors(study: Study) -> None:
    """Make the failed documents that have a URL pending again."""
    with study.lock_for_write(changes_results=False):
        select_failed_documents(study).exclude(url="").update(fetch_error="")
