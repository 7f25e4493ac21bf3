"""The messages that are shown before and after the practice and qualification rounds."""

from typing import NamedTuple

from annotation.judging import rounds
from annotation.judging.counts import HitCounts
from annotation.models import HitKind, Member


class Announcement(NamedTuple):
    heading: str
    text: str
    is_success: bool = False


def get_announcement(member: Member, counts: HitCounts, next_kind: str | None) -> Announcement | None:
    """Return the announcement due before a HIT of `next_kind`, which is None when there is no HIT."""
    if next_kind == HitKind.PRACTICE:
        return None if counts.last_kind == HitKind.PRACTICE else _announce_practice(member, counts)
    if next_kind == HitKind.QUALIFICATION:
        if counts.last_kind == HitKind.QUALIFICATION:
            return None
        heading = "Practice is over" if counts.last_kind == HitKind.PRACTICE else "Before you go on"
        return Announcement(heading, f"Now comes {_describe_qualification(member, counts)}")
    if counts.remaining.total() or member.excluded or member.qualified is False:
        return None
    next_step = "Your work on the study starts with this result." if next_kind else ""
    if counts.last_kind == HitKind.PRACTICE:
        return Announcement("Practice is over", next_step, is_success=True)
    if counts.last_kind == HitKind.QUALIFICATION and member.qualified:
        scores = rounds.score_qualification(member)
        if sum(scores) < count_required_answers(len(scores), member.study.pass_mark):
            return Announcement("You have been admitted to the study", next_step, is_success=True)
        return Announcement("You passed the qualification round", next_step, is_success=True)
    return None


def count_required_answers(item_count: int, pass_mark: float) -> int:
    """Return the fewest correct answers that pass, compared as in `rounds.get_next_round_item`."""
    return next((count for count in range(item_count) if count / item_count >= pass_mark), item_count)


def _announce_practice(member: Member, counts: HitCounts) -> Announcement:
    item_count = counts.remaining[HitKind.PRACTICE]
    verb = "is" if item_count == 1 else "are"
    text = (
        f"There {verb} {_format_results(item_count)} for practice, which cannot count "
        "against you. You see the accepted grades after each answer."
    )
    if counts.remaining[HitKind.QUALIFICATION]:
        text += f" Then comes {_describe_qualification(member, counts)}"
    return Announcement("Practice comes first", text)


def _describe_qualification(member: Member, counts: HitCounts) -> str:
    item_count = counts.get_round_size(HitKind.QUALIFICATION)
    required_count = count_required_answers(item_count, member.study.pass_mark)
    description = f"a qualification round of {_format_results(item_count)}, without feedback."
    if required_count == 0:
        return f"{description} Any score passes."
    return (
        f"{description} You need {required_count} right to pass, and a skip counts as wrong. "
        "If you do not pass, you get no more results to judge."
    )


def _format_results(result_count: int) -> str:
    return f"{result_count} result{'s' * (result_count != 1)}"
