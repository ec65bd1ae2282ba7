"""A sample bot that cached well, until yesterday's release put the time at the top of its prompt."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from random import Random

from django.utils import timezone

from conversations.analysis import profiling
from conversations.context.blocks import blocks_of, text_block
from conversations.context.message_form import MARKER
from conversations.formats.records import CallIn, RequestIn
from conversations.lab.cache import PromptCache
from conversations.recording.calls import record_calls
from costs.reports.selection import Selection
from ctxadmin.demo import chats, stand_in
from ctxadmin.demo.calls import calls_of

APP, MODEL = "gear-advisor", "claude-sonnet-4-6"
DAYS, CHATS_A_DAY = 8, 4
RELEASED = time(14, 5)
NEW_RULE = "Orders that are placed before 15:00 leave on the same day. Say whether theirs would."
CACHED = {MARKER: {"type": "ephemeral"}}


def load(random: Random) -> None:
    """Its calls are analysed at once, so that the first look at the overview shows the break."""
    released = timezone.make_aware(datetime.combine(timezone.localdate() - timedelta(days=1), RELEASED))
    calls, cache = sorted(_calls(random, released), key=lambda each: each[0]), PromptCache(MODEL)
    for at, call in calls:
        assert call.request
        request = call.request.model_dump(exclude_unset=True)
        prompt = request["system"]
        if at >= released:
            prompt = f"Current time: {timezone.localtime(at):%Y-%m-%d %H:%M:%S}\n{NEW_RULE}\n\n{prompt}"
        request["system"] = [text_block(prompt) | CACHED]
        *blocks, last = blocks_of(request["messages"][-1]["content"])
        request["messages"][-1]["content"] = [*blocks, last | CACHED]
        call.request = RequestIn.model_validate(request)
        if call.response:
            billed = cache.send(*stand_in.measure(call.request), at)
            call.response.usage = billed.usage(call.response.usage["output_tokens"])
    record_calls([call for _, call in calls], is_sample=True)
    profiling.catch_up(replace(Selection.all_time(), app=APP), seconds=60)


def _calls(random: Random, released: datetime) -> Iterator[tuple[datetime, CallIn]]:
    """One chat begins at the moment of the release."""
    for number, chat in enumerate(chats.advice_chats(APP, MODEL, DAYS, CHATS_A_DAY, random)):
        timed = [(call.created_at, call) for call in calls_of(chat, random) if call.created_at]
        shift = timedelta() if number else released - timed[0][0]
        for at, call in timed:
            call.created_at = at + shift
            yield at + shift, call
