"""kombu's filesystem transport, made to skip a message file that is still being written."""

from json import JSONDecodeError
from queue import Empty
from typing import Any

from kombu.transport import filesystem


class Channel(filesystem.Channel):
    def _get(self, queue: str, timeout: float | None = None) -> Any:
        """A file that is taken before it is written would end the worker. The sweep finds that work."""
        try:
            return super()._get(queue)
        except JSONDecodeError:
            raise Empty from None


class Transport(filesystem.Transport):
    Channel = Channel
