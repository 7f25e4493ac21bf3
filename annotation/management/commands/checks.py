from typing import Any

from django.core.management.base import CommandParser

from annotation.gold import questions
from annotation.gold.grades import KINDS, parse_grades
from annotation.models import Pair, Study
from annotation.studies import find_study
from annotation.text.tokens import normalise_text
from jobs import commands
from jobs.errors import InputError


class Command(commands.Command):
    help = "List, create, change or remove gold questions: practice, qualification or gold."
    has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        action, ids = parser.add_mutually_exclusive_group(), ("QUERY_ID", "DOC_ID")
        action.add_argument("--pick", type=int, metavar="N", help="make N from pairs whose assessors agreed")
        action.add_argument("--pair", nargs=2, metavar=ids, help="create or change this pair's question")
        action.add_argument("--remove", nargs=2, metavar=ids, help="remove this pair's question")
        parser.add_argument("--kind", choices=[kind.value for kind in KINDS], help="default: gold")
        parser.add_argument("--exact", action="store_true", help="with --pick, accept only the agreed grade")
        parser.add_argument("--accept", metavar="GRADES", help="for the page, as in 3,4 (default: label)")
        parser.add_argument("--accept-uts", metavar="GRADES", help="for the snippet (default: any)")
        parser.add_argument("--feedback", help="shown after a practice answer")

    def handle(self, *, pick: int | None, exact: bool, **options: Any) -> None:
        study = find_study(options["study"])
        fields = _parse_fields(study, options)
        if fields.keys() - {"kind"} and not options["pair"]:
            raise InputError("--accept, --accept-uts and --feedback go with --pair.")
        if pick is not None:
            questions.pick_questions(study, pick, kind=fields.get("kind", "gold"), exact=exact)
        elif ids := options["pair"] or options["remove"]:
            try:
                _apply_change(
                    _find_pair(study, *map(normalise_text, ids)), None if options["remove"] else fields
                )
            except InputError as error:
                raise InputError(f"{' / '.join(ids)}: {error}") from None
        rows = questions.describe_questions(study, questions.select_questions(study))
        line = "{kind:<13}  {query_id} / {doc_id}  accepts {utsb_names}  ({right} of {answers} correct)"
        text = "\n".join(map(line.format_map, rows))
        self.print_result(rows, text or f"Study {study.slug} has no gold questions.")


def _parse_fields(study: Study, options: dict[str, Any]) -> dict[str, Any]:
    fields = {key: normalise_text(options[key]) for key in ("kind", "feedback") if options[key] is not None}
    return fields | {
        name: parse_grades(options[option], study, f"--{option.replace('_', '-')}")
        for name, option in [("utsb_accepted", "accept"), ("uts_accepted", "accept_uts")]
        if options[option] is not None
    }


def _find_pair(study: Study, query_id: str, doc_id: str) -> Pair:
    if pair := study.pairs.filter(query__key=query_id, document__key=doc_id).first():
        return pair
    raise InputError(f"study {study.slug} has no such pair.")


def _apply_change(pair: Pair, fields: dict[str, Any] | None) -> None:
    if fields is not None:
        questions.save_question(pair, **fields)
    elif not questions.remove_question(pair.study, pair.pk):
        raise InputError("the pair has no gold question.")
