"""Runs database work away from the event loop, which must never wait."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.conf import settings
from django.db import close_old_connections

T = TypeVar("T")


class Pool:
    """Each kind of work has its own, so that slow policies cannot keep budgets or keys from being checked."""

    def __init__(self, name: str, size: int = 1) -> None:
        self._executor = ThreadPoolExecutor(size, thread_name_prefix=name)

    async def run(self, function: Callable[[], T]) -> T:
        """If the caller stops waiting, a function that has begun still runs to its end."""

        def work() -> T:
            try:
                return function()
            finally:
                close_old_connections()

        return await asyncio.get_running_loop().run_in_executor(self._executor, work)


budgets, keys, policies = Pool("budgets"), Pool("keys"), Pool("policies", settings.WEB_THREADS)
