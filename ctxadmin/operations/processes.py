"""What each of `serve`'s processes runs. On macOS a child imports this before Django is set up."""

import os
import warnings
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from celery.exceptions import SecurityWarning
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from granian.constants import Interfaces
from granian.log import LogLevels
from granian.server import Server

from ctxadmin.celery import app
from ctxadmin.operations.supervisor import GRACE_SECONDS, stop_with_parent


def web(host: str, port: int) -> None:
    server = Server(
        "ctxadmin",
        address=host,
        port=port,
        interface=Interfaces.WSGI,
        workers=settings.WEB_PROCESSES,
        blocking_threads=settings.WEB_THREADS,
        websockets=False,
        respawn_failed_workers=True,
        respawn_interval=0,
        workers_kill_timeout=GRACE_SECONDS - 1,
        log_level=LogLevels.error,
    )
    server.serve(target_loader=_application, wrap_loader=False)


def _application() -> WSGIApplication:
    stop_with_parent()
    application = get_wsgi_application()
    from ctxadmin.operations.warming import warm_up  # It needs Django set up.

    warm_up()
    return _with_room_for_frames(application)


def _with_room_for_frames(application: WSGIApplication) -> WSGIApplication:
    """CPython keeps frames in 16 kB chunks, and maps and unmaps one each time that a call crosses their edge.

    A loop in a nested template does that hundreds of times a page, for a fifth of its time. One outsize frame
    makes CPython take a single large chunk, whose rest holds all the frames of the request.
    """

    def roomy(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return application(environ, start_response)

    roomy.__code__ = roomy.__code__.replace(co_stacksize=2**14)
    return roomy


def worker(queue: str) -> None:
    """One queue a process, so that a slow model call never holds up an alert."""
    # As root, such as in a container, Celery's warning would bury the sign-in. Messages are JSON, not pickle.
    warnings.filterwarnings(
        "ignore", category=SecurityWarning, message="You're running the worker with super"
    )
    app.start(
        [
            "--quiet",
            "worker",
            f"--queues={queue}",
            f"--hostname={queue}-{os.getpid()}@%h",
            "--pool=threads",
            f"--concurrency={settings.WORKER_THREADS}",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )


def beat() -> None:
    app.start(["--quiet", "beat"])
