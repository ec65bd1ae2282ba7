"""Agents, tags and timing, as the client sends them."""

from ctxadmin_client import Ctxadmin, attempt, conversation
from tests.client.conftest import ASK, sdk
from tests.client.test_recorder import events, sse, trickling
from tests.support.claude import Answer


def test_an_inner_block_adds_to_the_outer_one(model, collector):
    with Ctxadmin(collector.url, "ctx_key", app="shop", tags={"env": "prod"}, timeout=30) as ctxadmin:
        bot = sdk(model, ctxadmin)
        with conversation("ada", "s", agent="main", tags={"tenant": "acme", "feature": "chat"}):
            with conversation(agent="guardrail", tags=["feature:safety", "beta"]):
                bot.messages.create(**ASK)
            bot.messages.create(**ASK)
            with conversation("bob"):
                bot.messages.create(**ASK)

    outer = {"env": "prod", "tenant": "acme", "feature": "chat"}
    assert [
        [call[name] for name in ("user_id", "session_id", "agent", "tags")] for call in collector.calls
    ] == [
        ["ada", "s", "guardrail", outer | {"feature": "safety", "beta": True}],
        ["ada", "s", "main", outer],
        ["bob", None, "main", outer],
    ]


def test_a_stream_is_timed_to_its_first_token_and_a_plain_call_is_not(
    bot, model, ctxadmin, recorded, monkeypatch
):
    start, block, *rest = (sse([event]).encode() for event in events())
    chunks = [start, block, rest[0][:12], rest[0][12:], *rest[1:]]
    # The clock shows how many chunks came before.
    monkeypatch.setattr(attempt.Attempt, "_elapsed_ms", lambda self: len(self.chunks))
    list(trickling(model, ctxadmin, chunks).messages.create(**ASK, stream=True))
    bot.messages.create(**ASK)

    streamed, plain = recorded()
    assert (streamed["first_token_ms"], streamed["latency_ms"]) == (3, len(chunks))
    assert "first_token_ms" not in plain


def test_a_streams_context_edits_are_sent(bot, model, recorded):
    *first, last_delta, stop = events()
    edits = {"applied_edits": [{"type": "clear_thinking_20251015", "cleared_input_tokens": 90}]}
    model.answers.append(Answer(sse([*first, last_delta | {"context_management": edits}, stop])))
    list(bot.beta.messages.create(**ASK, stream=True))

    assert recorded()[0]["response"]["context_management"] == edits


def test_what_ctxadmin_could_not_keep_is_logged(bot, collector, recorded, caplog):
    collector.answer = {"warnings": ["The tag 'note' was left out."]}
    bot.messages.create(**ASK)

    assert len(recorded()) == 1
    assert "The tag 'note' was left out." in caplog.text
