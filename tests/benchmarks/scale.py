"""How long pages and searches take at full size, against a tenth of it.

python -m tests.benchmarks.scale [--postgresql] [--conversations 100000]
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import nullcontext

import django

from tests.support.postgres import scratch_database

REPEATS = 9


def pages(long_id):
    """Each page's name and address."""
    from conversations.models import Conversation, Message
    from conversations.views.listing import PAGE_SIZE
    from ctxkit.paging import page_of
    from tests.benchmarks.scale_data import LENGTH, RARE, SHARES

    newest = Conversation.objects.order_by("-last_updated", "-id")
    halfway = page_of(newest.only("last_updated"), None, max(newest.count() // 2, PAGE_SIZE)).next
    short = newest.filter(message_count=LENGTH, cost_nanos__isnull=False).first()
    order = Message.objects.get(conversation=short, position=2).content.rpartition("ORD-")[2][1:7]
    last = Conversation.objects.get(pk=long_id).message_count - 1
    searches = {
        **{f"rare, {script}": term for script, term in RARE.items()},
        "part of an order number": order,
        "absent": "xylophone",
        "absent, made of common words": "please your the order",
        **{f"{term}, in {share:.1%} of conversations": term for term, share in SHARES.items()},
        "in every conversation": "the",
    }
    filters = ["user=customer-1", "model=claude-opus-4-8", "app=staging", "flag=forgot", "flag=secret"]
    filters += ["archived=only", "stop=max_tokens", "stop=end_turn", "stop=refusal", "slower=10"]
    filters += [
        "sort=-cost",
        "sort=-tokens",
        "sort=messages",
        "q=refund&user=customer-1",
        "q=refund&sort=-cost",
    ]
    return {
        "Overview": "/",
        "List": "/conversations/",
        "List, halfway down": f"/conversations/?cursor={halfway}",
        **{f"List, `{query}`": f"/conversations/?{query}" for query in filters},
        **{f"Search: {name}": f"/conversations/?q={term}" for name, term in searches.items()},
        "API list": "/api/v1/conversations",
        "API search, rare": f"/api/v1/conversations?q={RARE['Chinese']}",
        "API search, common": "/api/v1/conversations?q=refund",
        "API messages, long conversation": f"/api/v1/conversations/{long_id}/messages",
        "Transcript": f"/conversations/{short.pk}/",
        "Context map": f"/conversations/{short.pk}/context/",
        "Long transcript": f"/conversations/{long_id}/",
        "Long transcript, last page": f"/conversations/{long_id}/?at={last}",
        "Long transcript, find": f"/conversations/{long_id}/?q=please&at=0",
        "Long context map": f"/conversations/{long_id}/context/",
        "Long summary page": f"/conversations/{long_id}/summary/",
        "Admin: conversations": "/admin/conversations/conversation/",
        "Admin: conversations, search": f"/admin/conversations/conversation/?q={RARE['English']}",
        "Admin: messages": "/admin/conversations/message/",
        "Admin: messages, search": f"/admin/conversations/message/?q={RARE['English']}",
        "Admin: exchanges": "/admin/conversations/exchange/",
        "Admin: charges": "/admin/costs/charge/",
    }


def signed_in_client():
    from django.contrib.auth.models import User
    from django.test import Client

    from ctxadmin.models import ApiKey

    client = Client(headers={"Host": "localhost", "Authorization": f"Bearer {ApiKey.issue('benchmark')[1]}"})
    client.force_login(
        User.objects.create_superuser("benchmark"), "django.contrib.auth.backends.ModelBackend"
    )
    return client


def milliseconds(client, address):
    """The first visit, and the median of those after it."""
    times = []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        response = client.get(address)
        times.append((time.perf_counter() - started) * 1000)
        assert response.status_code == 200, f"{address} gave {response.status_code}"
    return times[0], statistics.median(times[1:])


def run(conversations):
    from django.core.management import call_command
    from django.db import connection

    from tests.benchmarks.scale_data import LENGTH, Seeder

    call_command("migrate", verbosity=0)
    client, seeder, results = signed_in_client(), Seeder(conversations), []
    for size in [conversations // 10, conversations]:
        started = time.monotonic()
        long_id = seeder.grow(size, long_length=max(size // 10, LENGTH))
        print(f"Seeded {size:,} conversations in {time.monotonic() - started:.0f} s.", flush=True)
        results.append({name: milliseconds(client, address) for name, address in pages(long_id).items()})
    print(f"\n{connection.display_name}, {conversations * LENGTH:,} messages. Milliseconds.\n")
    print("| Page | A tenth | Full | Ratio | First visit |\n|---|--:|--:|--:|--:|")
    for name, (first, full) in results[1].items():
        tenth = results[0][name][1]
        print(f"| {name} | {tenth:.0f} | {full:.0f} | {full / tenth:.1f} | {first:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--conversations", type=int, default=100_000, help="of 20 messages each")
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    database = scratch_database() if options.postgresql else nullcontext("")
    with tempfile.TemporaryDirectory() as folder, database as url:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="ctxadmin.settings", CTXADMIN_DATA_DIR=folder, DATABASE_URL=url
        )
        django.setup()
        run(options.conversations)


if __name__ == "__main__":
    main()
