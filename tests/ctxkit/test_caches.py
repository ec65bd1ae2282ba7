import os
import subprocess
import sys

import pytest
from django.core.signals import request_finished, request_started
from django.db import connection, transaction

from ctxadmin.demo import loading
from ctxadmin.operations import backups
from ctxkit import caches
from ctxkit.models import CacheClearing
from tests.support.chats import saved_chat

IDLE_PROCESS = """
import sys, time, django
from django.conf import settings
settings.DATABASES["default"]["NAME"], settings.CACHE_CHECK_SECONDS = sys.argv[1], 0.02
django.setup()
from django.core.signals import request_finished, request_started
from ctxkit import caches
caches.refresh()
cache = caches.Cache(10_000)
request_started.send(None)
cache.set("key", "text")
request_finished.send(None)
print(cache.get("key"), flush=True)
while cache.size:
    time.sleep(0.01)
print(cache.get("key"))
"""


@pytest.fixture
def cache(transactional_db):
    caches.refresh()
    return caches.Cache(max_bytes=100_000)


def test_it_holds_no_more_bytes_than_its_limit_and_keeps_what_was_used_last(cache):
    for number in range(10):
        cache.set(number, ["😀" * 5000])  # Four bytes each.
        cache.get(0)
    assert [number for number in range(10) if cache.get(number)] == [0, 7, 8, 9]
    assert 80_000 < cache.size <= 100_000


def test_a_value_larger_than_the_cache_is_not_kept_nor_is_the_one_that_it_replaces(cache):
    cache.set("key", "old")
    cache.set("key", {"x" * 100_000: 1})
    assert (cache.get("key"), cache.size) == (None, 0)


def test_a_clearing_takes_effect_when_its_transaction_commits(cache):
    cache.set("key", "text")
    with transaction.atomic():
        caches.clear_everywhere()
        transaction.set_rollback(True)
    caches.refresh()
    assert cache.get("key") == "text"

    for _ in range(3):
        caches.clear_everywhere()
        assert cache.get("key") is None
        cache.set("key", "text")
    assert CacheClearing.objects.count() == 1


def test_a_request_that_began_before_a_clearing_cannot_put_what_it_read_back(cache):
    request_started.send(None)
    caches.clear_everywhere()
    assert cache.get_or_set("key", lambda: "erased text") == "erased text"
    request_finished.send(None)
    assert cache.get("key") is None


def test_another_process_empties_its_caches_while_it_is_idle(cache):
    command = [sys.executable, "-c", IDLE_PROCESS, str(connection.settings_dict["NAME"])]
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "tests.settings"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as other:
        try:
            assert other.stdout.readline() == "text\n"
            caches.clear_everywhere()
            assert other.communicate(timeout=30)[0] == "None\n"
        finally:
            other.kill()


def test_removing_the_sample_data_empties_the_caches(cache):
    saved_chat("Hello", is_sample=True)
    cache.set("key", "text")
    loading.remove()
    assert cache.get("key") is None


def test_a_restore_empties_the_caches(cache, tmp_path):
    backups.write(tmp_path / "backup.gz")
    cache.set("key", "text")
    backups.restore(tmp_path / "backup.gz", replace=True)
    assert cache.get("key") is None
