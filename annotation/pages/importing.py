"""Import saved pages for the documents of a study that lack a body."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from annotation.formats.errors import format_count, format_list
from annotation.formats.html import metadata
from annotation.formats.html.extract import ExtractedPage
from annotation.importers.spool import Spool, open_spool
from annotation.importers.summary import SAMPLE_ROWS, ImportSummary
from annotation.models import Document, Study
from annotation.models.assets import keeps_layouts
from annotation.pages.archives import ArchiveReader, SavedPage
from annotation.pages.documents import describe_layouts, select_documents_without_body, store_pages
from annotation.pages.responses import CapturedPage, attach_layout, extract_response_page, find_redirect
from annotation.pages.saved_resources import SavedResources, normalise_url
from jobs.errors import InputError
from jobs.progress import Progress

_MAX_LISTED = 10


def add_pages(study: Study, progress: Progress, *, files: list[Path], preview: bool = False) -> ImportSummary:
    """Match and store the pages in `files`. All are read first, so a damaged archive changes nothing."""
    with open_spool() as spool, ExitStack() as open_files:
        resources = SavedResources(spool) if keeps_layouts(study) else None
        matcher = _PageMatcher(study, spool, ArchiveReader(open_files, resources))
        matcher.match_pages(files, progress)
        summary = matcher.summarise()

        def load_pages() -> Iterator[tuple[str, ExtractedPage | CapturedPage]]:
            for done, (key, offset) in enumerate(matcher.spool_offsets.items()):
                progress("Storing pages", done, len(matcher.spool_offsets))
                page, response = spool.get(offset)
                # Only now, since a WARC file has a page's assets after the page.
                yield (
                    key,
                    attach_layout(page, response, resources.create_loader(response)) if resources else page,
                )

        if not preview:
            source = format_list(file.name for file in files)
            store_pages(study, load_pages(), source)
            store_pages(study, matcher.failures.items(), source)
            summary.notes += describe_layouts(study)
    return summary


class _PageMatcher:
    def __init__(self, study: Study, spool: Spool, reader: ArchiveReader) -> None:
        self._spool, self._reader = spool, reader
        self._keeps_layouts = keeps_layouts(study)
        self._missing_keys = set(select_documents_without_body(study).values_list("key", flat=True))
        self._urls = dict(Document.objects.filter(study=study).values_list("key", "url"))
        self._keys_by_url: dict[str, list[str]] = defaultdict(list)
        for key, url in self._urls.items():
            self._keys_by_url[normalise_url(url)].append(key)
        self._keys_by_url.pop("", None)
        self.spool_offsets: dict[str, int] = {}  # of each document's page in the spool
        self.failures: dict[str, str] = {}
        self._by_canonical_url: dict[str, list[SavedPage]] = defaultdict(list)
        self._kept_keys: set[str] = set()
        self._unmatched: list[str] = []
        self._unmatched_count = self._duplicate_count = 0
        self._sample: list[dict[str, str]] = []

    def match_pages(self, paths: list[Path], progress: Progress) -> None:
        for index, saved in enumerate(saved for path in paths for saved in self._reader.read_pages(path)):
            progress("Reading pages", index)
            self._match_page(saved._replace(read=cache(saved.read)))
        # Sites give one canonical URL to several pages, such as the parts of an article.
        for url, candidates in self._by_canonical_url.items():
            if len(candidates) == 1:
                self._add_page(candidates[0], self._keys_by_url[url])
            else:
                for saved in candidates:
                    self._add_unmatched(f"{saved.location} (another file also declares {saved.url})")

    def _match_page(self, saved: SavedPage) -> None:
        if key := next((key for key in saved.ids if key in self._urls), None):
            self._add_page(saved._replace(url=saved.url or self._urls[key]), [key])
            return
        is_canonical = False
        if not saved.url and not saved.is_asset and self._keys_by_url:
            url, is_canonical = _find_declared_url(saved)
            saved = saved._replace(url=url)
        normal_url = normalise_url(saved.url)
        if not (keys := self._keys_by_url.get(normal_url)):
            if not saved.is_asset:
                self._add_unmatched(f"{saved.location} ({saved.url})" if saved.url else saved.location)
        elif is_canonical:
            offset = self._spool.put(saved.read())
            self._by_canonical_url[normal_url].append(saved._replace(read=lambda: self._spool.get(offset)))
        else:
            self._add_page(saved, keys)

    def _add_unmatched(self, description: str) -> None:
        self._unmatched_count += 1
        self._unmatched = [*self._unmatched, description][:_MAX_LISTED]

    def _add_page(self, saved: SavedPage, keys: list[str]) -> None:
        self._kept_keys.update(key for key in keys if key not in self._missing_keys)
        keys = [key for key in keys if key in self._missing_keys]
        self._duplicate_count += bool(keys) and all(key in self.spool_offsets for key in keys)
        if not (keys := [key for key in keys if key not in self.spool_offsets]):
            return
        try:
            response = saved.read()
            if target := find_redirect(saved.url, response):
                # A crawler writes the redirect's target in a later record.
                if normal_url := normalise_url(target):
                    self._keys_by_url[normal_url] = list(dict.fromkeys(self._keys_by_url[normal_url] + keys))
                raise InputError(f"it redirects to {target[:200]}, and no later page has that URL")
            page = extract_response_page(response)
        except InputError as error:
            self.failures |= dict.fromkeys(keys, str(error))
            return
        self.spool_offsets |= dict.fromkeys(
            keys, self._spool.put((page, response if self._keeps_layouts else None))
        )
        for key in keys:
            self.failures.pop(key, None)
            if len(self._sample) < SAMPLE_ROWS:
                row = {"file": saved.location, "doc_id": key, "title": page.title, "body": page.body[:200]}
                self._sample.append(row)

    def summarise(self) -> ImportSummary:
        """Return the counts and notes of the import, or raise InputError if no page is usable."""
        errors = [f"{key}: {message}." for key, message in list(self.failures.items())[:_MAX_LISTED]]
        if len(self.failures) > _MAX_LISTED:
            errors.append(f"{len(self.failures) - _MAX_LISTED:,} more pages are unusable.")
        unmatched = ", ".join(self._unmatched) + " and others" * (self._unmatched_count > _MAX_LISTED)
        if not (self.spool_offsets or self._kept_keys):
            if errors:
                raise InputError("\n".join(["No page that matches a document is usable.", *errors]))
            raise InputError(
                f"No page matches a document. Found {unmatched}. A page is matched by its file name or WARC "
                f"id, which must be a doc_id such as {format_list(self._urls, 3)}, or else by its URL."
            )
        counts = {
            "pages": len(self.spool_offsets),
            "unusable_pages": len(self.failures),
            "documents_that_keep_their_body": len(self._kept_keys),
            "pages_of_no_document": self._unmatched_count,
            "documents_still_without_a_body": len(self._missing_keys - self.spool_offsets.keys()),
        }
        notes = self._reader.describe() + errors
        if self._duplicate_count:
            notes.append(f"Left out as duplicates: {format_count(self._duplicate_count, 'page')}.")
        if unmatched:
            notes.append(f"No document matches {unmatched}.")
        return ImportSummary(counts, notes, self._sample)


def _find_declared_url(file: SavedPage) -> tuple[str, bool]:
    """Return the URL that the file declares, or "", and whether that is only a canonical URL."""
    with suppress(InputError):
        response = file.read()
        if url := response.headers.get("Content-Location") or metadata.find_saved_url(response.content):
            return url, False
        return metadata.find_canonical_url(response.content), True
    return "", False
