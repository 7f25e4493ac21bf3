"""The product's own settings, in a temporary home."""

import atexit
import gc
import os
import shutil
import tempfile

from jobs import GC_THRESHOLD

gc.set_threshold(GC_THRESHOLD)
os.environ["QRELAB_HOME"] = tempfile.mkdtemp(prefix="qrelab-test-")
atexit.register(shutil.rmtree, os.environ["QRELAB_HOME"], ignore_errors=True)
# Playwright keeps an event loop running in the thread that tests use.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
# Tests run in parallel, so a thread that busy-waits would delay another test.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
# Each of pytest's processes has two Redis databases: its own, and the next for the sites that it starts.
PROCESS = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
if broker := os.environ.get("CELERY_BROKER_URL"):
    os.environ["CELERY_BROKER_URL"] = f"{broker.rpartition('/')[0]}/{2 * PROCESS}"

from qrelab.settings import *  # noqa: F403
from qrelab.settings import DATABASES, HOME

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # On disk, so that threads and processes lock each other as they do in use.
    DATABASES["default"]["TEST"] = {"NAME": str(HOME / "qrelab.sqlite3")}
else:
    DATABASES["default"]["TEST"] = {"NAME": f"test_{PROCESS}"}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
