"""The page that creates, lists and revokes API tokens."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from annotation.accounts.links import build_absolute_url
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from jobs.errors import InputError
from qrelab.api import PREFIX, tokens


class TokenForm(forms.Form):
    name = forms.CharField(max_length=tokens.MAX_NAME_LENGTH, help_text="What it is for, such as CI.")
    role = forms.TypedChoiceField(
        coerce=lambda value: Role(int(value)),
        help_text="A researcher compares and reports. An admin also imports, queues holes and exports.",
    )
    days = forms.IntegerField(
        label="Days until it expires",
        required=False,
        initial=90,
        min_value=1,
        max_value=tokens.MAX_LIFETIME_DAYS,
        help_text="Leave it empty for no expiry.",
    )

    def __init__(self, member: Member, *args: Any) -> None:
        super().__init__(*args)
        field = self.fields["role"]
        assert isinstance(field, forms.ChoiceField)
        field.choices = [(role, role.label) for role in Role if Role.RESEARCHER <= role <= member.role]


@require_role(Role.RESEARCHER)
@never_cache
def manage_tokens(request: HttpRequest, member: Member) -> HttpResponse:
    """List the member's tokens or, for an admin, the study's. On POST, create one and show its secret."""
    form, secret = TokenForm(member, request.POST or None), ""
    if form.is_valid():
        try:
            secret = tokens.create_token(member.study, member, **form.cleaned_data)
            form = TokenForm(member)
        except InputError as error:
            form.add_error(None, str(error))
    return render_study_page(
        request,
        member,
        "api/tokens.html",
        status=400 if form.errors else 200,
        form=form,
        secret=secret,
        tokens=(member.study if member.is_admin else member)
        .api_tokens.select_related("member")
        .order_by("-pk"),
        api_url=build_absolute_url(PREFIX, request),
    )


@require_role(Role.RESEARCHER)
@require_POST
def revoke_token(request: HttpRequest, member: Member, token_id: int) -> HttpResponse:
    """Delete one of the member's tokens or, for an admin, any of the study's."""
    get_object_or_404((member.study if member.is_admin else member).api_tokens, pk=token_id).delete()
    messages.success(request, "That token no longer works.")
    return redirect("api-tokens", member.study.slug)
