"""Sign-in links. Each token is a signature of the account's state, so none is stored."""

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.http import HttpRequest
from django.urls import reverse
from django.utils.crypto import salted_hmac

from annotation.accounts.guests import is_guest, is_staff

# Changing a salt invalidates the links that users hold.
_ONE_TIME_SALT = "annotation.accounts.links"
_PERSONAL_SALT = "annotation.accounts.links.personal"


class _OneTimeTokenGenerator(PasswordResetTokenGenerator):
    key_salt = _ONE_TIME_SALT

    def _make_hash_value(self, user: User, timestamp: int) -> str:
        # Django's version drops microseconds, so a link created in the second of a sign-in could work twice.
        return f"{user.pk}:{user.password}:{user.last_login}:{timestamp}"


one_time_tokens = _OneTimeTokenGenerator()


def build_sign_in_path(user: User) -> str:
    """Return a one-time link for any account. It expires at the next sign-in, or after three days."""
    return reverse("one-time-sign-in", args=[user.pk, one_time_tokens.make_token(user)])


def build_personal_path(user: User) -> str | None:
    """Return a guest's reusable link, or None for other users. `set_unusable_password` revokes it."""
    if not is_guest(user) or is_staff(user):
        return None
    token = salted_hmac(_PERSONAL_SALT, f"{user.pk}:{user.password}", algorithm="sha256")
    return reverse("personal-sign-in", args=[user.pk, token.hexdigest()[:32]])


def build_absolute_url(path: str, request: HttpRequest | None = None) -> str:
    """Return `path` as an absolute URL that can be shared."""
    if request is not None and not settings.PUBLIC_URL:
        return request.build_absolute_uri(path)
    return f"{settings.LINK_URL}{path}"
