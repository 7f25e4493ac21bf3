from typing import Any

from django.core.management.base import CommandParser

from annotation.accounts.links import build_absolute_url
from annotation.members import invitations
from annotation.models import Role, StudyState
from annotation.studies import find_study
from jobs import commands


class Command(commands.Command):
    help = "Print the link by which assessors join a study."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study")
        parser.add_argument(
            "--role",
            choices=[name.lower() for name in Role.names],
            default="assessor",
            help=f"a link for staff admits one person, within {invitations.STAFF_LINK_DAYS} days",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        study, role = find_study(options["study"]), Role[options["role"].upper()]
        if role == Role.ASSESSOR:
            invitation = invitations.get_or_create_assessor_invitation(study)
        else:
            invitation = invitations.create_invitation(study, role)
        if study.state != StudyState.OPEN:
            self.stderr.write(f"{study.slug} is {study.state}: no one can judge until an admin opens it.")
        self.stdout.write(build_absolute_url(invitation.path))
