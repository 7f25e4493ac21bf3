from typing import Any

from django.core.management.base import CommandParser

from annotation.models import Member, Role, Study
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError
from qrelab.api.tokens import create_token


class Command(commands.Command):
    help = "Print a bearer token for the HTTP API. It is shown only once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument(
            "--role",
            choices=[name.lower() for name in Role.names],
            default="researcher",
            help="a researcher compares and reports; an admin also imports and exports (default: researcher)",
        )
        parser.add_argument("--user", metavar="USERNAME", help="its owner (default: the study's first admin)")
        parser.add_argument("--name", default="", help="what it is for, to recognise it on the API page")
        parser.add_argument("--days", type=int, metavar="N", help="until it expires (default: never)")

    def handle(
        self, *, study: str, role: str, user: str | None, name: str, days: int | None, **options: Any
    ) -> None:
        target = find_study(study)
        member = _find_owner(target, user)
        secret = create_token(target, member, Role[role.upper()], name=name, days=days)
        owner = member.user if member else "the site's operator, since the study has no admin yet"
        self.stderr.write(f"This {role} token belongs to {owner}. It will not be shown again.", str)
        self.stdout.write(secret)


def _find_owner(study: Study, username: str | None) -> Member | None:
    members = study.members.filter(user__is_active=True).order_by("pk")
    if username is None:
        return members.filter(role=Role.ADMIN).first()
    if member := members.filter(user__username=username).first():
        return member
    raise InputError(f"Study {study.slug} has no member with the username {username!r}.")
