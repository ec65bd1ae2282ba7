"""Lets a job that is cancelled stop waiting for a slow call, so that its worker is free at once."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from django.db import InterfaceError, OperationalError, connection

from ctxkit import waiting
from ctxkit.models import Cancelled, Job

T = TypeVar("T")

CHECK_SECONDS = 2.0

_job: ContextVar[Job | None] = ContextVar("job", default=None)


@contextmanager
def running(job: Job) -> Iterator[None]:
    token = _job.set(job)
    try:
        yield
    finally:
        _job.reset(token)


def unless_cancelled(call: Callable[[], T], if_late: Callable[[T], object]) -> T:
    """The result of `call`, which must not use the database, or else `Cancelled`.

    A call that is given up may still be paid for, so it runs on, and its result goes to `if_late`.
    """
    job = _job.get()
    if job is None:
        return call()
    future: Future[T] = Future()
    threading.Thread(target=_run, args=(call, future), daemon=True).start()
    while True:
        with waiting.idle():
            if wait([future], CHECK_SECONDS).done:
                return future.result()
        with suppress(OperationalError, InterfaceError):
            if Job.objects.filter(pk=job.pk, state=Job.State.CANCELLED).exists():
                future.add_done_callback(lambda done: done.exception() or if_late(done.result()))
                raise Cancelled


def _run(call: Callable[[], T], future: "Future[T]") -> None:
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)
    finally:
        connection.close()
