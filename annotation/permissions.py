"""Role-based access to a study's pages."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, Concatenate

from django.core.exceptions import PermissionDenied
from django.db import connection
from django.db.models import Manager, Model, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render

from annotation.models import Member, Role, Study
from jobs.models import SITE_OWNER, Job

StudyView = Callable[Concatenate[HttpRequest, Member, ...], HttpResponseBase]

_STUDY_BY_SLUG = """id = COALESCE(
    (SELECT id FROM annotation_study WHERE slug = %s),
    (SELECT study_id FROM annotation_formerslug WHERE slug = %s))"""


def require_role(role: Role) -> Callable[[StudyView], Callable[..., HttpResponseBase]]:
    """Decorate a view to take the user's `Member` instead of `slug`. Non-members get 404, lower roles 403."""

    def decorator(view: StudyView) -> Callable[..., HttpResponseBase]:
        @wraps(view)
        def wrapper(request: HttpRequest, slug: str, **arguments: Any) -> HttpResponseBase:
            member = _get_membership(slug, request.user.pk)
            if member.role < role:
                raise PermissionDenied
            return view(request, member, **arguments)

        wrapper.role = role  # type: ignore[attr-defined]
        return wrapper

    return decorator


def _get_membership(slug: str, user_id: int | None) -> Member:
    study = _load_row(Study, _STUDY_BY_SLUG, [slug, slug])
    member = _load_row(Member, "study_id = %s AND user_id = %s", [study.pk, user_id])
    member.study = study
    return member


def _load_row[Row: Model](model: type[Row], condition: str, parameters: list[Any]) -> Row:
    """Return the row that meets the SQL `condition`, or raise Http404.

    This runs on every request, and even `raw()` takes longer to find the columns' converters than to query.
    """
    statement, converters = _compile_select(model)
    with connection.cursor() as cursor:
        cursor.execute(f"{statement} WHERE {condition}", parameters)
        values = [*(cursor.fetchone() or ())]
    if not values:
        raise Http404
    for index, (functions, column) in converters.items():
        for convert in functions:
            values[index] = convert(values[index], column, connection)
    return model.from_db(connection.alias, [field.attname for field in model._meta.concrete_fields], values)


@cache
def _compile_select(model: type[Model]) -> tuple[str, dict[int, Any]]:
    """Return the statement that selects every column of `model`, and its converters by column index."""
    compiler = model._base_manager.order_by().query.get_compiler(connection.alias)
    statement, _ = compiler.as_sql()
    return statement, compiler.get_converters([column for column, _, _ in compiler.select])


def filter_visible[Row: Model](rows: Manager[Row], member: Member) -> QuerySet[Row]:
    """Select the study's rows and, for a site admin, the rows without a study, which have no other page."""
    in_study = Q(study=member.study)
    return rows.filter(in_study | Q(study=None) if _is_site_admin(member) else in_study)


def select_visible_jobs(member: Member) -> QuerySet[Job]:
    """Select the study's jobs and, for a site admin, the site's."""
    return Job.objects.filter(owner__in=[member.study.owner_key, *[SITE_OWNER] * _is_site_admin(member)])


def _is_site_admin(member: Member) -> bool:
    return bool(member.user and member.user.is_superuser)


def render_study_page(
    request: HttpRequest, member: Member, template: str, /, *, status: int = 200, **context: Any
) -> HttpResponse:
    """Render a template that extends study.html."""
    simulated = member.study.members.filter(simulated=True).exists()
    context |= {"member": member, "study": member.study, "simulated": simulated}
    return render(request, template, context, status=status)
