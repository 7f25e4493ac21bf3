"""The migration of stored dotted paths. tests/stored runs it on the archives of released versions."""

import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from django.apps import apps
from django.contrib.sessions.models import Session

from jobs.models import Job

migration = import_module("qrelab.migrations.0001_rename_python_paths")


def test_every_new_path_is_defined():
    for path in migration.NEW_PATHS.values():
        module_name, _, name = path.rpartition(".")
        source = Path(find_spec(module_name).origin).read_text()
        assert re.search(rf"^(def|class) {name}\(", source, re.MULTILINE), path


def test_an_import_job_gets_new_paths_and_a_third_party_job_is_unchanged(db):
    arguments = {
        "importer": "annotation.ingest.runs.import_runs",
        "form_class": "annotation.ingest.forms.RunsForm",
        "title": "annotation.ingest.runs.import_runs",
    }
    for path in ["annotation.ingest.queued.run", "myapp.count_words"]:
        Job.objects.create(path=path, arguments=arguments)
    migration.rename_job_paths(apps, None)
    new_paths = {
        "importer": "annotation.importers.runs.import_runs",
        "form_class": "annotation.importers.forms.RunsUploadForm",
    }
    assert list(Job.objects.order_by("pk").values_list("path", "arguments")) == [
        ("annotation.importers.tasks.run_import_job", arguments | new_paths),
        ("myapp.count_words", arguments),
    ]


def test_a_session_with_an_invalid_signature_is_unchanged_and_logged(db, caplog):
    Session.objects.create(session_key="key", session_data="e30:1:invalid", expire_date="2100-01-01T00:00Z")
    migration.rename_session_backend(apps, None)
    assert Session.objects.get().session_data == "e30:1:invalid"
    assert "another secret key" in caplog.text
