"""Changing a member's role, and removing a member. A study always keeps an admin."""

from django.db.models import QuerySet

from annotation.accounts.guests import delete_if_unused, is_guest
from annotation.judging import slots
from annotation.models import Invitation, Judgment, Member, Role
from annotation.models.recruiting import new_token
from jobs.errors import InputError


def require_another_admin(member: Member) -> None:
    """Raise InputError if `member` is the study's only admin."""
    if member.is_admin and not member.study.members.filter(role=Role.ADMIN).exclude(pk=member.pk).exists():
        raise InputError("A study needs an admin. Make another member an admin first.")


def set_role(member: Member, role: Role) -> None:
    """Change the member's role, and record a move between assessor and staff for the payment sheet.

    A demotion revokes their API tokens.
    """
    study = member.study
    with study.lock_for_write(changes_results=False):
        member.refresh_from_db(fields=["role", "user"])
        if role > Role.ASSESSOR and (member.user is None or is_guest(member.user)):
            raise InputError("Staff need a password. Ask them to choose one on their Account page first.")
        if member.is_admin and role < Role.ADMIN:
            require_another_admin(member)
            # They have seen these links, and could use one to rejoin.
            study.invitations.filter(role__gt=Role.ASSESSOR).delete()
        if role < member.role:
            member.api_tokens.all().delete()
        if member.is_researcher != (role > Role.ASSESSOR):
            member.role_changes.create(was_staff=member.is_researcher)
        member.role = role
        if member.is_researcher:
            member.allowance = None
        member.save(update_fields=["role", "allowance"])


def remove_member(member: Member) -> None:
    """Revoke the member's access to the study. Their labels stay and still count."""
    with member.study.lock_for_write(changes_results=False):
        set_role(member, Role.ASSESSOR)
        member.api_tokens.all().delete()
        slots.release_slots(member.study, Judgment.stored.filter(member=member))
        user, member.user = member.user, None
        member.removed_user_id = user.pk if user else member.removed_user_id
        member.save(update_fields=["user", "removed_user_id"])
        delete_if_unused(user)


def select_known_invitations(member: Member) -> QuerySet[Invitation]:
    """Select the assessors' invite links by which `member` could join again in another browser."""
    invitations = member.study.invitations.filter(role=Role.ASSESSOR)
    if member.is_admin or member.role_changes.exists():
        return invitations
    if member.invite_token:
        return invitations.filter(token=member.invite_token)
    # An assessor who joined before invite tokens were recorded may have used any link.
    return invitations.none() if member.is_researcher or member.submissions.exists() else invitations


def replace_known_invitations(member: Member) -> int:
    """Give a new token to each link of `select_known_invitations`, and return their count."""
    invitations = list(select_known_invitations(member))
    for invitation in invitations:
        invitation.token = new_token()
    return Invitation.objects.bulk_update(invitations, ["token"])
