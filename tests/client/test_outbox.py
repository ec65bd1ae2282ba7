import os
import subprocess
import sys
from pathlib import Path

import pytest

import ctxadmin_client
from ctxadmin_client import Ctxadmin, CtxadminError, conversation
from tests.client.conftest import ASK, sdk


def say(bot, *users, text="Hello"):
    for user in users:
        with conversation(user, "chat-1"):
            bot.messages.create(**{**ASK, "messages": [{"role": "user", "content": text}]})


def test_a_stalled_server_does_not_hold_up_the_bot(bot, collector, ctxadmin, recorded):
    collector.awake.clear()
    say(bot, "a", "b", "c")
    assert not ctxadmin.flush(timeout=0.01)

    collector.awake.set()
    assert [call["user_id"] for call in recorded()] == ["a", "b", "c"]


def test_calls_outlast_an_outage_in_order(bot, collector, ctxadmin, recorded):
    collector.statuses.extend([None, 503, 502, 429, 500, None])
    say(bot, "a", "b")

    assert [call["user_id"] for call in recorded() if "request" in call] == ["a", "b"]
    assert ctxadmin.dropped == ctxadmin.shortened == {}


@pytest.mark.parametrize("statuses", [[413], [422], [500] * 6])
def test_a_call_whose_content_is_refused_still_makes_its_charge(statuses, bot, collector, ctxadmin, recorded):
    collector.statuses.extend(statuses)
    say(bot, "a", "b")

    refused, following = recorded()
    assert "request" not in refused
    assert refused["response"]["usage"]["output_tokens"] == 200
    assert "request" in following
    assert ctxadmin.shortened == {f"ctxadmin answered {statuses[0]}": 1}


def test_a_wrong_key_is_reported_without_flooding_the_log(bot, collector, ctxadmin, recorded, caplog):
    collector.statuses.extend([401] * 3)
    say(bot, "a", "b", "c")
    assert recorded() == []
    ctxadmin.close()

    assert ctxadmin.dropped == {"ctxadmin answered 401": 3}
    assert caplog.messages == [
        '1 call(s) were not recorded because ctxadmin answered 401. {"detail": "the reason"}',
        "In all, 3 call(s) were not recorded because ctxadmin answered 401.",
    ]


def test_a_full_buffer_sheds_the_oldest_text_before_any_charge(model, collector):
    with Ctxadmin(collector.url, "ctx_key", timeout=30, buffer_bytes=16_000) as ctxadmin:
        bot = sdk(model, ctxadmin)
        collector.awake.clear()
        say(bot, "on its way")
        collector.reached.wait()
        say(bot, "a", "b", "c", text="x" * 10_000)
        collector.awake.set()

    kept = [(call["user_id"], "request" in call) for call in collector.calls]
    assert kept == [("on its way", True), ("a", False), ("b", False), ("c", True)]
    assert (ctxadmin.shortened, ctxadmin.dropped) == ({"the buffer was full": 2}, {})


def test_a_buffer_full_of_charges_drops_the_oldest(model, collector):
    with Ctxadmin(collector.url, "ctx_key", timeout=30, buffer_bytes=1_000) as ctxadmin:
        bot = sdk(model, ctxadmin)
        collector.awake.clear()
        say(bot, "on its way")
        collector.reached.wait()
        say(bot, "a", "b", "c", "d")
        collector.awake.set()

    assert [call["user_id"] for call in collector.calls] == ["on its way", "c", "d"]
    assert ctxadmin.dropped == {"the buffer was full": 2}


def test_closing_gives_up_after_the_timeout_and_counts_what_was_left(model, collector):
    collector.awake.clear()
    with Ctxadmin(collector.url, "ctx_key", timeout=0.01) as ctxadmin:
        say(sdk(model, ctxadmin), "a", "b")

    assert ctxadmin.dropped == {"ctxadmin had not answered when the client closed": 2}


def test_no_context_is_given_while_the_sessions_last_call_is_undelivered(model, collector):
    collector.awake.clear()
    with Ctxadmin(collector.url, "ctx_key", timeout=0.01) as ctxadmin:
        say(sdk(model, ctxadmin), "a")
        with pytest.raises(CtxadminError, match="not delivered yet"):
            ctxadmin.context("a", "chat-1", "And then?")


@pytest.mark.parametrize(
    ("url", "key", "advice"),
    [
        ("", "ctx_key", "CTXADMIN_URL"),
        ("http://127.0.0.1", "", "CTXADMIN_KEY"),
        ("http://127.0.0.1", "sk-ant-1", "not the Anthropic"),
    ],
)
def test_missing_settings_are_named_at_start(url, key, advice):
    with pytest.raises(ValueError, match=advice):
        Ctxadmin(url, key)


BOT = f"""
import os, sys, anthropic
from ctxadmin_client import Ctxadmin, conversation

claude = anthropic.Anthropic(middleware=[Ctxadmin(timeout=30).recorder])

def say(user):
    with conversation(user):
        claude.messages.create(**{ASK})

say("parent")
if os.fork():
    os.wait()
    say("parent again")
else:
    say("child")
assert "django" not in sys.modules
"""


def test_a_bot_and_its_forked_child_each_flush_their_own_calls_at_exit(model, collector, tmp_path):
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(ctxadmin_client.__file__).parents[1]),
        "CTXADMIN_URL": collector.url,
        "CTXADMIN_KEY": "ctx_key",
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "sk-ant-test",
    }
    subprocess.run([sys.executable, "-c", BOT], env=environment, cwd=tmp_path, check=True, timeout=120)

    assert sorted(call["user_id"] for call in collector.calls) == ["child", "parent", "parent again"]
