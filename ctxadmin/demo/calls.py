"""The calls, with estimated usage, that a sample chat's bot would have recorded."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from itertools import accumulate, chain
from random import Random
from typing import Any

from django.utils import timezone

from conversations.context import Block, count_content, count_text, count_tools, default_factor
from conversations.context.tokens import MESSAGE_TOKENS
from conversations.formats.records import CallIn
from costs.pricing import context_window
from ctxadmin.demo.chats import Bot, Chat, Turn

Json = dict[str, Any]

LEAST_CACHED = 4096  # For the two models whose sample bots use the cache.
OVERLOADED = {"status": 529, "type": "overloaded_error", "message": "Overloaded"}
OVERLOAD_SHARE = 0.002
GUARDRAIL = Bot("", "claude-haiku-4-5", "Does this ask for a destructive action? Answer yes or no.")
TITLE_WRITER = Bot(
    "", "claude-haiku-4-5", "Write a short title for this incident. Reply with only the title."
)


def calls_of(chat: Chat, random: Random) -> Iterator[CallIn]:
    bot, cached = chat.bot, 0
    steps = list(_steps(chat))
    labels = {"user_id": chat.user_id, "session_id": chat.session_id, "app": bot.app, "tags": chat.tags}
    for (messages, reply), at in zip(steps, _times(chat.days_ago, len(steps), random), strict=True):
        key = f"sample_{random.getrandbits(64):016x}"
        request = {"model": bot.model, "system": bot.system_prompt, "tools": bot.tools, "messages": messages}
        latency_ms = random.randint(400, 3000)
        call = {
            **labels,
            "created_at": at,
            "key": key,
            "request": {**request, "max_tokens": 1024},
            "latency_ms": latency_ms,
        }
        prompt = _prompt_tokens(bot, messages)
        if error := _overflow(bot, prompt):
            yield CallIn.model_validate({**call, "error": error})
            return
        if random.random() < OVERLOAD_SHARE:
            yield CallIn.model_validate({**call, "key": f"{key}_failed", "error": OVERLOADED})
        usage = {"input_tokens": prompt}
        if bot.max_turns is None and prompt >= LEAST_CACHED:
            usage = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": prompt - cached}
            cached = prompt
        answer = {"response": _response(key, bot, reply, usage), "first_token_ms": 200 + latency_ms // 6}
        yield CallIn.model_validate(call | answer)
        if bot.has_side_calls and isinstance(messages[-1]["content"], str):
            yield _side_call(
                {**call, "agent": "guardrail"}, GUARDRAIL, messages[-1], "no", f"{key}_guardrail"
            )
            if len(messages) == 1:
                yield _side_call(call, TITLE_WRITER, messages[-1], chat.title, f"{key}_title")


def _side_call(main: Json, agent: Bot, question: Json, answer: str, key: str) -> CallIn:
    """It runs beside the main call. The bot labels its guardrail, and leaves the title to the evidence."""
    request = {"model": agent.model, "system": agent.system_prompt, "messages": [question], "max_tokens": 30}
    response = _response(key, agent, [_text(answer)], {"input_tokens": _prompt_tokens(agent, [question])})
    own = {"key": key, "request": request, "response": response, "latency_ms": main["latency_ms"] // 5}
    return CallIn.model_validate(main | own)


def _steps(chat: Chat) -> Iterator[tuple[list[Json], list[Block]]]:
    """The messages of each request, with its reply."""
    turns = [_messages(turn, number) for number, turn in enumerate(chat.turns)]
    for number, turn in enumerate(turns):
        first = max(0, number + 1 - (chat.bot.max_turns or len(turns)))
        for reply in range(1, len(turn), 2):
            yield [*chain.from_iterable(turns[first:number]), *turn[:reply]], turn[reply]["content"]


def _messages(turn: Turn, number: int) -> list[Json]:
    question = turn["user"]
    if document := turn.get("document"):
        source = {"type": "text", "media_type": "text/plain", "data": document["text"]}
        question = [{"type": "document", "title": document["title"], "source": source}, _text(question)]
    contents = [question]
    if "tool" in turn:
        call_id = f"toolu_sample_{number}"
        call = [{"type": "tool_use", "id": call_id, "name": turn["tool"], "input": turn["input"]}]
        if "thinking" in turn:
            call.insert(0, {"type": "thinking", "thinking": turn["thinking"], "signature": "sample"})
        contents += [call, [{"type": "tool_result", "tool_use_id": call_id, "content": turn["result"]}]]
    contents.append([_text(turn["bot"])])
    return [
        {"role": "assistant" if n % 2 else "user", "content": content} for n, content in enumerate(contents)
    ]


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _times(days_ago: int, count: int, random: Random) -> list[datetime]:
    """Times within that day, closer together if little of it has passed."""
    day = timezone.localdate() - timedelta(days=days_ago)
    midnight = timezone.make_aware(datetime.combine(day, time.min))
    passed = min(timezone.now() - midnight, timedelta(hours=23)).total_seconds()
    offsets = list(accumulate(random.uniform(10, 100) for _ in range(count)))
    scale = min(1, passed / offsets[-1])
    start = random.uniform(0, passed - offsets[-1] * scale)
    return [midnight + timedelta(seconds=start + offset * scale) for offset in offsets]


def _prompt_tokens(bot: Bot, messages: list[Json]) -> int:
    history = sum(count_content(message["content"]) + MESSAGE_TOKENS for message in messages)
    return round(
        (count_text(bot.system_prompt) + count_tools(bot.tools) + history) * default_factor(bot.model)
    )


def _overflow(bot: Bot, prompt: int) -> Json | None:
    window = context_window(bot.model)
    if window is None or prompt <= window:
        return None
    reason = f"prompt is too long: {prompt} tokens > {window} maximum"
    return {"status": 400, "type": "invalid_request_error", "message": reason}


def _response(key: str, bot: Bot, reply: list[Block], usage: dict[str, int]) -> Json:
    output_tokens = round(count_content(reply) * default_factor(bot.model))
    return {
        "id": key,
        "model": bot.model,
        "content": reply,
        "stop_reason": "tool_use" if reply[-1]["type"] == "tool_use" else "end_turn",
        "usage": {"input_tokens": 0, "output_tokens": output_tokens, **usage},
    }
