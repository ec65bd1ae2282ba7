"""The upstream's response, on its way to the bot. Each piece is in the spool before the bot has it."""

import re

import aiohttp
from django.conf import settings

from ctxadmin.gateway import calls, masking, replies, upstream
from ctxadmin.gateway.bot import Bot
from ctxadmin.gateway.journal import Journal
from ctxadmin.gateway.routes import Route

_READ_WHOLE = (Route.MESSAGE, Route.NEW_BATCH, Route.BATCH_STATUS)
_FIRST_USAGE = re.compile(rb"message_start.*?\n\r?\n", re.DOTALL)
_LAST_EVENT = re.compile(rb"^event: ?message_stop\r?$", re.MULTILINE)
_BROKE_OFF = {"type": "connection_error", "message": "The upstream broke off its stream."}


class Delivery:
    def __init__(
        self, response: aiohttp.ClientResponse, bot: Bot, route: Route, journal: Journal, upstream_key: str
    ) -> None:
        self._response, self._bot, self._route, self._journal = response, bot, route, journal
        self.status = response.status
        self._is_success = 200 <= response.status < 300
        self._is_events = response.content_type == replies.EVENT_STREAM
        strict = masking.Mask(upstream_key, masking.SHORTEST_IN_ERROR)
        self._mask = masking.Mask(upstream_key, masking.SHORTEST_IN_REPLY) if self._is_success else strict
        self._headers = [(name, strict.whole(value)) for name, value in upstream.response_headers(response)]
        self._opening: bytes | None = b""  # A stream's first bytes, until they hold its first usage.
        self._is_billed_in_full = False
        self._is_unwanted = False

    async def read(self) -> bytes:
        try:
            return self._mask.whole(await self._response.read())
        except aiohttp.ClientError as error:
            raise upstream.refusal_for(error, self._route) from None

    async def run(self) -> None:
        async with self._response:
            named = self._response.headers.get("request-id", "").encode(errors="replace")
            self._journal.answered(self.status, self._response.content_type, self._mask.whole(named).decode())
            if self._is_success and (self._is_events or self._route not in _READ_WHOLE):
                await self._stream()
            else:
                await self._whole()

    async def _whole(self) -> None:
        """It is read even if the bot has hung up, since the upstream bills it."""
        body = await self.read()
        self._journal.received(body)
        self._journal.finish()
        if self._is_success and self._route is not Route.MESSAGE:
            body = _with_our_results_urls(body, settings.GATEWAY_URL or self._bot.origin)
        await self._bot.start(self.status, [each for each in self._headers if each[0] != b"content-length"])
        await self._bot.write(body, is_last=True)

    async def _stream(self) -> None:
        """Where the upstream breaks off, the response is left unfinished, so the bot sees a break too."""
        await self._bot.start(self.status, self._headers)
        self._bot.watch().add_done_callback(lambda _: self._close_if_unwanted())
        content, is_last = self._response.content, False
        try:
            while not is_last:
                data = await content.readany()
                is_last = content.at_eof()
                self._note(data := self._mask.piece(data, is_last=is_last), is_last)
                await self._bot.write(data, is_last=is_last)
                self._close_if_unwanted()
        except aiohttp.ClientError:
            self._journal.finish(None if self._is_unwanted else _BROKE_OFF)

    def _note(self, data: bytes, is_last: bool) -> None:
        self._journal.received(data)
        if self._is_events:
            if self._opening is not None:
                self._opening += data
                self._opening = None if _FIRST_USAGE.search(self._opening) else self._opening
            # An SDK returns at this event, and its next call may need this one to be recorded.
            self._is_billed_in_full |= b"message_stop" in data and bool(_LAST_EVENT.search(data))
        if is_last or self._is_billed_in_full:
            self._journal.finish()

    def _close_if_unwanted(self) -> None:
        """Closing stops the model, and its bill. First, a stream must have said what its prompt cost.

        A batch's results are read to their end, since all of them have been billed.
        """
        is_needed = self._route.is_recorded and (self._opening is not None or self._is_billed_in_full)
        if self._bot.is_gone and not is_needed:
            self._is_unwanted = True
            self._response.close()


def _with_our_results_urls(body: bytes, gateway_url: str) -> bytes:
    """An SDK follows `results_url`. Left alone, it would take our key to Anthropic, and skip the charge."""
    answer = calls.parse(body)
    listed = answer.get("data")
    batches = [each for each in (listed if isinstance(listed, list) else [answer]) if isinstance(each, dict)]
    ended = [batch for batch in batches if batch.get("results_url")]
    for batch in ended:
        batch["results_url"] = f"{gateway_url}/v1/messages/batches/{batch.get('id')}/results"
    return calls.encode(answer) if ended else body
