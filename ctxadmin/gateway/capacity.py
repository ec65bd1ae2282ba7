"""How full the spool is. A thread measures it each second, and the relay adds what it has written since."""

import logging
import threading
import time

from django.conf import settings

from ctxadmin.gateway import spool

logger = logging.getLogger(__name__)

MEASURE_SECONDS = 1
SHARE_FOR_TEXT = 0.8  # The rest is kept for calls without their requests, which are far smaller.


class Capacity:
    def __init__(self) -> None:
        self.contents = spool.Contents()
        self.is_writable = True
        self._gauge = spool.Gauge()
        self._written = self._written_when_measured = 0

    @property
    def is_full(self) -> bool:
        return self._size + spool.BLOCK_BYTES > settings.GATEWAY_SPOOL_BYTES

    def has_room_for_text(self, size: int) -> bool:
        return bool(self._size + size <= SHARE_FOR_TEXT * settings.GATEWAY_SPOOL_BYTES)

    def add(self, size: int) -> None:
        self._written += size

    def measure(self) -> None:
        written = self._written
        try:
            spool.create()
            self.contents, self._written_when_measured = self._gauge.measure(), written
            spool.check_writable()
        except OSError as error:
            if self.is_writable:
                logger.error("The gateway's spool cannot be written: %s", error)
            self.is_writable = False
        else:
            self.is_writable = True

    def start(self) -> None:
        def work() -> None:
            while True:
                time.sleep(MEASURE_SECONDS)
                self.measure()

        self.measure()
        threading.Thread(target=work, name="spool", daemon=True).start()

    @property
    def _size(self) -> int:
        return self.contents.size + self._written - self._written_when_measured


capacity = Capacity()
