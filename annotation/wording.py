"""The default instructions, consent text and grade scales of a new study."""

from typing import TypedDict

MIN_GRADES, MAX_GRADES = 2, 7


class Grade(TypedDict):
    name: str
    description: str
    example: str


INSTRUCTIONS = """\
You will see what someone searched for, and one result. Picture that person, and say how well the result \
would serve them.

1. **Grade the result** from its address, title and snippet alone, as you would when choosing what to \
click. Once you confirm this grade, it cannot change.
2. **Read the page, and grade again.** Changing your mind is no mistake: it is what we want to learn \
about.
3. **Say what the page did.** If your grade moved, *Revised* fills itself in. If it stayed, choose \
*Confirmed* when you needed the page to be sure, or *Not needed* when you were sure already.
4. **Show why.** After *Revised* or *Confirmed*, highlight the few passages that decided it. If nothing \
can be highlighted, such as when something is missing from the page, give a reason.

Grade how useful the result is, not whether you agree with it or how it looks. A page can repeat every \
word of the query and still be no help.

If you cannot understand the query, or the page is broken or in a language that you do not read, skip it. \
Please do not guess.
"""

ONE_STEP_INSTRUCTIONS = """\
You will see what someone searched for, and one result. Picture that person, and say how well the result \
would serve them.

**Choose a grade**, with its number key or its button, and the next result appears. After a slip, choose \
*Correct last*. If the result has a longer text, you may first highlight the passages that decided your grade.

Grade how useful the result is, not whether you agree with it or how it looks. A result can repeat every \
word of the query and still be no help.

If you cannot understand the query, or the result is broken or in a language that you do not read, skip it. \
Please do not guess.
"""
DEFAULT_INSTRUCTIONS = {"two-step": INSTRUCTIONS, "one-step": ONE_STEP_INSTRUCTIONS}  # by protocol

CONSENT = """\
This study collects judgments of search results for research.

- We store your grades, highlights and notes, and how long each step took.
- They may be published under a pseudonym. The people who run the study can see the name that you joined \
with.
- The pages come from elsewhere, and you may skip any that you would rather not read.
- You may stop at any time, and may ask the people who run the study to erase your data.
"""

_EXAMPLE_PREFIX = "For “how long to boil an egg”:"
_GRADES = {
    "Bad": ("No help: off the topic, misleading or spam.", "a page that sells egg chairs."),
    "Poor": ("Touches the topic only in passing.", "a breakfast menu that lists boiled eggs."),
    "Fair": ("On the topic, but the searcher would have to keep looking.", "an article on eggs in the diet."),
    "Useful": ("Gives a lead or a small part of the answer.", "a forum thread of conflicting guesses."),
    "Good": ("Meets part of the need, or takes some digging.", "a salad recipe with one boiling time."),
    "Excellent": ("Meets the need well, from a credible source.", "a cook's guide with times for each yolk."),
    "Perfect": (
        "Exactly what was sought: the very site, or a full answer with nothing left to ask.",
        "a tested table of times by egg size and yolk, at the top of the page.",
    ),
}
_SCALES = {
    2: ["Bad", "Good"],
    3: ["Bad", "Fair", "Good"],
    4: ["Bad", "Fair", "Good", "Excellent"],
    5: ["Bad", "Fair", "Good", "Excellent", "Perfect"],
    6: ["Bad", "Poor", "Fair", "Good", "Excellent", "Perfect"],
    7: list(_GRADES),
}


def default_grades(count: int = 5) -> list[Grade]:
    """Return the default scale of `count` grades, worst first."""
    return [
        Grade(name=name, description=_GRADES[name][0], example=f"{_EXAMPLE_PREFIX} {_GRADES[name][1]}")
        for name in _SCALES[count]
    ]
