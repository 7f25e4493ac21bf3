"""Django's session store and authentication backend, with the two queries of every request in raw SQL.

With the ORM, a HIT takes 12% more CPU time for the session query alone, and 20% more for both
(median of 200 interleaved HITs through the WSGI application, on SQLite; three runs).
"""

from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import User
from django.contrib.sessions.backends import db
from django.db import connection
from django.utils import timezone


class SessionStore(db.SessionStore):  # Django signs session data with this class's name
    def load(self) -> dict[str, Any]:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT session_data FROM django_session WHERE session_key = %s AND expire_date > %s",
                [self.session_key, connection.ops.adapt_datetimefield_value(timezone.now())],
            )
            row = cursor.fetchone()
        return self.decode(row[0]) if row else super().load()  # which discards an unknown or expired key


class Backend(ModelBackend):  # each session stores this class's dotted path
    def get_user(self, user_id: int) -> User | None:
        users = User.objects.raw("SELECT * FROM auth_user WHERE id = %s", [user_id])
        return next(filter(self.user_can_authenticate, users), None)
