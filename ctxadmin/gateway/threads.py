"""Runs database work away from the event loop, which must never wait."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.db import close_old_connections

P = ParamSpec("P")
T = TypeVar("T")

_pool = ThreadPoolExecutor(settings.WEB_THREADS, thread_name_prefix="gateway")


async def run(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """If the caller stops waiting, a function that has begun still runs to its end."""

    def work() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(_pool, work)
