"""How long pages and searches take at full size, against a tenth of it.

python -m tests.benchmarks.scale [--postgresql] [--conversations 100000]
"""

import argparse
from functools import partial

from tests.benchmarks.sizes import compare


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


def prepare(conversations, client, divisor):
    from tests.benchmarks.scale_data import LENGTH, Seeder

    size = conversations // divisor
    long_id = Seeder(conversations).grow(size, long_length=max(size // 10, LENGTH))
    print(f"{size * LENGTH:,} messages in {size:,} conversations.", flush=True)
    return {name: partial(client.get, address) for name, address in pages(long_id).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--conversations", type=int, default=100_000, help="of 20 messages each")
    parser.add_argument("--postgresql", action="store_true", help="on DATABASE_URL's server, or else its own")
    options = parser.parse_args()
    compare(partial(prepare, options.conversations), options.postgresql)


if __name__ == "__main__":
    main()
