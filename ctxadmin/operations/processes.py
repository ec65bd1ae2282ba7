"""What each of `serve`'s processes runs. On macOS a child imports this before Django is set up."""

import os
import warnings
from wsgiref.types import WSGIApplication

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
    from ctxadmin.operations.warmup import warm_up  # It needs Django set up.

    warm_up()
    return application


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
