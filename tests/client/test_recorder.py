import asyncio
import gc
import gzip
import json

import anthropic
import httpx2
import pytest

from ctxadmin_client import conversation
from tests.client.conftest import ANTHROPIC_KEY, ASK, sdk
from tests.support.claude import Answer, message
from tests.support.ports import free_port

SPLIT = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 300}
FIRST_USAGE = {"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 7, "cache_creation": SPLIT}
FINAL_USAGE = {"input_tokens": 25, "output_tokens": 40, "cache_read_input_tokens": 7, "cache_creation": SPLIT}


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def events():
    return [
        {"type": "message_start", "message": message(content=[], stop_reason=None, usage=FIRST_USAGE)},
        *block(
            0,
            {"type": "text", "text": ""},
            {"type": "text_delta", "text": "订单\u2028"},
            {"type": "text_delta", "text": "48213"},
            {"type": "citations_delta", "citation": {"type": "char_location", "cited_text": "48213"}},
        ),
        {"type": "ping"},
        *block(
            1,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "Look it up."},
            {"type": "signature_delta", "signature": "c2ln"},
        ),
        *block(
            2,
            {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {}},
            {"type": "input_json_delta", "partial_json": '{"order": '},
            {"type": "input_json_delta", "partial_json": "48213}"},
        ),
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 30}},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"input_tokens": 25, "output_tokens": 40, "cache_read_input_tokens": None},
        },
        {"type": "message_stop"},
    ]


def sse(events):
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e, ensure_ascii=False)}\n\n" for e in events)


def trickling(model, ctxadmin, chunks, **headers):
    """An SDK client whose reply arrives in exactly these pieces. An exception among them is raised."""

    def body():
        for chunk in chunks:
            if isinstance(chunk, Exception):
                raise chunk
            yield chunk

    headers = {"content-type": "text/event-stream", **headers}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, headers=headers, content=body()))
    return sdk(model, ctxadmin, http_client=httpx2.Client(transport=transport))


def test_a_call_is_recorded_with_its_request_reply_and_labels(bot, model, recorded):
    with conversation(17, "chat-1"):
        reply = bot.messages.create(**ASK)

    [call] = recorded()
    assert (call["user_id"], call["session_id"], call["app"]) == ("17", "chat-1", "shop")
    assert call["request"] == model.requests[0]
    assert call["response"] == reply.to_dict()
    assert call["latency_ms"] >= 0


def test_outside_a_conversation_the_user_comes_from_the_requests_metadata(bot, recorded):
    with conversation("customer-17"):
        pass
    bot.messages.create(**ASK, metadata={"user_id": "customer-18"})
    bot.beta.messages.create(**ASK)

    assert [call["user_id"] for call in recorded()] == ["customer-18", "unknown"]


def test_counting_tokens_is_not_a_call(bot, model, recorded):
    model.answers.append(Answer({"input_tokens": 9}))
    assert bot.messages.count_tokens(model=ASK["model"], messages=ASK["messages"]).input_tokens == 9
    assert recorded() == []


def test_a_streamed_reply_is_put_together_and_its_usage_overwritten_not_added(bot, model, recorded):
    model.answers.append(Answer(sse(events())))
    with bot.messages.stream(**ASK) as stream:
        assert "".join(stream.text_stream) == "订单\u202848213"

    [call] = recorded()
    assert call["response"]["usage"] == FINAL_USAGE
    assert call["response"]["stop_reason"] == "tool_use"
    assert call["response"]["content"] == [
        {
            "type": "text",
            "text": "订单\u202848213",
            "citations": [{"type": "char_location", "cited_text": "48213"}],
        },
        {"type": "thinking", "thinking": "Look it up.", "signature": "c2ln"},
        {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"order": 48213}},
    ]
    assert call["partial"] is False


def test_concurrent_async_calls_keep_their_own_users(model, ctxadmin, recorded):
    model.answers.extend(
        [lambda request: Answer(sse(events()) if request.get("stream") else message()) for _ in range(2)]
    )

    async def plain(bot):
        with conversation("plain"):
            await bot.messages.create(**ASK)

    async def streamed(bot):
        with conversation("streamed"):
            stream = await bot.messages.create(**ASK, stream=True)
        async for _ in stream:
            pass

    async def both():
        async with sdk(model, ctxadmin, anthropic.AsyncAnthropic) as bot:
            await asyncio.gather(plain(bot), streamed(bot))

    asyncio.run(both())
    outputs = {call["user_id"]: call["response"]["usage"]["output_tokens"] for call in recorded()}
    assert outputs == {"plain": 200, "streamed": 40}


def test_a_compressed_stream_that_comes_a_byte_at_a_time_is_read(model, ctxadmin, recorded):
    body = gzip.compress(sse(events()).encode())
    bot = trickling(model, ctxadmin, [bytes([byte]) for byte in body], **{"content-encoding": "gzip"})
    list(bot.messages.create(**ASK, stream=True))

    assert recorded()[0]["response"]["usage"] == FINAL_USAGE


@pytest.mark.parametrize("ending", ["closed", "forgotten", "open at exit"])
def test_a_stream_that_the_bot_leaves_is_recorded_once_as_partial(ending, model, ctxadmin, collector):
    bot = trickling(model, ctxadmin, [sse([event]).encode() for event in events()])
    stream = bot.messages.create(**ASK, stream=True)
    for _ in range(3):
        next(stream)
    if ending == "open at exit":
        ctxadmin.close()
    if ending == "forgotten":
        del stream
        gc.collect()
    else:
        stream.close()

    assert ctxadmin.flush()
    [call] = collector.calls
    assert call["partial"] is True
    assert call["response"]["usage"] == FIRST_USAGE
    assert call["response"]["content"] == [{"type": "text", "text": "订单\u2028"}]
    assert ctxadmin.dropped == {}


def test_a_connection_lost_inside_a_character_keeps_what_came_before(model, ctxadmin, recorded):
    body = sse(events()).encode()
    bot = trickling(model, ctxadmin, [body[: body.index("订".encode()) + 1], httpx2.ReadError("reset")])
    with pytest.raises(anthropic.APIConnectionError):
        list(bot.messages.create(**ASK, stream=True))

    [call] = recorded()
    assert (call["partial"], call["error"]["type"]) == (True, "APIConnectionError")
    assert call["response"]["usage"] == FIRST_USAGE


def test_an_error_event_is_recorded_beside_the_usage_so_far(bot, model, recorded):
    error = {"type": "overloaded_error", "message": "Overloaded"}
    model.answers.append(Answer(sse([*events()[:3], {"type": "error", "error": error}])))
    with pytest.raises(anthropic.APIStatusError):
        list(bot.messages.create(**ASK, stream=True))

    [call] = recorded()
    assert (call["error"], call["response"]["usage"]) == (error, FIRST_USAGE)


@pytest.mark.parametrize("stream", [False, True])
def test_a_refused_call_is_recorded_and_still_raises(stream, bot, model, recorded):
    model.fail(400, "invalid_request_error", "prompt is too long")
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        bot.messages.create(**ASK, stream=stream)

    [call] = recorded()
    assert call["error"] == {"status": 400, "type": "invalid_request_error", "message": "prompt is too long"}
    assert "response" not in call


def test_each_attempt_that_the_sdk_retries_is_recorded(model, ctxadmin, recorded):
    model.fail(429, "rate_limit_error", headers={"retry-after-ms": "1"})
    sdk(model, ctxadmin, max_retries=1).messages.create(**ASK)

    failed, answered = recorded()
    assert (failed["error"]["status"], answered["response"]["stop_reason"]) == (429, "end_turn")
    assert failed["key"] != answered["key"]


def test_a_call_that_reaches_no_server_is_recorded(model, ctxadmin, recorded):
    with pytest.raises(anthropic.APIConnectionError):
        sdk(model, ctxadmin, base_url=f"http://127.0.0.1:{free_port()}").messages.create(**ASK)

    assert recorded()[0]["error"]["type"] == "APIConnectionError"


def test_a_raw_response_that_is_read_later_is_recorded(bot, recorded):
    with bot.messages.with_streaming_response.create(**ASK) as response:
        reply = response.parse()

    assert recorded()[0]["response"]["id"] == reply.id


def test_no_credential_is_sent(bot, model, recorded, collector):
    server = {"type": "url", "name": "crm", "url": "https://crm.example", "authorization_token": "mcp-secret"}
    model.reply(f"The variable holds {ANTHROPIC_KEY}")
    bot.beta.messages.create(**ASK, mcp_servers=[server])

    assert recorded()[0]["response"]["content"][0]["text"] == "The variable holds [Anthropic key]"
    assert ANTHROPIC_KEY not in collector.received[0]
    assert "mcp-secret" not in collector.received[0]
    assert model.requests[0]["mcp_servers"] == [server]


def test_a_reply_that_cannot_be_recorded_still_reaches_the_bot(bot, model, ctxadmin, recorded):
    stray = {"type": "content_block_delta", "index": 9, "delta": {"type": "text_delta", "text": "?"}}
    model.answers.append(Answer(sse([events()[0], stray])))

    assert len(list(bot.messages.create(**ASK, stream=True))) == 2
    assert recorded() == []
    assert ctxadmin.dropped == {"it could not be read": 1}
