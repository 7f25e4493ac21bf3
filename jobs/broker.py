"""The Celery app. Its one task carries a job's id; a sweep of the job table recovers lost messages."""

import sqlite3
from contextlib import closing

from celery import Celery
from django.conf import settings
from filelock import FileLock
lazy from kombu.transport.sqlalchemy import Transport

from jobs.models import Job, Queue

TASK_NAME = "jobs.attend"  # stored in queued messages
_TIMEOUT_SECONDS = 1.0  # the longest that the broker may block a request


def _connect_embedded() -> sqlite3.Connection:
    connection = sqlite3.connect(settings.BROKER_FILE, timeout=_TIMEOUT_SECONDS, check_same_thread=False)
    connection.execute("PRAGMA synchronous=NORMAL")
    return connection


app = Celery("qrelab", fixups=[], set_as_current=False)
app.conf.update(
    task_ignore_result=True,
    task_publish_retry=False,
    broker_pool_limit=None,  # the broker may have closed a pooled connection
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=1,
)
if settings.CELERY_BROKER_URL:
    app.conf.broker_url = settings.CELERY_BROKER_URL
    timeout_options = ["socket_connect_timeout", "socket_timeout"]
    app.conf.broker_transport_options = dict.fromkeys(timeout_options, _TIMEOUT_SECONDS)
else:
    Transport.polling_interval = 0.2
    # The file is opened by `_connect_embedded`, since not every path can be written in a URL.
    app.conf.broker_url = "sqla+sqlite:///embedded"
    app.conf.broker_transport_options = {"creator": _connect_embedded}


def send_job(job: Job) -> None:
    """Publish the job's id on its queue, without retrying."""
    with app.connection_for_write() as connection:
        connection.transport_options = connection.transport_options | {"max_retries": 0}
        app.send_task(TASK_NAME, [job.pk], queue=job.queue, connection=connection, ignore_result=True)


def create_queues() -> None:
    """Create the embedded broker's tables and queues under a lock, since workers would race to do so."""
    if settings.CELERY_BROKER_URL:
        return
    with FileLock(f"{settings.BROKER_FILE}.lock"), app.connection_for_write() as connection:
        with closing(_connect_embedded()) as database:
            database.execute("PRAGMA journal_mode=WAL")
        for name in Queue.values:
            connection.default_channel.queue_declare(name)


def delete_delivered_messages() -> None:
    """Delete delivered messages from the embedded broker, which otherwise retains them."""
    if not settings.CELERY_BROKER_URL:
        with closing(_connect_embedded()) as database, database:
            database.execute("DELETE FROM kombu_message WHERE NOT visible")
