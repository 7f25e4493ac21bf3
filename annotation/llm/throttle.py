"""A limit on concurrent requests that backs off when the server answers 429."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

FIRST_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 60.0


class Throttle:
    """Each 429 pauses all requests and halves the limit. Successes raise it again, up to `concurrency`."""

    def __init__(self, concurrency: int) -> None:
        self._max_limit = self._limit = float(concurrency)
        self._active_count = 0
        self._slot_freed = asyncio.Event()
        self._queue_lock = asyncio.Lock()  # admits requests in order of arrival
        self._delay = FIRST_DELAY_SECONDS
        self._resume_time = 0.0
        self._throttled_since: float | None = None

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[None]:
        """Wait until a request may be sent."""
        async with self._queue_lock:
            while self.is_paused or self._active_count >= int(self._limit):
                if self.is_paused:
                    await asyncio.sleep(self._resume_time - time.monotonic())
                else:
                    self._slot_freed.clear()
                    await self._slot_freed.wait()
            self._active_count += 1
        try:
            yield
        finally:
            self._active_count -= 1
            self._slot_freed.set()

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self._resume_time

    def record_success(self) -> None:
        """Reset the delay, and raise the limit by one for each full round of requests."""
        self._limit = min(self._max_limit, self._limit + 1 / self._limit)
        self._delay, self._throttled_since = FIRST_DELAY_SECONDS, None

    def record_rejection(self, retry_after: float | None) -> float:
        """Pause, and return the seconds from the first 429 since the last success to the end of the pause."""
        now = time.monotonic()
        delay = max(retry_after or 0, self._delay)
        if not self.is_paused:  # the rejections of one burst count once
            self._limit = max(1, self._limit / 2)
            self._delay = min(MAX_DELAY_SECONDS, self._delay * 2)
        elif retry_after is None:
            delay = 0
        self._resume_time = max(self._resume_time, now + delay)
        self._throttled_since = self._throttled_since or now
        return self._resume_time - self._throttled_since
