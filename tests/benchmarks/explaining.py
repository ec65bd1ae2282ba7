"""How long the pages of cache misses, tokens and releases take, against a tenth of the calls.

python -m tests.benchmarks.explaining [--postgresql] [--calls 20000]
"""

import argparse
from datetime import timedelta
from functools import partial

from tests.benchmarks.sizes import compare

DAYS, TURNS = 20, 4
HABITS = {"shop": "time in the prompt", "support": "shuffled tools"}


def prepare(options, client, divisor):
    """Two bots, each with a release halfway that breaks its cache."""
    from django.db import connection
    from django.utils import timezone

    from conversations.analysis import profiling
    from conversations.analysis.flags import checking
    from conversations.models import CacheMiss
    from tests.support.cache_bots import Bot, made_up_chats, record

    chats = made_up_chats(options.calls // divisor // TURNS // len(HABITS), turns=(TURNS, TURNS))
    start, apart = timezone.now() - timedelta(days=DAYS), DAYS * 86_000 / len(chats)
    for app, habit in HABITS.items():
        record(Bot(app, habit, len(chats) // 2, start=start, seconds_between_chats=apart).calls(chats))
    profiling.catch_up(seconds=3600)
    checking.catch_up(3600)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")
    missed = CacheMiss.objects.filter(cause="system_changed").latest("created_at").profile
    pages = {
        "`GET /cache-misses`": "/api/v1/cache-misses",
        "`GET /prompts`": "/api/v1/prompts",
        "Cache": "/costs/cache/",
        "Tokens": "/costs/tokens/",
        "Releases": "/costs/releases/",
        "Two versions compared": missed.version.get_absolute_url(),
        "A call": f"/conversations/{missed.conversation_id}/calls/{missed.exchange_id}/",
        "An app": "/apps/shop/",
        "Overview": "/",
    }
    return {name: partial(client.get, path) for name, path in pages.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=20_000)
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    compare(partial(prepare, options), options.postgresql)


if __name__ == "__main__":
    main()
