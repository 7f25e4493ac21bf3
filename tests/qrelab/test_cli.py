import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.site import Site

HEAVY_MODULES = "altair celery numpy pandas scipy sklearn sqlalchemy torch transformers"


@pytest.fixture
def embedded(tmp_path):
    with Site(tmp_path / "a home, 100% odd? #1", embedded=True) as site:
        yield site


def execute_sql(site, *statements):
    with closing(sqlite3.connect(site.home / "qrelab.sqlite3")) as database, database:
        for statement in statements:
            database.execute(statement)


def test_help_lists_our_commands_and_loads_nothing_heavy(embedded):
    embedded.env["PYTHONPROFILEIMPORTTIME"] = "1"
    completed = embedded.run("--help")
    listed = {line.split()[0] for line in completed.stdout.splitlines() if line.startswith("  ")}
    assert {"serve", "import_pairs", "invite", "rank", "backup"} <= listed
    assert "runserver" not in listed
    assert not {line.split()[-1] for line in completed.stderr.splitlines()} & set(HEAVY_MODULES.split())
    assert not (embedded.home / "qrelab.sqlite3").exists()


def test_a_misspelt_command_gets_a_suggestion(embedded):
    completed = embedded.run("srve", check=False)
    assert (completed.returncode, "Did you mean serve?" in completed.stderr) == (1, True)


def test_commands_that_start_together_on_a_new_home_all_work(tmp_path):
    site = Site(tmp_path)
    with ThreadPoolExecutor() as threads:
        completed = list(threads.map(lambda _: site.run("invite", "eggs", check=False), range(3)))
    assert {(process.returncode, process.stderr.count("\n")) for process in completed} == {(1, 1)}
    assert all("no study named 'eggs'" in process.stderr for process in completed)


def test_an_old_database_is_backed_up_then_migrated_but_never_under_a_running_command(embedded):
    embedded.run_python("from annotation.studies import create_study; create_study('eggs')")
    worker = embedded.start("worker", "gpu")
    execute_sql(
        embedded,
        "DROP TABLE django_session",
        "DELETE FROM django_migrations WHERE app IN ('sessions', 'qrelab')",
    )
    assert "Stop it so that" in embedded.run("invite", "eggs", check=False).stderr
    worker.stop()

    assert "The old one is kept as" in embedded.run("invite", "eggs").stderr
    [copy] = (embedded.home / "backups").glob("before-upgrade-*")
    with closing(sqlite3.connect(copy)) as old:
        assert old.execute("SELECT slug FROM annotation_study").fetchall() == [("eggs",)]
        assert not old.execute("SELECT 1 FROM sqlite_master WHERE name = 'django_session'").fetchall()
    execute_sql(
        embedded,
        "DELETE FROM django_session",
        "INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '9999_later', '2030-01-01')",
    )
    assert "from a newer Qrelab" in embedded.run("invite", "eggs", check=False).stderr


def test_an_address_without_a_scheme_is_refused_by_name(tmp_path):
    completed = Site(tmp_path, embedded=True, QRELAB_URL="labels.example.org").run("serve", check=False)
    assert completed.stderr.startswith("QRELAB_URL must be like https://")


def test_text_that_the_output_encoding_lacks_is_escaped(tmp_path):
    site = Site(tmp_path / "Zoë", embedded=True, PYTHONIOENCODING="ascii")
    assert "Zo\\xeb" in site.run("--help").stdout
