from datetime import timedelta

from django.contrib.sessions.models import Session
from django.urls import reverse
from django.utils import timezone

from qrelab.auth import SessionStore
from tests.support.factories import add_member, create_client


def is_signed_in(client):
    return client.get(reverse("account")).status_code == 200


def test_an_expired_session_is_signed_out(study):
    client = create_client(add_member(study))
    Session.objects.update(expire_date=timezone.now() + timedelta(minutes=5))
    assert is_signed_in(client)
    Session.objects.update(expire_date=timezone.now() - timedelta(seconds=1))
    assert not is_signed_in(client)


def test_a_disabled_account_is_signed_out(study):
    member = add_member(study)
    client = create_client(member)
    member.user.is_active = False
    member.user.save()
    assert not is_signed_in(client)


def test_a_session_key_that_the_site_never_issued_is_not_adopted(db):
    session = SessionStore("chosenbythevisitor")
    session["a"] = 1
    session.save()
    assert Session.objects.get().session_key != "chosenbythevisitor"
