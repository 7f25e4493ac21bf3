"""The one-time link that creates a new site's first admin."""

from django.contrib.auth.models import User
from django.urls import reverse
from django.utils.crypto import salted_hmac

from annotation.models import Member, Role, Study

_SALT = "annotation.accounts.first_admin"  # changing it invalidates a link that was already printed


def get_setup_path() -> str | None:
    """Return the link's path, or None once the site has an admin."""
    if User.objects.filter(is_superuser=True).exists():
        return None
    return reverse("first-admin", args=[salted_hmac(_SALT, "", algorithm="sha256").hexdigest()[:32]])


def claim_orphaned_studies(user: User) -> None:
    """Make the site admin `user` the admin of each study without one, such as those created by a command."""
    for study in Study.objects.exclude(members__role=Role.ADMIN):
        if assessor := study.members.filter(user=user, role=Role.ASSESSOR).first():
            assessor.role_changes.create(was_staff=False)
        Member.objects.update_or_create(
            study=study, user=user, defaults={"role": Role.ADMIN, "name": user.username}
        )
