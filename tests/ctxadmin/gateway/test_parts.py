"""The gateway's parts that need no server."""

import asyncio
import json
import subprocess
import sys
from contextlib import nullcontext

import pytest
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st

from costs.models import Budget, ExcludedApp
from ctxadmin.gateway import admission, estimates, keys, replies, snapshot, upstream
from ctxadmin.gateway.calls import Call
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.masking import Mask
from ctxadmin.gateway.routes import Route
from ctxadmin.management.commands import serve
from ctxadmin.models import ApiKey
from ctxkit.errors import Refused
from tests.support.claude import message, streamed
from tests.support.server import ROOT


@pytest.mark.parametrize(
    ("headers", "request_", "expected"),
    [
        ({}, {}, Labels("unknown", app="key")),
        ({"x-ctxadmin-user": " "}, {"metadata": {"user_id": 17}}, Labels("17", app="key")),
        ({"x-ctxadmin-user": "a+b%20100%"}, {"metadata": {"user_id": "x"}}, Labels("a+b 100%", app="key")),
        ({"x-ctxadmin-user": "Jos\xc3\xa9", "x-ctxadmin-app": "caf\xe9"}, {}, Labels("José", app="café")),
        ({"x-ctxadmin-user": "a%00"}, {"metadata": 5}, Labels("a\ufffd", app="key")),
        ({}, {"requests": [{"params": {"metadata": {"user_id": "a"}}}] * 2}, Labels("a", app="key")),
        (
            {},
            {"requests": [{"params": {"metadata": {"user_id": "a"}}}, {"params": {}}]},
            Labels("unknown", app="key"),
        ),
        ({"x-claude-code-session-id": "s"}, {}, Labels("unknown", "s", "key")),
        ({"x-ctxadmin-tags": "a:1:2,, b%3Ac : d"}, {}, Labels(app="key", tags={"a": "1:2", "b:c": "d"})),
    ],
)
def test_labels_are_read_as_clients_really_send_them(headers, request_, expected):
    assert Labels.read(headers, request_, "key") == expected


def test_a_tag_that_cannot_be_kept_is_reported():
    labels = Labels.read({"x-ctxadmin-tags": "a:1,a:2"}, {}, "key")
    assert (labels.tags, len(labels.warnings)) == ({"a": "1"}, 1)


@given(st.lists(st.text("sk-\n", max_size=6), max_size=12))
def test_a_secret_is_masked_however_the_body_is_cut(pieces):
    mask = Mask("sk-s", shortest=4)
    out = [mask.piece(piece.encode(), is_last=False) for piece in pieces] + [mask.piece(b"", is_last=True)]
    assert b"".join(out).decode() == "".join(pieces).replace("sk-s", "****")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_stream_reads_as_its_response_among_events_that_are_odd_or_new(newline):
    response = message("你好\u2028there")
    odd = ': comment\n\ndata: {"type": "new"}\n\ndata: [DONE]\n\ndata: {"type": "content_block_delta"}\n\n'
    body = streamed(response).replace("event: message_delta", f"{odd}event: message_delta")
    body = body.replace(json.dumps(response["content"][0]["text"]), '"你好\u2028there"').replace(
        "\n", newline
    )
    assert replies.read(200, "text/event-stream", body.encode()) == replies.Reply(response)


def test_a_part_of_the_snapshot_outlasts_an_outage_and_a_restart(settings, tmp_path, monkeypatch):
    def read():
        return values.pop()

    settings.GATEWAY_DIR, values = tmp_path, [{"limit": 5}]
    monkeypatch.setattr(snapshot, "_parts", [])
    part, restarted = snapshot.Part(read), snapshot.Part(read)
    for is_stale in (False, True):
        part.refresh()
        assert (part.get(), part.is_stale) == ({"limit": 5}, is_stale)
    with pytest.raises(snapshot.NeverRead):
        restarted.get()
    restarted.restore()
    assert restarted.get() == {"limit": 5}


@pytest.mark.parametrize(
    ("database", "secret", "status"),
    [("up", "ctx_new", 401), ("down", "ctx_new", 503), ("slow", "ctx_new", 503), ("down", "sk-ant-1", 401)],
)
def test_a_key_is_called_wrong_only_if_that_is_known(
    settings, tmp_path, monkeypatch, database, secret, status
):
    settings.GATEWAY_DIR, readings = tmp_path, [{}] * (1 if database == "down" else 2)
    monkeypatch.setattr(snapshot, "_parts", [])
    monkeypatch.setattr(keys, "by_digest", snapshot.Part(lambda: readings.pop()))
    monkeypatch.setattr(keys, "LOOKUP_SECONDS", 0 if database == "slow" else 60)
    keys.by_digest.refresh()
    with pytest.raises(Refusal) as refusal:
        asyncio.run(keys.authenticate({"x-api-key": secret}))
    assert refusal.value.status == status


@pytest.mark.parametrize("is_excluded", [False, True])
def test_a_batch_for_too_many_users_under_budgets_is_refused(
    db, settings, tmp_path, monkeypatch, is_excluded
):
    settings.GATEWAY_DIR = tmp_path
    Budget.objects.create(scope="default", daily_nanos=1, block=True)
    ExcludedApp.objects.create(name="nightly" if is_excluded else "another")
    monkeypatch.setattr(snapshot, "_parts", [])
    monkeypatch.setattr(admission, "_enforced", snapshot.Part(admission.read_enforced))
    snapshot.refresh()
    request = {"requests": [{"params": {"metadata": {"user_id": n}}} for n in range(1001)]}
    call = Call(Route.NEW_BATCH, keys.Key(1, "bot"), Labels(app="nightly"), {}, b"", request)
    with nullcontext() if is_excluded else pytest.raises(Refusal, match="1,001 users under budgets"):
        assert admission._shares(call, estimates.of_call(call)) == {}


@pytest.mark.parametrize("is_our_own", [True, False])
def test_the_gateway_needs_an_anthropic_key_and_never_calls_itself(db, settings, is_our_own):
    settings.ANTHROPIC_API_KEY = ApiKey.issue("bot", "gateway")[1] if is_our_own else ""
    keys.by_digest.refresh()
    with pytest.raises(Refusal, match="set ANTHROPIC_API_KEY"):
        upstream.default()


@pytest.mark.parametrize("arguments", ["--port 8123 --gateway-port 8123", "--role web --role gateway"])
def test_the_gateway_needs_a_port_of_its_own(arguments):
    with pytest.raises(Refused, match="a port of its own"):
        call_command(serve.Command(), *arguments.split())


def test_serve_loads_no_http_client_for_a_gateway_that_is_off():
    script = (
        "import sys, django; django.setup();"
        "import ctxadmin.management.commands.serve, ctxadmin.urls, ctxadmin.tasks;"
        "sys.exit(bool({'aiohttp', 'ctxadmin.gateway.recorder'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
