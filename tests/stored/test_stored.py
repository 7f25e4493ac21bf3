"""What any release stored must open, intact, in this version. make.py saved the archives."""

import json
import sqlite3
import struct
import zipfile
from collections import defaultdict
from contextlib import closing, contextmanager
from importlib import import_module
from statistics import fmean

import pytest

from tests.stored.make import HERE, read_exports
from tests.support.site import Site

LEGACY_VERSIONS = ["0.1.0", "0.2.0"]  # migrations move some of their rows, and their qrels used the mean
SCHEMA_TABLES = {"django_migrations", "django_content_type", "auth_permission"}
NEW_PATHS = import_module("qrelab.migrations.0001_rename_python_paths").NEW_PATHS
MOVED_COLUMNS = {("annotation_study", "reference_grades"), ("annotation_run", "fingerprint")}
LIST_ROUTES = "overview results queries quality rankers jobs data people history payment bloom-levels"
STUDY_ROUTES = "overview data jobs label-sets llm-judges systems systems-history sample api-tokens"


def get_page_statuses():
    """Return the status of each page that shows a stored record."""
    from django.urls import reverse

    from annotation.models import Role, Study
    from tests.support.factories import create_client
    from tests.support.routes import iter_routes

    study = Study.objects.get(slug="eggs")
    client = create_client(study.members.get(role=Role.ADMIN), SERVER_NAME="localhost")
    records = {
        "pair": study.pairs.filter(check_only=False),
        "person": study.members,
        "trained-ranker": study.trainings,
        "probing": study.probings,
        "intervention": study.interventions,
    }
    paths = [reverse(name, args=["eggs", row.pk]) for name, rows in records.items() for row in rows.all()]
    paths += [
        reverse("results-question", args=["eggs", page.slug]) for page in study.reports.get().pages.all()
    ]
    paths += map(dict(iter_routes()).get, [*LIST_ROUTES.split(), "label-sets", "export"])
    return {path: client.get(path).status_code for path in paths}


def get_study_page_statuses():
    """Return the status of each page, frame and asset that shows a record of tests/stored/studies.py."""
    from django.urls import reverse

    from annotation.models import Role, Study
    from annotation.models.assets import PageLayout
    from tests.support.factories import create_client

    statuses = {}
    for study in Study.objects.exclude(slug="eggs"):
        client = create_client(study.members.get(role=Role.ADMIN), SERVER_NAME="localhost")
        routes = [[name] for name in STUDY_ROUTES.split()]
        routes += [["llm-judge", study.label_sets.get(name="llm").pk]]
        routes += [["label-set", label_set.pk] for label_set in study.label_sets.all()]
        changed_pairs = study.pairs.filter(judgments__shown_result__isnull=False)
        routes += [["pair", pair.pk] for pair in [study.pairs.earliest("pk"), *changed_pairs.distinct()]]
        routes += [["picture", picture.asset_id] for picture in study.pictures.all()]
        for layout in PageLayout.objects.filter(document__study=study):
            pair_id = layout.document.pairs.get().pk
            routes += [["pair-frame", pair_id]]
            routes += [["pair-frame-asset", pair_id, asset.pk] for asset in layout.assets.all()]
        paths = [reverse(name, args=[study.slug, *arguments]) for name, *arguments in routes]
        statuses |= {path: client.get(path).status_code for path in paths}
    return statuses


def get_token_statuses(token):
    """Return the status of an admin's API request with `token`, and with an altered copy of it."""
    from django.test import Client

    client, path = Client(SERVER_NAME="localhost"), "/api/v1/studies/shop/label-sets"
    return {
        name: client.get(path, headers={"Authorization": f"Bearer {secret}"}).status_code
        for name, secret in {"stored": token, "altered": token[:-1]}.items()
    }


def list_columns(database, table):
    return [row[1] for row in database.execute(f'PRAGMA table_info("{table}")')]


def read_rows(database, table, columns):
    """Return the table's rows, sorted. JSON is parsed, since a migration may serialise it again."""
    names = ", ".join(f'"{column}"' for column in columns)
    rows = sorted(database.execute(f'SELECT {names} FROM "{table}"'), key=repr)
    rows = [dict(zip(columns, row, strict=True)) for row in rows]
    return (
        [row | {"arguments": json.loads(row["arguments"])} for row in rows] if table == "jobs_job" else rows
    )


def migrate_row(table, row):
    """Return what a released row should be now. A migration that rewrites a column is described here."""
    if table == "jobs_job":
        row["path"] = NEW_PATHS[row["path"]]
        if "importer" in row["arguments"]:
            row["arguments"]["importer"] = NEW_PATHS[row["arguments"]["importer"]]
    return row


def read_released_rows(database, table):
    """Return the rows of a released table, without those that moved and the columns that changed.

    `assert_moved_rows_intact` checks what this omits.
    """
    columns = [column for column in list_columns(database, table) if (table, column) not in MOVED_COLUMNS]
    rows = [migrate_row(table, row) for row in read_rows(database, table, columns)]
    if table == "annotation_score":
        imported_ids = {pk for (pk,) in database.execute("SELECT id FROM annotation_run WHERE view = ''")}
        rows = [row for row in rows if row["run_id"] not in imported_ids]
    return columns, [] if table == "analysis_audit" else rows  # derived, and computed again when needed


def assert_moved_rows_intact(old, new):
    """Reference labels are now the set `reference`. Imported runs are packed, which changes their hash."""
    for old_statement, new_statement in [
        (
            "SELECT id, study_id, batch_id, query_key, doc_key, 'utsb', grade FROM annotation_referencelabel",
            """SELECT l.id, study_id, l.batch_id, query_key, doc_key, view, grade
            FROM annotation_label l JOIN annotation_labelset s ON s.id = label_set_id""",
        ),
        (
            "SELECT id, reference_grades, 'reference', 'human', 0 FROM annotation_study",
            "SELECT study_id, grade_count, name, source, counts_as_judged FROM annotation_labelset",
        ),
        ["SELECT id, fingerprint FROM annotation_run WHERE view <> ''"] * 2,
    ]:
        assert sorted(new.execute(new_statement)) == sorted(old.execute(old_statement)) != []
    scores = """SELECT run_id, query_key, doc_key, score
        FROM annotation_score JOIN annotation_run r ON r.id = run_id WHERE view = ''"""
    ranked_lists = new.execute("SELECT run_id, query_key, doc_keys, scores FROM annotation_rankedlist")
    unpacked = [
        (run_id, query_key, doc_key, score)
        for run_id, query_key, doc_keys, packed in ranked_lists
        for doc_key, (score,) in zip(
            doc_keys.decode().split("\0"), struct.iter_unpack("<d", packed), strict=True
        )
    ]
    assert sorted(unpacked) == sorted(old.execute(scores)) != []


def assert_qrels_differ_by_aggregation_only(actual, by_mean, released, judgments):
    """Releases took the mean and rounded halves up. Now a half may round down, and the default is a model."""
    grades = defaultdict(list)
    for row in judgments:
        if row["counted"] and row.get("ruling") is None:
            grades[row["query_id"], row["doc_id"]].append(row["utsb_label"])
    for line, mean_line, released_line in zip(*map(str.splitlines, [actual, by_mean, released]), strict=True):
        *fields, grade = released_line.split()
        pair_grades = grades[fields[0], fields[2]] or [int(grade)]
        is_half = fmean(pair_grades) % 1 == 0.5
        assert mean_line.split() in [[*fields, grade], [*fields, str(int(grade) - is_half)]]
        assert line.split()[:3] == fields
        assert min(pair_grades) <= int(line.split()[3]) <= max(pair_grades)


def list_tables(database):
    """Return the names of the tables, except those that SQLite and `migrate` maintain."""
    names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return [name for name in names if name not in SCHEMA_TABLES and not name.startswith("sqlite_")]


def approximate_floats(value):
    """Return the JSON `value` with a tolerance on each float for its last digits, which depend on the CPU."""
    if isinstance(value, dict):
        return {key: approximate_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [approximate_floats(item) for item in value]
    return pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value


@contextmanager
def open_databases(archive, site):
    """Yield connections to the database in `archive`, and to that of the restored `site`."""
    with zipfile.ZipFile(archive) as stored:
        original = stored.extract("qrelab.sqlite3", site.directory)
    with (
        closing(sqlite3.connect(original)) as old,
        closing(sqlite3.connect(site.home / "qrelab.sqlite3")) as new,
    ):
        yield old, new


def restore_archive(archive, directory):
    """Restore `archive`, assert that its files are unchanged, and return the site and expected.json."""
    site = Site(directory, embedded=True)
    site.run("restore", archive)
    with zipfile.ZipFile(archive) as stored:
        for name in stored.namelist():
            if name.startswith("files/"):
                assert (site.home / name).read_bytes() == stored.read(name), name
        return site, json.loads(stored.read("expected.json"))


def assert_models_and_pages_work(site, expected):
    outputs, statuses = site.run_python(
        "from tests.stored import make, test_stored\n"
        "result = make.read_model_outputs(), test_stored.get_page_statuses()"
    )
    assert outputs["seen"] == expected["seen"]
    for name, numbers in expected["numbers"].items():
        assert outputs["numbers"][name] == pytest.approx(numbers, abs=1e-5), name
    assert statuses == dict.fromkeys(statuses, 200)


@pytest.mark.parametrize("version", LEGACY_VERSIONS)
def test_a_site_from_before_label_sets_migrates_intact(version, tmp_path):
    archive = HERE / f"{version}.zip"
    site, expected = restore_archive(archive, tmp_path)

    exports = read_exports(site)
    by_mean = site.run("export", "eggs", "qrels", "--aggregate", "mean").stdout
    released_qrels = expected["exports"]["qrels"]
    assert_qrels_differ_by_aggregation_only(exports.pop("qrels"), by_mean, released_qrels, exports["labels"])
    for kind, actual in exports.items():
        released = expected["exports"][kind]
        if isinstance(released, list):  # a later version may add columns
            actual = [{name: row[name] for name in released[0]} for row in actual]
        assert released and actual == released, kind

    with open_databases(archive, site) as (old, new):
        for table in list_tables(old):
            if table not in ("django_session", "annotation_referencelabel"):
                columns, expected_rows = read_released_rows(old, table)
                assert read_rows(new, table, columns) == expected_rows, table
        assert_moved_rows_intact(old, new)
    assert_models_and_pages_work(site, expected)


@pytest.mark.parametrize("version", sorted({path.stem for path in HERE.glob("*.zip")} - {*LEGACY_VERSIONS}))
def test_a_released_site_restores_identically(version, tmp_path):
    archive = HERE / f"{version}.zip"
    site, expected = restore_archive(archive, tmp_path)

    # Rows come first, since using the token and running `compare` both write.
    with open_databases(archive, site) as (old, new):
        for table in list_tables(old):
            columns = list_columns(old, table)
            assert read_rows(new, table, columns) == read_rows(old, table, columns), table

    statuses, token_statuses, outputs = site.run_python(
        "from tests.stored import studies, test_stored\n"
        f"token_statuses = test_stored.get_token_statuses({expected['token']!r})\n"
        "result = test_stored.get_study_page_statuses(), token_statuses, studies.read_study_outputs()"
    )
    assert statuses == dict.fromkeys(statuses, 200)
    assert token_statuses == {"stored": 200, "altered": 401}
    released = expected["studies"]
    assert outputs["exports"] == released["exports"]
    assert outputs["assets"] == released["assets"] != {}
    assert outputs["comparisons"] == approximate_floats(released["comparisons"])
    assert read_exports(site) == expected["exports"]
    assert_models_and_pages_work(site, expected)
