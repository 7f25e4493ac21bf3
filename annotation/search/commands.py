"""What the commands that import results of search engines share."""

from typing import Any

from django.core.management.base import CommandParser
from django.forms import Form

from annotation.models import Study, StudyProtocol
from annotation.studies import find_or_draft_study
from jobs.errors import InputError


def add_engine_run_options(parser: CommandParser) -> None:
    """Add the options that name a run of OpenSearch, Elasticsearch or Solr, and map its fields."""
    parser.add_argument("--name", default="", metavar="RUN", help="the configuration whose dated run this is")
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME=SOURCE",
        help="show the documents' field SOURCE as NAME, such as title=name or price; may be repeated",
    )


def find_or_draft_one_step_study(slug: str, options: dict[str, Any]) -> Study:
    """Return the study `slug`, whatever its protocol, or else an unsaved one-step study."""
    protocol = None if Study.objects.filter(slug=slug).exists() else StudyProtocol.ONE_STEP
    return find_or_draft_study(slug, grades=options["grades"], overlap=options["overlap"], protocol=protocol)


def get_valid_options(form: Form, **flags: str) -> dict[str, Any]:
    """Return the form's cleaned data, or raise InputError. `flags` names a field's flag where it differs."""
    for name, errors in form.errors.items():
        raise InputError(f"--{flags.get(name, name)}: {errors[0]}")
    return form.cleaned_data
