import json
import zipfile

import pytest
from django.core.files.storage import default_storage
from django.core.management import call_command

from annotation.models import Role
from tests.support.factories import add_member, create_client
from tests.support.web import serve  # noqa: F401


@pytest.fixture(autouse=True)
def media_root(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "files"
    return settings.MEDIA_ROOT


@pytest.fixture
def admin(study):
    return create_client(add_member(study, Role.ADMIN))


@pytest.fixture
def run_command(db, capsys):
    """Run a command with --json, and return what it printed."""

    def run(*arguments):
        capsys.readouterr()
        call_command(*map(str, arguments), "--json")
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def import_text(run_command, tmp_path):
    """Write `text` to a file, and run an import command on it."""

    def run(command, text, *options, slug="eggs", name="table.csv"):
        (tmp_path / name).write_text(text)
        return run_command(command, slug, tmp_path / name, *options)

    return run


@pytest.fixture
def restore_export(run_command, tmp_path):
    """Unzip a deletion export and import its tables, as the manual describes."""

    def restore(export, slug="eggs"):
        directory = tmp_path / f"export-{export.pk}-{slug}"
        with default_storage.open(export.storage_name) as file, zipfile.ZipFile(file) as archive:
            archive.extractall(directory)
        for command, name in [
            ("import_pairs", "pairs"),
            ("import_labels", "labels"),
            ("import_checks", "checks"),
        ]:
            if (directory / f"{name}.jsonl").exists():
                run_command(command, slug, directory / f"{name}.jsonl")

    return restore
