"""Every page of a study, as its admin, through Django's test client."""

import time
from statistics import median

from benchmarks.everything.study import SIZES, format_heading

__all__ = ["SIZES", "format_heading"]

TITLE, SITE = "A page", "study"
FILTERS = ["page=150&sort=gain", "q=bad", "benefit=helped&sort=changed", "direction=over&outcome=improved"]


def measure_timings(site, queries):
    results = site.run_python("from benchmarks.everything.pages import time_pages; result = time_pages()")
    for name, seconds in results.items():
        yield name, (seconds, None)


def list_paths(study):
    from django.urls import reverse

    from analysis.models import Report
    from tests.support.routes import iter_routes

    for name, path in iter_routes():
        if "987654" not in path and path.count("eggs") == path.startswith("/studies/"):
            yield name, path.replace("eggs", study.slug)
    pair, person = study.pairs.order_by("pk").last(), study.members.order_by("pk").first()
    for name, key in [("query", pair.query_id), ("pair", pair.pk), ("person", person.pk)]:
        yield name, reverse(name, args=[study.slug, key])
    for page in Report.objects.get_current(study).pages.all():
        yield f"results: {page.slug}", reverse("results-question", args=[study.slug, page.slug])
    for selected in FILTERS:
        yield f"queries?{selected}", f"{reverse('queries', args=[study.slug])}?{selected}"


def time_pages():
    """Return the median seconds of five requests to each page, after one warm-up request."""
    from analysis.quality import tasks
    from annotation.models import Role, Study
    from jobs.progress import ignore_progress
    from tests.support.factories import add_member, create_client

    study = Study.objects.get(slug="bench")
    tasks.compute_audit(ignore_progress, study.pk)
    admin = study.members.filter(role=Role.ADMIN).first() or add_member(study, Role.ADMIN)
    client, results = create_client(admin, SERVER_NAME="localhost"), {}

    def time_request(path):
        start_time = time.perf_counter()
        client.get(path).getvalue()
        return time.perf_counter() - start_time

    for name, path in list_paths(study):
        if client.get(path).status_code == 200:
            results[name] = median(time_request(path) for _ in range(5))
    return results
