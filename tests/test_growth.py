"""The database's work must grow no faster than the study. It is counted in SQLite's steps, not timed."""

import pytest
from django.db import connection

from annotation.exporters import files, trec
from annotation.models import Role
from ranking.study import drafts
from tests.support.factories import add_member, create_client
from tests.support.routes import iter_routes
from tests.support.simulated_studies import simulate_study, store_simulated_study

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="the steps are SQLite's")


@pytest.fixture
def studies(db):
    return [
        store_simulated_study(simulate_study(queries=queries, body=100), f"of{queries}")
        for queries in (20, 160)
    ]


def count_steps(function, *arguments):
    hundreds = []
    connection.connection.set_progress_handler(lambda: hundreds.append(1), 100)
    try:
        function(*arguments)
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(hundreds) + 10


def test_every_page_is_at_most_linear_in_the_study_size(studies):
    clients = {study.slug: create_client(add_member(study, Role.ADMIN)) for study in studies}
    for name, path in iter_routes():
        if path.startswith("/studies/"):
            small, large = (
                count_steps(client.get, path.replace("eggs", slug, 1)) for slug, client in clients.items()
            )
            assert large < 12 * small, name


def test_publishing_a_ranking_is_linear(studies):
    for study in studies:
        study.runs.update(published=False, fingerprint="weights")
    small, large = (count_steps(drafts.publish_runs, study, list(study.runs.all())) for study in studies)
    assert large < 12 * small
    assert all(run.published and run.scores.count() == 1920 for run in studies[1].runs.all())


def export_bytes(study, kind):
    return b"".join(files.build_export(study, kind).chunks)


def test_exports_are_at_most_linear_in_the_study_size(studies, monkeypatch):
    monkeypatch.setattr(trec, "_LINES_PER_CHUNK", 24)
    for kind in ["labels", "highlights", "pairs", *files.TREC_KINDS]:
        small, large = (count_steps(export_bytes, study, kind) for study in studies)
        assert large < 12 * small, kind
