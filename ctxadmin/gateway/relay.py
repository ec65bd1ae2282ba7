"""One request's way to the upstream, and its response's way back."""

import asyncio
import logging
import zlib
from collections.abc import AsyncIterable, Mapping

import aiohttp
from django.conf import settings

from ctxadmin.gateway import admission, calls, masking, modes, replies, samples, upstream
from ctxadmin.gateway.bot import Bot, check_size
from ctxadmin.gateway.calls import Call
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.journal import Journal
from ctxadmin.gateway.keys import Key
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.routes import Route
from ctxkit.inputs import MAX_BODY_BYTES

logger = logging.getLogger(__name__)

INVALID = (400, 413, 422)


class Relay:
    def __init__(self, bot: Bot, route: Route, key: Key, client: upstream.Client) -> None:
        self._bot, self._route, self._key, self._client = bot, route, key, client
        self._upstream = modes.upstream_for(key) or upstream.default()
        self._headers = upstream.request_headers(bot.headers)
        self._journal = Journal()

    async def run(self) -> None:
        if not self._route.is_recorded:
            await self._return(await self._send(await self._bot.body() or None, self._headers))
            return
        body = await self._bot.body()
        call = self._read(body)
        admitted = await _admit(call) if self._route.spends else admission.Admission()
        try:
            await self._return(await self._call(call, body, admitted))
        except Refusal as refusal:
            self._journal.finish({"status": refusal.status, **refusal.error})
            raise
        finally:
            self._journal.finish()
            if admitted.reservation:
                await admission.ended(call, admitted, self._journal.reply())

    def _read(self, body: bytes) -> Call:
        headers = self._bot.headers
        try:
            body = calls.decompress(body, headers.get("content-encoding", ""), MAX_BODY_BYTES + 1)
        except zlib.error:
            raise Refusal(400, "The request's body is neither plain, gzip nor deflate.") from None
        check_size(len(body))
        request = calls.parse(body)
        labels = samples.labels_for(self._key, Labels.read(headers, request, self._key.name))
        return Call(self._route, self._key, labels, headers, body, request)

    async def _call(self, call: Call, body: bytes, admitted: admission.Admission) -> aiohttp.ClientResponse:
        headers = self._headers
        plain = {name: value for name, value in headers.items() if name != "content-encoding"}
        if admitted.model:
            call = call.with_model(admitted.model)
            body, headers = call.body, plain
        prepared, fallback = await _prepare(call)
        self._journal.begin(
            call,
            prepared.body,
            path=self._bot.path,
            model=call.model,
            is_sample=self._upstream.is_sample,
            reservation=admitted.reservation,
            admission_note=admitted.note,
            mode_note=prepared.note,
            betas=list(prepared.betas),
            fallback=fallback,
        )
        if prepared.body is not None:
            betas = ",".join(dict.fromkeys([*call.betas, *prepared.betas]))
            response = await self._send(prepared.body, plain | ({"anthropic-beta": betas} if betas else {}))
            if response.status not in INVALID:
                return response
            async with response:
                self._journal.rejected(replies.error_in(await response.read())["message"])
        return await self._send(body or None, headers)

    async def _send(
        self, body: bytes | AsyncIterable[bytes] | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        bot = self._bot
        target = f"{bot.path}?{bot.query}" if bot.query else bot.path
        try:
            return await self._client.send(self._upstream, bot.method, target, headers, body)
        except aiohttp.ClientError as error:
            raise Refusal(502, f"The upstream did not answer ({type(error).__name__}).") from None

    async def _return(self, response: aiohttp.ClientResponse) -> None:
        mask = masking.Mask(self._upstream.api_key, masking.SHORTEST_IN_REPLY)
        async with response:
            encoding = response.headers.get("content-encoding", "")
            self._journal.answered(response.status, response.content_type, encoding)
            await self._bot.start(response.status, upstream.response_headers(response.raw_headers))
            is_last = False
            while not is_last:
                data = await response.content.readany()
                is_last = response.content.at_eof()
                self._journal.received(data := mask.piece(data, is_last=is_last))
                if is_last or b"event: message_stop\n" in data:
                    self._journal.finish()
                await self._bot.write(data, is_last=is_last)


async def _admit(call: Call) -> admission.Admission:
    try:
        async with asyncio.timeout(admission.TIMEOUT_SECONDS):
            return await admission.admit(call)
    except Refusal:
        raise
    except Exception:
        logger.exception("A call's budgets could not be checked.")
        if settings.GATEWAY_REFUSES_ON_FAILURE:
            raise Refusal(503, "The budgets could not be checked.") from None
        return admission.Admission()


async def _prepare(call: Call) -> tuple[modes.Prepared, str]:
    """What to send, and why that is the bot's own request, if it is by a fault."""
    if call.route is not Route.MESSAGE:
        return modes.Prepared(), ""
    try:
        async with asyncio.timeout(modes.TIMEOUT_SECONDS):
            return await modes.prepare(call), ""
    except TimeoutError:
        return modes.Prepared(), "slow"
    except Exception:
        logger.exception("A call's mode failed, so it goes out as it came.")
        return modes.Prepared(), "failed"
