"""The home directory: a site's database, files and secret key, and a reserve of disk space."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from filelock import FileLock
from platformdirs import user_data_path

DEFAULT_PORT = 8000
RESERVE_BYTES = 32_000_000

_GROUP_AND_OTHER_BITS = 0o077
# The home may hold other programs' files too, whose modes must not change.
_ENTRY_NAMES = re.compile(
    r"((qrelab|broker)\.sqlite3|secret_key).*|(start|use|import)\.lock"
    r"|address|reserve|backups|files|indexes|probes|suites"
)


def open_home() -> Path:
    """Create the home if necessary, and make the site's existing and future files private to this user."""
    home = Path(os.environ.get("QRELAB_HOME") or user_data_path("qrelab")).expanduser().resolve()
    home.parent.mkdir(parents=True, exist_ok=True)
    os.umask(_GROUP_AND_OTHER_BITS)
    home.mkdir(exist_ok=True)
    restrict_permissions(path for path in home.iterdir() if _ENTRY_NAMES.fullmatch(path.name))
    return home


def restrict_permissions(paths: Iterable[Path]) -> None:
    """Remove group and other permissions recursively. A directory that is already private is not entered."""
    for path in paths:
        with suppress(OSError):  # the path is missing, or belongs to another user
            mode = path.stat().st_mode
            if mode & _GROUP_AND_OTHER_BITS:
                path.chmod(mode & ~_GROUP_AND_OTHER_BITS)
                if path.is_dir():
                    restrict_permissions(child for child in path.iterdir() if not child.is_symlink())


def load_secret_key(home: Path) -> str:
    """Return the site's secret key, generating it on first use."""
    path = home / "secret_key"
    if not path.exists():
        with FileLock(home / "secret_key.lock"):
            if not path.exists():
                temporary_path = path.with_suffix(".new")
                temporary_path.touch(mode=0o600)
                temporary_path.write_text(secrets.token_urlsafe(50))
                temporary_path.replace(path)
    return path.read_text()


def read_last_url(home: Path) -> str:
    """Return the URL on which `serve` last listened, or the default one."""
    path = home / "address"
    return (path.exists() and path.read_text()) or f"http://127.0.0.1:{DEFAULT_PORT}"


def get_free_bytes() -> int:
    """Return the free space on the home's disk."""
    return shutil.disk_usage(settings.HOME).free


def is_disk_low() -> bool:
    """Return whether less than twice `RESERVE_BYTES` is free."""
    return get_free_bytes() < 2 * RESERVE_BYTES


def create_disk_reserve() -> None:
    """Write the reserve file, if it is missing and there is ample space."""
    path = settings.HOME / "reserve"
    if not path.exists() and get_free_bytes() > 4 * RESERVE_BYTES:
        path.write_bytes(os.urandom(RESERVE_BYTES))  # a file system may compress zeros


def release_reserve_if_full() -> None:
    """Delete the reserve file if the disk is full, so that judging can continue."""
    if get_free_bytes() < RESERVE_BYTES / 10:
        (settings.HOME / "reserve").unlink(missing_ok=True)
