from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from annotation.accounts.guests import GUEST_PREFIX
from annotation.accounts.links import build_absolute_url, build_sign_in_path
from jobs import commands
from jobs.errors import InputError


class Command(commands.Command):
    help = "Print a one-time link for someone who has lost their password or is locked out."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")

    def handle(self, *args: Any, username: str, **options: Any) -> None:
        user = User.objects.filter(username=username).first()
        if user is None:
            users = User.objects.exclude(username__startswith=GUEST_PREFIX).order_by(
                "-is_superuser", "username"
            )
            usernames = ", ".join(users.values_list("username", flat=True)[:20]) or "none yet"
            raise InputError(f"There is no account named {username!r}. Accounts here: {usernames}.")
        self.stdout.write(build_absolute_url(build_sign_in_path(user)))
