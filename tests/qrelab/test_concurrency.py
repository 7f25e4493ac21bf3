"""Requests and writers are serialised, and none holds its lock indefinitely."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import IntegrityError, connection, transaction

from annotation.models import Member, Study
from qrelab.wsgi import RequestLock
from tests.support.factories import make_study


def test_a_slow_request_does_not_block_the_next_one():
    request_lock, barrier = RequestLock(timeout=0.01), threading.Barrier(2)

    def handle_request(number):
        with request_lock.acquire_turn():
            return barrier.wait(timeout=30)

    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(handle_request, range(2))) == [0, 1]


def test_quick_requests_never_overlap():
    request_lock, active_requests, concurrency = RequestLock(timeout=60), [], []

    def handle_request(number):
        with request_lock.acquire_turn():
            active_requests.append(number)
            threading.Event().wait(0.001)
            concurrency.append(len(active_requests))
            active_requests.remove(number)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(handle_request, range(40)))
    assert concurrency == [1] * 40


@pytest.mark.django_db(transaction=True)
def test_the_write_lock_is_released_however_a_transaction_ends():
    study = make_study(queries=0)

    def write(number):
        if number % 4 == 0:
            with pytest.raises(IntegrityError), study.lock_for_write():
                Member.objects.create(study_id=-1)  # refused only at the commit
        elif number % 4 == 1:
            with pytest.raises(ZeroDivisionError), study.lock_for_write():
                number / 0
        elif number % 4 == 2:
            with transaction.atomic():
                connection.close()
        with study.lock_for_write():
            pass
        connection.close()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(40)))
    assert Study.objects.get().revision == study.revision + 40
