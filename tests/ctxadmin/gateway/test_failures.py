"""A real gateway, while it or its own parts fail. tests/benchmarks/faults.py adds PostgreSQL and load."""

import sqlite3
from contextlib import closing, suppress

import httpx2
import pytest

from tests.support.claude import message
from tests.support.gateway import MODEL, Gateway
from tests.support.upstream import Upstream, events
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

STREAM = {"model": MODEL, "stream": True, "messages": [{"role": "user", "content": "Hello"}]}


def test_calls_outlive_a_locked_database_and_a_kill_in_mid_stream(tmp_path):
    def stall(line):
        line.begin_stream()
        line.write(*events(message("Half a re"))[:3])
        line.wait_for_hang_up()

    with Upstream() as upstream, Gateway(tmp_path, upstream.url, roles=["gateway"]) as gateway:
        assert gateway.gateway_key
        with closing(sqlite3.connect(gateway.data_dir / "ctxadmin.sqlite3", timeout=60)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            assert [gateway.call(f"Call {n}").status_code for n in range(3)] == [200] * 3
            upstream.scripts.append(stall)
            with gateway.bot.stream("POST", "/v1/messages", json=STREAM) as response:
                next(pieces := (each for each in response.iter_raw() if b"Half" in each))
                gateway.server.kill()
                with suppress(httpx2.TransportError):
                    list(pieces)
        assert len(gateway.spooled("open") + gateway.spooled("ready")) == 4

        gateway.serve("--role", "beat")  # No gateway need run for its spool to be recorded.
        gateway.wait_until_recorded()
        charges = gateway.rows("SELECT cost_nanos, is_partial FROM costs_charge ORDER BY 1")
        assert charges == [(3_015_000, True), *[(6_000_000, False)] * 3]


@pytest.mark.parametrize(
    ("choice", "status", "notice"), [("pass", 200, "unrecorded"), ("refuse", 503, "refused")]
)
def test_a_call_that_cannot_be_spooled_is_passed_or_refused_and_counted(tmp_path, choice, status, notice):
    settings = {"CTXADMIN_GATEWAY_SPOOL_MB": "1", "CTXADMIN_GATEWAY_ON_FAILURE": choice}
    with Upstream() as upstream, Gateway(tmp_path, upstream.url, roles=["gateway"], **settings) as gateway:

        def health_once(spool):
            return wait_until(
                lambda: (got := gateway.bot.get("/healthz")).json()["spool"] == spool and [got]
            )[0]

        health_once("ok")
        (filler := gateway.data_dir / "gateway/bad/filler").write_bytes(bytes(1_000_000))
        assert health_once("full").status_code == status
        assert gateway.call().status_code == status
        assert len(upstream.requests) == (status == 200)
        wait_until(lambda: notice in str(gateway.rows("SELECT faults FROM ctxadmin_gatewayspool")))

        filler.unlink()
        health_once("ok")
        assert gateway.call().status_code == 200
        assert gateway.server.stop() == 0  # It records what it has before it ends.
        assert gateway.rows("SELECT count(*) FROM costs_charge") == [(1,)]
