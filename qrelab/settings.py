"""Every setting. The environment changes the few that docs/commands.md lists."""

import json
import os
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.http.request import split_domain_port
from django.utils.csp import CSP

from qrelab.home import load_secret_key, open_home, read_last_url, restrict_permissions

HOME = open_home()
_PACKAGE = Path(__file__).resolve().parent
# A wheel carries templates and static files inside the package; a clone keeps them beside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

DEBUG = False
SECRET_KEY = os.environ.get("QRELAB_SECRET_KEY") or load_secret_key(HOME)

# The site's public URL, if it differs from the address on which `serve` listens.
PUBLIC_URL = os.environ.get("QRELAB_URL", "").rstrip("/")
# The base of a link that a command prints.
LINK_URL = PUBLIC_URL or read_last_url(HOME)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
ALLOWED_HOSTS += os.environ.get("QRELAB_HOSTS", "").replace(",", " ").split()
# The proxies whose X-Forwarded-For is trusted. Lockout and the join rate limit use the client's address.
TRUSTED_PROXIES = os.environ.get("QRELAB_PROXIES", "127.0.0.1,::1" if PUBLIC_URL else "")
if PUBLIC_URL:
    _public = urlsplit(PUBLIC_URL)
    if _public.scheme not in ("http", "https") or not _public.hostname or _public.path:
        raise SystemExit(f"QRELAB_URL must be like https://example.org, with no path; got {PUBLIC_URL}.")
    ALLOWED_HOSTS.append(split_domain_port(_public.netloc)[0])
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    if _public.scheme == "https":
        SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
        SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
        SECURE_SSL_HOST = _public.netloc
        SECURE_REDIRECT_EXEMPT = ["^health/$"]
        # Browsers' preload lists require a year, so a month does not commit the domain permanently.
        SECURE_HSTS_SECONDS = 60 * 60 * 24 * 30
        SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "qrelab",
    "analysis",
    "ranking",
    "annotation",
    "jobs",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "axes",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "qrelab.server.middleware.CompressionMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "qrelab.server.middleware.UploadLimitMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
    "qrelab.server.middleware.OutageMiddleware",
]
ROOT_URLCONF = "qrelab.urls"
WSGI_APPLICATION = "qrelab.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["django.templatetags.static", "django.contrib.humanize.templatetags.humanize"],
        },
    }
]
STATIC_URL = "/static/"
STATIC_ROOT = _ASSETS / "static"
MEDIA_ROOT = Path(os.environ.get("QRELAB_FILES") or HOME / "files").expanduser()
FILE_UPLOAD_PERMISSIONS = 0o600
# QRELAB_FILES may hold other programs' files too, so only these subdirectories are changed.
_MEDIA_DIRECTORIES = ["assets", "uploads", "reports", "rankers", "probes", "interventions", "searches"]
restrict_permissions(MEDIA_ROOT / name for name in _MEDIA_DIRECTORIES)
STORAGES = {
    "default": json.loads(os.environ.get("QRELAB_STORAGE") or "null")
    or {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

LOCK_TIMEOUT_SECONDS = 30  # the longest wait for a database write lock
_database: dict[str, Any] = {"ENGINE": "sqlite3", "NAME": str(HOME / "qrelab.sqlite3")}
if os.environ.get("DATABASE_URL"):
    _database = dict(dj_database_url.config())
if _database["ENGINE"].endswith("sqlite3"):
    _database["ENGINE"] = "qrelab.db.sqlite3"
    _database["OPTIONS"] = {
        # A deferred transaction that reads and then writes fails at once if another wrote in between.
        "transaction_mode": "IMMEDIATE",
        "timeout": LOCK_TIMEOUT_SECONDS,
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=9000000;"
            "PRAGMA secure_delete=ON"
        ),
    }
    restrict_permissions(Path(_database["NAME"] + suffix) for suffix in ("", "-wal", "-shm"))
else:
    if _database["ENGINE"] == "django.db.backends.postgresql":
        _database["ENGINE"] = "qrelab.db.postgresql"
    _database["OPTIONS"] = {"connect_timeout": 5} | _database.get("OPTIONS", {})
# Connections stay open, and one that its server has dropped is replaced before a request uses it.
DATABASES: dict[str, Any] = {"default": _database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}

CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL", "")
BROKER_FILE = HOME / "broker.sqlite3"
JOB_LEASE_SECONDS = float(os.environ.get("QRELAB_JOB_LEASE", 30))

SUITES = HOME / "suites"  # of probing tasks, which pages may start
PROBE_CACHE_GB = float(os.environ.get("QRELAB_PROBE_CACHE_GB", 20))

CSRF_FAILURE_VIEW = "annotation.accounts.views.handle_csrf_failure"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "sign-in"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "qrelab.auth.Backend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_DISABLE_ACCESS_LOG = True
AXES_VERBOSE = False
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"
SESSION_ENGINE = "qrelab.auth"
SESSION_COOKIE_AGE = 60 * 60 * 24 * 90

PROLIFIC_KEYS_URL = "https://api.prolific.com/.well-known/study/jwks.json"

SECURE_CSP = {
    "default-src": [CSP.NONE],
    "script-src": [CSP.SELF],
    "style-src": [CSP.SELF],
    "img-src": [CSP.SELF],
    "connect-src": [CSP.SELF],
    "frame-src": [CSP.SELF],
    "form-action": [CSP.SELF],
    "base-uri": [CSP.NONE],
    "frame-ancestors": [CSP.NONE],
}

USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

# With DEBUG off, Django would otherwise only mail its errors.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"timed": {"format": "%(asctime)s %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timed"}},
    "root": {"handlers": ["stderr"], "level": "ERROR"},
    "loggers": {
        "django": {"level": "ERROR"},
        "django.server": {"level": "ERROR"},
        "jobs": {"level": "INFO"},
        "qrelab": {"level": "INFO"},
    },
}
