"""What each of `serve`'s processes runs. On macOS a child imports this before Django is set up."""

import asyncio
import os
import resource
import signal
import threading
import warnings
from collections.abc import Callable
from typing import Any

import django
import uvloop
from celery.beat import Scheduler, Service
from celery.exceptions import SecurityWarning
from celery.signals import worker_ready
from django.apps import apps
from django.conf import settings
from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server import Server, embed

from ctxadmin.celery import app
from ctxadmin.db import timeouts
from ctxadmin.operations.supervisor import GRACE_SECONDS, stop_with_parent

MAX_CONNECTIONS = 4096  # For each web process.
MAX_OPEN_FILES = 10_240  # The most that macOS allows.


def web(host: str, port: int) -> None:
    if settings.WEB_PROCESSES == 1:
        uvloop.run(_serve_in_this_process(_application(), host, port))
    else:
        _serve(host, port, settings.WEB_PROCESSES, _application)


def gateway(host: str, port: int) -> None:
    _serve(host, port, settings.GATEWAY_PROCESSES, _gateway_application)


def _serve(host: str, port: int, workers: int, load: Callable[[], Callable[..., Any]]) -> None:
    _allow_open_files()
    server = Server(
        "ctxadmin",
        workers=workers,
        respawn_failed_workers=True,
        respawn_interval=0,
        workers_kill_timeout=GRACE_SECONDS - 1,
        **_server_options(host, port),
    )
    server.serve(target_loader=load, wrap_loader=False)


async def _serve_in_this_process(application: Callable[..., Any], host: str, port: int) -> None:
    """One worker needs no process to manage it, since `serve` starts this one again if it ends."""
    _allow_open_files()
    server = embed.Server(application, **_server_options(host, port))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, server.stop)
    await server.serve()


def _server_options(host: str, port: int) -> dict[str, Any]:
    return {
        "address": host,
        "port": port,
        "interface": Interfaces.ASGINL,
        "backlog": 1024,
        "backpressure": MAX_CONNECTIONS,
        "http": HTTPModes.http1,  # While it detects the version, Granian waits for ever on a silent client.
        "http1_settings": HTTP1Settings(header_read_timeout=settings.CLIENT_TIMEOUT_SECONDS * 1000),
        "websockets": False,
        "log_level": LogLevels.error,
    }


def _allow_open_files() -> None:
    """The usual soft limit, 256 or 1,024, is less than the connections that a web process accepts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(MAX_OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _application() -> Callable[..., Any]:
    stop_with_parent()
    from ctxadmin.asgi import application  # This sets Django up, which the next import needs.
    from ctxadmin.operations.warmup import warm_up

    warm_up()
    return application


def _gateway_application() -> Callable[..., Any]:
    stop_with_parent()
    _set_up_django()
    from ctxadmin.gateway.application import Application

    return Application()


def recorder() -> None:
    _set_up_django()
    from ctxadmin.gateway import recorder

    recorder.run()


def _set_up_django() -> None:
    if not apps.ready:
        django.setup()
    timeouts.set_default(settings.DATABASE_TIMEOUT_SECONDS)
    from ctxadmin.operations.warmup import warm_up

    warm_up()


def worker(*queues: str, with_beat: bool = False) -> None:
    """It has `WORKER_THREADS` for each of its queues. With `with_beat`, it keeps the schedule too."""
    if with_beat:
        worker_ready.connect(_start_beat)
    # As root, such as in a container, Celery's warning would bury the sign-in. Messages are JSON, not pickle.
    warnings.filterwarnings(
        "ignore", category=SecurityWarning, message="You're running the worker with super"
    )
    app.start(
        [
            "--quiet",
            "worker",
            f"--queues={','.join(queues)}",
            f"--hostname={'-'.join(queues)}-{os.getpid()}@%h",
            "--pool=threads",
            f"--concurrency={settings.WORKER_THREADS * len(queues)}",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )


def _start_beat(**signal: Any) -> None:
    service = Service(app, max_interval=1, scheduler_cls=Scheduler)  # The default one writes a file.
    threading.Thread(target=service.start, name="beat", daemon=True).start()


def beat() -> None:
    app.start(["--quiet", "beat"])
