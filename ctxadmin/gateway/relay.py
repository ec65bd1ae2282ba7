"""One request's way to the upstream: its labels, its budgets, its mode and its place in the spool."""

import asyncio
import logging
import zlib
from collections.abc import AsyncIterable, Mapping

import aiohttp

from ctxadmin.gateway import admission, calls, faults, modes, replies, samples, upstream
from ctxadmin.gateway.bot import Bot, check_size
from ctxadmin.gateway.calls import Call
from ctxadmin.gateway.delivery import Delivery
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.faults import Fault
from ctxadmin.gateway.journal import Journal, ResultsJournal
from ctxadmin.gateway.keys import Key
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.mode_notes import INVALID
from ctxadmin.gateway.routes import Route
from ctxkit.inputs import MAX_BODY_BYTES

logger = logging.getLogger(__name__)


class Relay:
    def __init__(self, bot: Bot, route: Route, key: Key, client: upstream.Client) -> None:
        self._bot, self._route, self._key, self._client = bot, route, key, client
        self._upstream = modes.upstream_for(key) or upstream.default()
        self._headers = upstream.request_headers(bot.headers)
        self._journal = ResultsJournal() if route is Route.BATCH_RESULTS else Journal()

    async def run(self) -> None:
        if self._route.is_recorded:
            await self._run_recorded(await self._bot.body())
        elif self._route is Route.UPLOAD:
            length = {name: value for name, value in self._bot.headers.items() if name == "content-length"}
            await (await self._send(self._bot.pieces(), self._headers | length)).run()
        else:
            await (await self._send(await self._bot.body(), self._headers)).run()

    async def _run_recorded(self, body: bytes) -> None:
        call = self._read(body)
        admitted = await self._admit(call) if self._route.spends else admission.Admission()
        try:
            await (await self._call(call, body, admitted)).run()
        except Refusal as refusal:
            self._journal.finish({"status": refusal.status, **refusal.error})
            raise
        finally:
            self._journal.finish()
            if admitted.reservation:
                self._end(admitted)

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

    async def _admit(self, call: Call) -> admission.Admission:
        try:
            if admission.is_needed(call):
                self._bot.watch()
                async with asyncio.timeout(admission.TIMEOUT_SECONDS):
                    return await admission.admit(call)
        except Refusal:
            raise
        except Exception:
            faults.pass_or_refuse(Fault.UNCHECKED, "The budgets could not be checked.")
        return admission.Admission()

    async def _call(self, call: Call, body: bytes, admitted: admission.Admission) -> Delivery:
        headers = self._headers
        plain = {name: value for name, value in headers.items() if name != "content-encoding"}
        if admitted.model:
            call = call.with_model(admitted.model)
            body, headers = call.body, plain
        prepared, fallback = await _prepare(call)
        if self._bot.is_gone:  # Its SDK may be trying again, and both calls would be billed.
            raise Refusal(408, "The bot hung up while its call waited, so it was not sent.")
        self._journal.begin(
            call,
            prepared.body or b"",
            path=self._bot.path,
            is_sample=self._upstream.is_sample,
            reservation=admitted.reservation,
            mode_note=prepared.note,
            fallback=fallback,
        )
        if not prepared.body:
            return await self._send(body, headers)
        delivery = await self._send_changed(call, prepared, plain)
        if delivery.status in INVALID:
            self._journal.rejected(replies.error_in(await delivery.read())["message"])
            delivery = await self._send(body, headers)
            if delivery.status in INVALID and (last_resort := modes.last_resort(call, prepared)):
                await delivery.read()
                delivery = await self._send_changed(call, last_resort, plain)
        return delivery

    async def _send_changed(self, call: Call, prepared: modes.Prepared, headers: dict[str, str]) -> Delivery:
        betas = ",".join(dict.fromkeys([*call.betas, *prepared.betas]))
        return await self._send(prepared.body or b"", headers | ({"anthropic-beta": betas} if betas else {}))

    async def _send(self, body: bytes | AsyncIterable[bytes], headers: Mapping[str, str]) -> Delivery:
        bot = self._bot
        target = f"{bot.path}?{bot.query}" if bot.query else bot.path
        try:
            response = await self._client.send(self._upstream, bot.method, target, headers, body or None)
        except aiohttp.ClientError as error:
            raise upstream.refusal_for(error, self._route) from None
        return Delivery(response, bot, self._route, self._journal, self._upstream.api_key)

    def _end(self, admitted: admission.Admission) -> None:
        try:
            admission.ended(admitted, self._journal.reply())
        except Exception:
            logger.exception("A call's reservation could not be settled.")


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
