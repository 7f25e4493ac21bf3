from django.core.management.base import CommandParser

from annotation.interchange.commands import ToolImportCommand


class Command(ToolImportCommand):
    help = "Import Quepid's ratings, judgements or book."
    importer = "annotation.interchange.importing.import_quepid_file"
    option_names = (*ToolImportCommand.option_names, "model_judge", "field")

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--model-judge", action="append", default=[], metavar="NAME", help="an AI judge; may be repeated"
        )
        parser.add_argument(
            "--field",
            action="append",
            default=[],
            metavar="NAME=SOURCE",
            help="show a book's document field SOURCE as NAME (default: all fields); may be repeated",
        )
