"""The site: settings, routes, the Celery app and the `qrelab` command."""

__version__ = "0.3.0"
