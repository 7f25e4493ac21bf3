import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.factories import make_study

pytest_plugins = ["tests.support.bloom", "tests.support.browser", "tests.support.site"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--served", action="store_true", help="only tests that reach a database, broker or storage"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        starts_processes = {"browser", "site"} & set(item.fixturenames) or "Site" in vars(item.module)
        if starts_processes and not item.get_closest_marker("long"):
            item.add_marker(pytest.mark.slow)

    def uses_servers(item):
        # Stored sites are always embedded, and other tests send a browser's requests to the same views.
        if item.path.parent.name == "stored" or "browser" in item.fixturenames:
            return False
        fixtures = {"db", "transactional_db", "django_db_setup", "site"} & set(item.fixturenames)
        names = {"Site", "broker", "default_storage"} & set(vars(item.module))
        return fixtures or names or item.get_closest_marker("django_db")

    if config.getoption("--served"):
        config.hook.pytest_deselected(items=[item for item in items if not uses_servers(item)])
        items[:] = filter(uses_servers, items)


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """tests/settings.py already gives each process a database, under the name by which its sites find it."""


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets, which the repository may not contain."""
    directory = os.environ.get("QRELAB_TEST_DATA")
    if not directory:
        pytest.skip("needs the public data sets: set QRELAB_TEST_DATA to their directory")
    return Path(directory).resolve()


@pytest.fixture
def study(db):
    """Two queries of three results each, at overlap 2."""
    return make_study()
