"""Fetch the pictures of results."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from annotation.assets.storing import store_image
from annotation.importers.pair_rows import ParsedPairs
from annotation.importers.pairs import import_pairs_file
from annotation.importers.summary import ImportSummary
from annotation.models import Study
from annotation.models.assets import Asset
from annotation.models.content import Picture
from annotation.pages.crawler import MAX_CONCURRENT_HOSTS, Crawler
from annotation.text.hashing import hash_content
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress


def fetch_pictures(urls: Iterable[str]) -> Iterator[tuple[str, Asset | str]]:
    """Fetch and store each distinct URL under the crawler's rules; yield it with its asset or its error."""
    crawler = Crawler(math.inf)  # past its deadline, it would defer robots.txt

    def fetch_content(url: str) -> tuple[str, bytes | str]:
        try:
            return url, crawler.fetch_asset(url).content
        except InputError as error:
            return url, str(error)

    with ThreadPoolExecutor(MAX_CONCURRENT_HOSTS) as pool:
        for url, outcome in pool.map(fetch_content, dict.fromkeys(urls), buffersize=MAX_CONCURRENT_HOSTS):
            try:
                yield url, outcome if isinstance(outcome, str) else store_image(outcome)
            except InputError as error:
                yield url, str(error)


def attach_pictures(study: Study, parsed: ParsedPairs, progress: Progress) -> None:
    """Give each parsed pair the picture at its `image` URL, fetching those that the study lacks.

    Call it before `PairImport`, so that no assessor sees a result whose picture is still to come.
    """
    entries = [entry for entry in parsed.pairs.values() if "image" in entry.fields]
    url_digests = {entry.fields["image"]: digest_url(entry.fields["image"]) for entry in entries}
    pictures = Picture.objects.filter(study=study.pk or 0)
    stored = dict(pictures.values_list("url_digest", "asset")) if entries else {}
    missing_urls = [url for url, url_digest in url_digests.items() if url_digest not in stored]
    for index, (url, outcome) in enumerate(fetch_pictures(missing_urls)):
        progress("Fetching pictures", index, len(missing_urls))
        if isinstance(outcome, str):
            parsed.picture_errors[url] = outcome
        else:
            stored[url_digests[url]] = parsed.new_pictures[url_digests[url]] = outcome.digest
    for entry in entries:
        if digest := stored.get(url_digests[entry.fields["image"]]):
            entry.fields["picture"] = digest


def import_pairs_with_pictures(
    study: Study, progress: Progress = ignore_progress, **options: Any
) -> ImportSummary:
    """Call `import_pairs_file` with `options`, and fetch the pictures of the file's column `image`."""
    return import_pairs_file(study, progress, attach_pictures=attach_pictures, **options)


def digest_url(url: str) -> str:
    """Return the `Picture.url_digest` of `url`."""
    return hash_content(url)[:32]
