import math
import tempfile
from contextlib import closing

import pytest
from django.db import OperationalError, connection

from ctxadmin import errors
from ctxadmin.db import timeouts
from ctxadmin.operations import health
from tests.support.claude import message
from tests.support.disks import filled, small_disk
from tests.support.postgres import Postgres
from tests.support.server import Installation
from tests.support.waiting import wait_until


def large_call():
    request = {"messages": [{"role": "user", "content": " ".join(map(str, range(30_000)))}]}
    return {"user_id": "u", "request": request, "response": message()}


@pytest.mark.services
def test_a_full_disk_under_sqlite_fails_the_health_check_until_room_is_made(tmp_path):
    with (
        small_disk(16) as disk,
        closing(Installation(tmp_path, from_scratch=True, CTXADMIN_DATA_DIR=str(disk))) as site,
    ):
        site.serve("--role", "web")
        api = site.api
        with filled(disk):
            full = api.get("/healthz")
        assert (full.status_code, "No space left" in full.text) == (503, True)
        assert api.get("/healthz").status_code == 200

        with filled(disk):
            refused = api.post("/api/v1/calls", json=large_call())
        assert (refused.status_code, "disk is full" in refused.text) == (503, True)
        assert not api.post("/api/v1/calls", json=large_call()).json()["duplicate"]


@pytest.mark.services
def test_a_full_disk_under_postgresql_fails_the_health_check_until_room_is_made(tmp_path, monkeypatch):
    with small_disk(150) as disk:
        monkeypatch.setattr(tempfile, "tempdir", str(disk))
        with Postgres() as postgres, closing(Installation(tmp_path, DATABASE_URL=postgres.url)) as site:
            site.serve("--role", "web")
            client = site.client()
            assert client.get("/healthz").status_code == 200
            with filled(disk):
                full = client.get("/healthz")
            assert (full.status_code, "disk is full" in full.text) == (503, True)
            wait_until(lambda: client.get("/healthz").status_code == 200)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It limits the size of SQLite's file.")
@pytest.mark.django_db(transaction=True)
def test_a_write_that_found_no_room_fails_the_health_check_for_a_while(api, client, monkeypatch):
    monkeypatch.setattr(errors, "disk_was_full_at", -math.inf)
    api.raise_request_exception = False
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA max_page_count = 1")
        try:
            assert api.post("/calls", large_call()).status_code == 503
        finally:
            cursor.execute("PRAGMA max_page_count = 1073741823")

    assert "disk is full" in client.get("/healthz").json()["detail"]
    monkeypatch.setattr(health, "FAILED_WRITE_SECONDS", 0)
    assert client.get("/healthz").status_code == 200


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL has a server to wait for.")
class TestPostgreSQL:
    def test_a_read_only_database_fails_the_health_check(self, db, client):
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL transaction_read_only = on")
        assert "read-only" in client.get("/healthz").json()["detail"]

    @pytest.mark.django_db(transaction=True)
    def test_a_statement_past_the_time_limit_is_cancelled_and_counts_as_an_outage(self):
        def is_sleeping():
            with connection.cursor() as cursor:
                cursor.execute("SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(600)'")
                return cursor.fetchall()

        with connection.cursor() as cursor, timeouts.limit(0.1):  # noqa: SIM117
            with pytest.raises(OperationalError, match=r"did not answer within 0\.1 seconds") as raised:
                cursor.execute("SELECT pg_sleep(600)")

        assert errors.is_outage(raised.value)
        connection.close()
        wait_until(lambda: not is_sleeping())
