import errno

import pytest
from django.db import OperationalError

from annotation.models import Role
from qrelab import home
from qrelab.server.middleware import OutageMiddleware
from tests.support.factories import add_member, create_client


def test_the_reserve_is_released_only_when_the_disk_is_full(rf, settings, tmp_path, monkeypatch):
    settings.HOME = tmp_path
    reserve, outage = tmp_path / "reserve", OutageMiddleware(lambda request: None)
    home.create_disk_reserve()
    assert outage.process_exception(rf.post("/"), OperationalError("database is locked")).status_code == 503
    assert reserve.stat().st_size == home.RESERVE_BYTES

    monkeypatch.setattr(home, "get_free_bytes", lambda: 0)
    assert outage.process_exception(rf.post("/"), ValueError()) is None
    assert outage.process_exception(rf.post("/"), OSError(errno.ENOSPC, "No space")).status_code == 503
    home.create_disk_reserve()
    assert not reserve.exists()


@pytest.mark.parametrize(
    ("role", "size", "refused"),
    [
        (None, 10**7, True),
        (Role.ASSESSOR, 10**7, True),
        (Role.ADMIN, 10**7, False),
        (Role.ADMIN, 10**10, True),
    ],
)
def test_a_large_request_is_rejected_unread_unless_it_is_from_staff(study, client, role, size, refused):
    sender = create_client(add_member(study, role)) if role else client
    response = sender.generic("POST", "/health/", CONTENT_LENGTH=str(size))
    assert response.status_code == (413 if refused else 200)
