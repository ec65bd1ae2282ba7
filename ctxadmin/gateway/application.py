"""The gateway's ASGI application."""

from functools import cached_property

from ctxadmin.gateway import keys, routes, samples, upstream
from ctxadmin.gateway.bot import Bot
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.relay import Relay
from ctxadmin.server.protocol import Receive, Scope, Send


class Application:
    @cached_property
    def _client(self) -> upstream.Client:
        return upstream.Client()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        bot = Bot(scope, receive, send)
        try:
            await self._respond(bot)
        except Refusal as refusal:
            await bot.answer(refusal.status, refusal.body, refusal.headers)

    async def _respond(self, bot: Bot) -> None:
        if bot.path == "/healthz":
            await bot.answer(200, b'{"status": "ok"}')
        elif route := routes.find(bot.method, bot.path):
            key = samples.key_for(bot.scope, bot.headers, route) or await keys.authenticate(bot.headers)
            await Relay(bot, route, key, self._client).run()
        else:
            raise Refusal(404, "The gateway forwards only messages, token counts, batches, models and files.")
