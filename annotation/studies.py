"""Finding and creating studies."""

from django.contrib.auth.models import User
from django.core.validators import slug_re
from django.db import transaction

from annotation.models import Member, Role, Study
from annotation.models.studies import StudyProtocol
from annotation.wording import DEFAULT_INSTRUCTIONS, MAX_GRADES, MIN_GRADES, default_grades
from jobs.errors import InputError

MAX_OVERLAP = 1000


def find_study(slug: str) -> Study:
    """Return the study with `slug`, or raise InputError that lists the existing ones."""
    study = Study.objects.filter(slug=slug).first()
    if study is None:
        slugs = ", ".join(Study.objects.order_by("slug").values_list("slug", flat=True)) or "none yet"
        if renamed := Study.objects.filter(former_slugs__slug=slug).first():
            raise InputError(f"Study {slug} has been renamed to {renamed.slug}.")
        raise InputError(f"There is no study named {slug!r}. Studies here: {slugs}.")
    return study


def _require_valid_slug(slug: str) -> None:
    if len(slug) > 60 or not slug_re.match(slug):
        raise InputError(f"{slug!r} cannot name a study: use up to 60 letters, digits, - and _.")


def require_free_slug(slug: str, *, renamed: Study | None = None) -> None:
    """Raise unless `slug` is valid and, ignoring case, no study other than `renamed` has it."""
    _require_valid_slug(slug)
    if Study.objects.filter(slug__iexact=slug).exclude(pk=renamed.pk if renamed else 0).exists():
        raise InputError(f"The short name “{slug}” is taken. Give another.")


def build_study(
    slug: str, *, title: str = "", grades: int = 5, overlap: int = 3, protocol: str = "two-step"
) -> Study:
    """Validate the arguments and return an unsaved study."""
    _require_valid_slug(slug)
    if not MIN_GRADES <= grades <= MAX_GRADES:
        raise InputError(f"A study has from {MIN_GRADES} to {MAX_GRADES} grades, not {grades}.")
    if not 1 <= overlap <= MAX_OVERLAP:
        raise InputError(f"Overlap is from 1 to {MAX_OVERLAP}, not {overlap}.")
    if protocol not in StudyProtocol.values:
        raise InputError(f"protocol must be {' or '.join(StudyProtocol.values)}; got {protocol!r}.")
    study = Study(slug=slug, title=title or slug, grades=default_grades(grades), overlap=overlap)
    study.protocol, study.instructions = protocol, DEFAULT_INSTRUCTIONS[protocol]
    return study


def add_admins(study: Study, creator: User | None = None) -> None:
    """Make `creator` the study's admin or, without one, every site admin."""
    for user in [creator] if creator else User.objects.filter(is_superuser=True):
        Member.objects.create(study=study, user=user, role=Role.ADMIN, name=user.username)


def create_study(
    slug: str,
    *,
    title: str = "",
    grades: int = 5,
    overlap: int = 3,
    protocol: str = "two-step",
    creator: User | None = None,
) -> Study:
    """Save and return a new study with its admins."""
    study = build_study(slug, title=title, grades=grades, overlap=overlap, protocol=protocol)
    with transaction.atomic():
        study.save()
        add_admins(study, creator)
    return study


def require_unarchived(study: Study) -> None:
    """Raise InputError if `study` is archived."""
    if study.archived_at:
        raise InputError(f"Study {study.slug} is archived. Unarchive it before changing its data or state.")


def can_create_studies(user: User) -> bool:
    """Return whether `user` is an admin of the site or of any study."""
    return user.is_superuser or user.memberships.filter(role=Role.ADMIN).exists()


def find_or_draft_study(
    slug: str,
    *,
    title: str = "",
    grades: int | None = None,
    overlap: int | None = None,
    protocol: str | None = None,
) -> Study:
    """The study of that name, or else an unsaved one, which only a successful import creates."""
    study = Study.objects.filter(slug=slug).first()
    if study is None:
        given = {
            name: value for name, value in [("grades", grades), ("overlap", overlap)] if value is not None
        }
        return build_study(slug, title=title, protocol=protocol or StudyProtocol.TWO_STEP, **given)
    if grades not in (None, len(study.grades)):
        raise InputError(f"Study {slug} has {len(study.grades)} grades, not {grades}.")
    if protocol not in (None, study.protocol):
        raise InputError(f"Study {slug} is {study.protocol}, not {protocol}. Change it in its settings.")
    if overlap not in (None, study.overlap):
        raise InputError(
            f"Study {slug} has overlap {study.overlap}, not {overlap}. Change it in its settings."
        )
    return study
