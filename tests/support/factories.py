"""Small studies, made directly in the database."""

from itertools import count

from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from annotation.judging import slots
from annotation.models import (
    Batch,
    Benefit,
    Document,
    HitKind,
    HitStatus,
    Judgment,
    Member,
    Pair,
    Query,
    Reason,
    Role,
)
from annotation.studies import create_study
from annotation.text import tokens

_serial = count(1)


def make_study(slug="eggs", *, queries=2, results=3, overlap=2, grades=5, protocol="two-step", **fields):
    study = create_study(slug, grades=grades, overlap=overlap, protocol=protocol)
    for name, value in fields.items():
        setattr(study, name, value)
    study.save()
    for query_number in range(1, queries + 1):
        for rank in range(1, results + 1):
            add_pair(study, f"q{query_number}", f"d{query_number}-{rank}", rank=rank)
    return study


def add_pair(study, query_id, doc_id, *, query="boil an egg", body=None, snapshot="", url=None, **fields):
    batch, _ = Batch.objects.get_or_create(study=study, source="test", published=True)
    if body is None:
        body = f"Page {doc_id} explains it. Lower the egg into water and boil for seven minutes."
    body = tokens.normalise_text(body)
    url = f"https://example.org/{doc_id}" if url is None else url
    stored_query, _ = Query.stored.get_or_create(
        study=study, key=query_id, defaults={"batch": batch, "text": query}
    )
    content = {
        "batch": batch,
        "url": url,
        "body": body,
        "digest": tokens.compute_body_digest(body),
        "snapshot": snapshot,
    }
    document, _ = Document.stored.get_or_create(study=study, key=doc_id, defaults=content)
    fields = {"title": f"Title of {doc_id}", "snippet": f"What {doc_id} says of an egg."} | fields
    pair = Pair.stored.create(study=study, batch=batch, query=stored_query, document=document, **fields)
    slots.recount_slots(study, [pair.pk])
    pair.refresh_from_db()
    return pair


def add_member(study, role=Role.ASSESSOR, **fields):
    """Create a member who has an account and has consented."""
    user = User.objects.create_user(f"user{next(_serial)}")
    fields = {"name": user.username, "consent_version": study.consent_version} | fields
    return Member.objects.create(study=study, user=user, role=role, **fields)


def add_judgment(member, pair, uts, utsb, **fields):
    """Create a finished judgment. Its benefit and evidence default to ones that suit the labels."""
    if member.study.is_one_step:
        fields = {"benefit": "", "reason": "", "locked_at": None} | fields
    fields.setdefault("benefit", Benefit.REVISED if uts != utsb else Benefit.NOT_NEEDED)
    if fields["benefit"] != Benefit.NOT_NEEDED and "highlights" not in fields:
        fields.setdefault("reason", Reason.OTHER)
    fields.setdefault(
        "holds_slot", fields.get("kind", HitKind.STUDY) == HitKind.STUDY and not fields.get("late")
    )
    now = timezone.now()
    fields = {"status": HitStatus.FINISHED, "started_at": now, "locked_at": now, "finished_at": now} | fields
    judgment = Judgment.stored.create(
        study=member.study, member=member, pair=pair, uts_label=uts, utsb_label=utsb, **fields
    )
    slots.recount_slots(member.study, [pair.pk])
    return judgment


def create_client(member, **options):
    client = Client(**options)
    client.force_login(member.user, backend=settings.AUTHENTICATION_BACKENDS[-1])
    return client
