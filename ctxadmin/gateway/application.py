"""The gateway's ASGI application."""

import json
import logging
from functools import cached_property

from django.conf import settings

from ctxadmin.gateway import keys, routes, samples, snapshot, status, upstream
from ctxadmin.gateway.bot import Bot
from ctxadmin.gateway.capacity import capacity
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.relay import Relay
from ctxadmin.server.protocol import Receive, Scope, Send

logger = logging.getLogger(__name__)

_NOT_FORWARDED = (
    "The gateway forwards only messages, token counts, batches, models and files, under /v1. "
    "Most SDKs add /v1 to the base URL themselves."
)


class Application:
    def __init__(self) -> None:
        snapshot.start()
        capacity.start()
        status.keep_reporting(lambda: capacity.contents)

    @cached_property
    def _client(self) -> upstream.Client:
        return upstream.Client()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        bot = Bot(scope, receive, send)
        try:
            await self._respond(bot)
        except Refusal as refusal:
            await bot.refuse(refusal)
        except snapshot.NeverRead:
            await bot.refuse(Refusal(503, "The database has not answered since the gateway started."))
        except Exception:
            logger.exception("The gateway failed on a request.")
            await bot.refuse(Refusal(500, "Something went wrong in the gateway. Its log has the cause."))
        finally:
            bot.stop_watching()

    async def _respond(self, bot: Bot) -> None:
        if bot.path == "/healthz" and bot.method in ("GET", "HEAD"):
            await bot.answer(*_health())
        elif route := routes.find(bot.method, bot.path):
            key = samples.key_for(bot.scope, bot.headers, route) or await keys.authenticate(bot.headers)
            await Relay(bot, route, key, self._client).run()
        else:
            raise Refusal(404, _NOT_FORWARDED)


def _health() -> tuple[int, bytes]:
    """503 only if it would refuse every call. A database that is down must not take it out of service."""
    keys.by_digest.get()
    spool = "unwritable" if not capacity.is_writable else "full" if capacity.is_full else "ok"
    is_refusing = spool != "ok" and settings.GATEWAY_REFUSES_ON_FAILURE
    health = {
        "status": "refusing" if is_refusing else "ok",
        "database": "unavailable" if keys.by_digest.is_stale else "ok",
        "spool": spool,
        "waiting": capacity.contents.waiting,
    }
    return 503 if is_refusing else 200, json.dumps(health).encode()
