"""Enumeration of the site's URL routes."""

import re

from django.urls import URLResolver, get_resolver, reverse
from django.urls.converters import IntConverter, UUIDConverter

from qrelab.api.dispatch import build_schema

_SAMPLE_VALUES = {IntConverter: 987654, UUIDConverter: "00000000-0000-4000-8000-000000000000"}


def iter_routes(patterns=None, parent_converters=None):
    """Yield each route's name and a sample path to it in the study `eggs`."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        converters = (parent_converters or {}) | pattern.pattern.converters
        if isinstance(pattern, URLResolver):
            yield from iter_routes(pattern.url_patterns, converters)
        else:
            values = {name: _SAMPLE_VALUES.get(type(item), "eggs") for name, item in converters.items()}
            yield pattern.name, reverse(pattern.name, kwargs=values)


def iter_api_operations():
    """Yield each API operation's name and method, and a sample path to it in the study `eggs`."""
    for path, operations in build_schema()["paths"].items():
        sample_path = re.sub(r"{\w+}", "eggs", path.replace("{job_id}", "987654"))
        for method, operation in operations.items():
            yield operation["operationId"], method.upper(), sample_path
