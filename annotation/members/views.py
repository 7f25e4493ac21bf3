"""The admin's pages of the Members tab: members, invite links and Prolific settings."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.cache import never_cache

from annotation.accounts.links import build_absolute_url
from annotation.judging import rounds
from annotation.members import roles
from annotation.members.account_recovery import build_recovery_path
from annotation.members.compaction import is_compaction_pending
from annotation.members.erasure import erase_member
from annotation.members.forms import InvitationForm, ProlificForm
from annotation.members.invitations import create_invitation
from annotation.members.prolific import URL_PARAMETERS, record_submission_status
from annotation.models import Judgment, Member, Prolific, Role, SubmissionStatus
from annotation.permissions import render_study_page, require_role
from jobs.errors import InputError

_PAGE_SIZE = 50
_COMPACTION_WARNING = (
    "The database was busy or the disk too full to rewrite its file, which still holds their deleted data. "
    "The server retries every hour."
)


@require_role(Role.ADMIN)
def list_members(request: HttpRequest, member: Member) -> HttpResponse:
    """List the members whose name or pseudonym contains the parameter `q`."""
    search_text = request.GET.get("q", "").replace("\0", "").strip()
    matches = member.study.members.filter(
        Q(name__icontains=search_text) | Q(pseudonym__icontains=search_text)
    )
    page = Paginator(matches.order_by("-role", "-pk"), _PAGE_SIZE).get_page(request.GET.get("page"))
    judgments = Judgment.objects.valid().filter(member__in=list(page))
    counts = dict(judgments.values_list("member").annotate(Count("pk")))
    rows = [(listed, counts.get(listed.pk, 0)) for listed in page]
    return render_study_page(request, member, "members/list.html", page=page, rows=rows)


@require_role(Role.ADMIN)
@never_cache
def show_member(request: HttpRequest, member: Member, member_id: int) -> HttpResponse:
    """Show the member `member_id`, and on POST apply an action to them."""
    target = get_object_or_404(member.study.members, pk=member_id)
    if request.method == "POST":
        try:
            return _apply_action(request, member, target)
        except InputError as error:
            messages.error(request, str(error))
            return redirect(request.path)
    recovery_path, results = build_recovery_path(target), rounds.score_qualification(target)
    context: dict[str, Any] = {
        "target": target,
        "judgment_count": target.judgments.valid().count(),
        "answer_count": len(results),
        "correct_count": sum(results),
        "roles": Role.choices,
        "invitation_count": roles.select_known_invitations(target).count(),
        "link": recovery_path and build_absolute_url(recovery_path, request),
    }
    return render_study_page(request, member, "members/detail.html", **context)


def _apply_action(request: HttpRequest, admin: Member, target: Member) -> HttpResponse:
    fields, pseudonym = request.POST.dict(), target.pseudonym
    match fields:
        case {"role": "1" | "2" | "3" as role}:
            roles.set_role(target, Role(int(role)))
            messages.success(request, f"Their role is now {target.get_role_display().lower()}.")
        case {"returned": str(pk)} | {"approved": str(pk)} if pk.isdecimal():
            status = SubmissionStatus.RETURNED if "returned" in fields else SubmissionStatus.APPROVED
            record_submission_status(get_object_or_404(target.submissions, pk=int(pk)), status)
            effect = "holds no pair" if "returned" in fields else "its reward counts"
            messages.success(request, f"The submission is marked as {status.lower()}, and {effect}.")
        case {"qualification": "admit"}:
            rounds.set_qualified(target, qualified=True)
            messages.success(request, "They are admitted. Ask them to open the study again.")
        case {"qualification": "retake"}:
            rounds.reset_qualification(target)
            messages.success(request, "They can take the round again. Ask them to open the study.")
        case {"remove": _}:
            with target.study.lock_for_write(changes_results=False):
                replaced_count = 0 if "keep_links" in fields else roles.replace_known_invitations(target)
                roles.remove_member(target)
            messages.success(request, f"{pseudonym} can no longer open this study. Their labels stay.")
            if replaced_count:
                links = f"{replaced_count} invite link{pluralize(replaced_count, ' was,s were')}"
                messages.info(request, f"{links} replaced. Send the new URL to anyone who has yet to join.")
        case {"erase": "all" | "identity" as scope}:
            if request.POST.get("confirm", "").strip() != pseudonym:
                raise InputError(f"Nothing was erased. To confirm, type their pseudonym: {pseudonym}")
            erase_member(target, keep_labels=scope == "identity")
            messages.success(request, f"{pseudonym} has been erased.")
            if is_compaction_pending():
                messages.warning(request, _COMPACTION_WARNING)
        case _:
            return HttpResponseBadRequest()
    if not admin.study.members.filter(user=admin.user_id, role=Role.ADMIN).exists():
        return redirect("home")
    return redirect("people", admin.study.slug) if "erase" in fields else redirect(request.path)


@require_role(Role.ADMIN)
@never_cache
def manage_invitations(request: HttpRequest, member: Member) -> HttpResponse:
    """List the invite links, and on POST create or revoke one."""
    study = member.study
    if (pk := request.POST.get("revoke", "")).isdecimal():
        study.invitations.filter(pk=int(pk)).delete()
        messages.success(request, "That link no longer works. Those who joined by it stay.")
        return redirect(request.path)
    form = InvitationForm(request.POST or None)
    if form.is_valid():
        create_invitation(study, Role(form.cleaned_data["role"]), note=form.cleaned_data["note"])
        return redirect(request.path)
    invitations = study.invitations.unexpired().order_by("-pk")
    links = [(invitation, build_absolute_url(invitation.path, request)) for invitation in invitations]
    return render_study_page(request, member, "members/invitations.html", form=form, links=links)


@require_role(Role.ADMIN)
@never_cache
def edit_prolific_settings(request: HttpRequest, member: Member) -> HttpResponse:
    """Edit the Prolific settings, and show the study and webhook URLs once they are saved."""
    stored = Prolific.objects.filter(study=member.study).first()
    form = ProlificForm(request.POST or None, instance=stored or Prolific(study=member.study))
    if form.is_valid():
        form.save()
        messages.success(request, "The Prolific settings are saved.")
        return redirect(request.path)
    urls: dict[str, Any] = {}
    if stored:
        placeholders = "&".join(name + "={{%" + name + "%}}" for name in URL_PARAMETERS)
        urls["study_url"] = f"{build_absolute_url(stored.path, request)}?{placeholders}"
        urls["webhook_url"] = build_absolute_url(reverse("prolific-webhook", args=[stored.token]), request)
    return render_study_page(request, member, "members/prolific.html", form=form, **urls)
