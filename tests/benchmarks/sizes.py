"""Times the same requests on two sizes of data. Each size has its own process and database."""

import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from tempfile import TemporaryDirectory

import django

from tests.support.postgres import scratch_database

REPEATS = 21

_requests = {}


def compare(prepare, postgresql, repeats=REPEATS):
    """`prepare(client, divisor)` stores the full data divided by that, and returns the requests by name.

    The sizes take turns, so that a machine whose speed drifts favours neither.
    """
    with ExitStack() as stack:
        sites, preparing = [], []
        for divisor in (10, 1):
            folder = stack.enter_context(TemporaryDirectory())
            url = stack.enter_context(scratch_database()) if postgresql else ""
            sites.append(stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))))
            preparing.append(sites[-1].submit(_open, folder, url, prepare, divisor))
        names, _ = (each.result() for each in preparing)
        print(
            f"\n{'PostgreSQL' if postgresql else 'SQLite'}. Milliseconds: the median after a first visit.\n"
        )
        print("| | A tenth | Full | Ratio | First visit |\n|---|--:|--:|--:|--:|")
        for name in names:
            rounds = ([site.submit(_time, name).result() for site in sites] for _ in range(1 + repeats))
            _, first = next(rounds)
            tenth, full = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {name} | {tenth:.0f} | {full:.0f} | {full / tenth:.2f} | {first:.0f} |", flush=True)


def _open(folder, url, prepare, divisor):
    os.environ.update(DJANGO_SETTINGS_MODULE="ctxadmin.settings", CTXADMIN_DATA_DIR=folder, DATABASE_URL=url)
    django.setup()
    from django.core.management import call_command

    from ctxadmin.operations.warmup import warm_up

    call_command("migrate", verbosity=0)
    _requests.update(prepare(signed_in_client(), divisor))
    warm_up()
    return list(_requests)


def signed_in_client():
    from django.contrib.auth.models import User
    from django.test import Client

    from ctxadmin.models import ApiKey

    client = Client(headers={"Host": "localhost", "Authorization": f"Bearer {ApiKey.issue('benchmark')[1]}"})
    client.force_login(
        User.objects.create_superuser("benchmark"), "django.contrib.auth.backends.ModelBackend"
    )
    return client


def _time(name):
    started = time.perf_counter()
    status = _requests[name]().status_code
    assert status == 200, f"{name} gave {status}"
    return (time.perf_counter() - started) * 1000
